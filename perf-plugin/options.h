// Command-line parsing, and the groups of options that several subcommands share.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "stats/distribution.h"
#include "stats/gate.h"
#include "view/ci_files.h"

namespace CLI {
class App;
}

namespace microflow {

inline constexpr const char* kDefaultFile = "microflow.data";

struct ImportOptions;
struct ReplayOptions;
struct Selection;

using Arguments = std::span<const std::string>;

// The options of one subcommand. This wrapper keeps CLI11, which is slow to compile, out of the
// other files.
class Options {
 public:
  // A handler parses an option's value. If it throws an Error, the option's name is put in front of
  // the message.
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
  // Declares an option that may be given several times. The handler runs once for each value.
  void repeated(const std::string& names, const std::string& placeholder, const std::string& help,
                const Handler& handler);
  void footer(const std::string& text);
  // Declares an optional positional argument.
  void positional(const std::string& name, const std::string& help, std::string& value);

  // Returns false if the user asked for help, which has then been printed.
  bool parse(Arguments arguments);

 private:
  std::unique_ptr<CLI::App> app_;
};

// Fails if an option's value is empty.
const std::string& nonempty(const std::string& text);
uint64_t parse_number(const std::string& text, uint64_t least, uint64_t most);
// Returns whether `text` equals `second`. Fails if it equals neither `first` nor `second`.
bool is_second_choice(const std::string& text, const char* first, const char* second);

// The options that shape a command's output: --quantile and --json.
struct OutputOptions {
  explicit OutputOptions(Options& options);

  std::vector<Quantile> quantiles = default_quantiles();
  bool has_chosen_quantiles = false;
  bool json = false;
};

// Declares --since, --until and --by.
void declare_selection_options(Options& options, Selection& selection,
                               const std::string& help_for_by);

// Declares --unit, --column and --decimal, which say how to read another tool's file.
void declare_import_options(Options& options, ImportOptions& settings);

// Declares --cache, --branch and --tlb.
void declare_state_options(Options& options, ReplayOptions& settings);

// Declares --binary, and the options that go with it.
void declare_build_options(Options& options, ReplayOptions& settings);

// The options that make a latency regression fail the command, for use in CI: --fail-above,
// --min-delta and --inconclusive, and the files for the job.
class GateOptions {
 public:
  explicit GateOptions(Options& options);

  double min_delta_ns() const { return gate_.min_delta_ns; }
  // Returns nullopt unless --fail-above was given.
  std::optional<Gate> gate(const OutputOptions& output) const;

  CiFiles files;

 private:
  Gate gate_;
};

}  // namespace microflow
