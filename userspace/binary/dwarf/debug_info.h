#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "binary/die.h"
#include "binary/object.h"

namespace microflow {

// An object's DWARF, indexed as far as it is asked about. Without any, it finds nothing.
class DebugInfo {
 public:
  // Questions about the whole program read all of it, and go unanswered above this size.
  static constexpr uint64_t kMaxScanSize = 256 << 20;

  explicit DebugInfo(const Object& object);

  // The function that starts there. Of several that were folded into one, that with the symbol.
  Die function_at(uint64_t address, std::string_view symbol);
  // The variable of a file or a namespace that lies there.
  Die variable_at(uint64_t address);
  // The file that was compiled, and the one that has the function's text.
  static std::vector<std::string> source_files(const Die& function);

  bool can_scan() const;
  // At how many places a function has been inlined.
  size_t inlined_count(const Die& function);
  // The same for every function, by symbol or, if it has none, by name.
  std::map<std::string, size_t> inlined_counts();
  // The class that `declaration` only names, if the program has it in one size.
  Die definition_of(const Die& declaration);

 private:
  struct Closer {
    void operator()(Dwarf* dwarf) const { dwarf_end(dwarf); }
  };

  struct Unit {
    Die die;
    bool is_indexed = false;
  };

  // A function's symbol; or its name and line, since static ones in C share names.
  using FunctionKey = std::pair<std::string_view, uint64_t>;
  static FunctionKey key_of(const Die& function);

  void index_functions(const Die& scope, int depth);
  void scan_once();
  void scan(const Die& scope, const std::string& prefix, int depth);

  std::unique_ptr<Dwarf, Closer> shared_;
  std::unique_ptr<Dwarf, Closer> dwarf_;
  std::vector<Unit> units_;
  std::multimap<uint64_t, std::pair<uint64_t, size_t>> unit_ranges_;  // start: end and unit
  std::multimap<uint64_t, Die> functions_;

  bool is_scanned_ = false;
  std::map<FunctionKey, size_t> inlined_;
  std::unordered_map<uint64_t, Die> definitions_;  // by the hash of the qualified name
};

// With its namespaces and enclosing classes.
std::string qualified_name(const Die& die);

}  // namespace microflow
