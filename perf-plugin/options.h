#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "stats/distribution.h"
#include "stats/gate.h"

namespace CLI {
class App;
}

namespace microflow {

inline constexpr const char* kDefaultFile = "microflow.data";

struct ImportOptions;
struct ReplayOptions;

using Arguments = std::span<const std::string>;

// One subcommand's options. It keeps CLI11, which is slow to compile, out of the other files.
class Options {
 public:
  // An Error from a handler is reported with the option's name.
  using Handler = std::function<void(const std::string&)>;

  Options(const std::string& command, const std::string& summary);
  Options(const Options&) = delete;
  Options& operator=(const Options&) = delete;
  ~Options();

  void flag(const std::string& names, bool& value, const std::string& help);
  void value(const std::string& names, const std::string& placeholder, const std::string& help,
             const Handler& handler);
  void text(const std::string& names, const std::string& placeholder, const std::string& help,
            std::string& value);
  // May be given several times.
  void repeated(const std::string& names, const std::string& placeholder, const std::string& help,
                const Handler& handler);
  void footer(const std::string& text);
  // An optional word that belongs to no option.
  void positional(const std::string& name, const std::string& help, std::string& value);

  // False if help was asked for, and has been printed.
  bool parse(Arguments arguments);

 private:
  std::unique_ptr<CLI::App> app_;
};

uint64_t parse_number(const std::string& text, uint64_t least, uint64_t most);
// Fails if it is neither.
bool is_second_choice(const std::string& text, const char* first, const char* second);

// What the interface calls OUTPUT.
struct OutputOptions {
  explicit OutputOptions(Options& options);

  std::vector<Quantile> quantiles = default_quantiles();
  bool has_chosen_quantiles = false;
  bool json = false;
};

// How to read another tool's file.
void declare_import_options(Options& options, ImportOptions& settings);

// --cache, --branch and --tlb.
void declare_state_options(Options& options, ReplayOptions& settings);

// What the interface calls GATE.
class GateOptions {
 public:
  explicit GateOptions(Options& options);

  double min_delta_ns() const { return gate_.min_delta_ns; }
  // Nothing without --fail-above.
  std::optional<Gate> gate(const OutputOptions& output) const;

 private:
  Gate gate_;
};

}  // namespace microflow
