// Looks up functions, variables and class definitions in an object's DWARF.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "binary/dwarf/dwarf_file.h"
#include "binary/elf/object.h"

namespace microflow {

struct InlinedCall {
  Die die;
  std::vector<CodeRange> ranges;  // never empty
  std::optional<uint64_t> entry;  // if the compiler has stated it
};

// An object's DWARF, indexed lazily. If the object has no DWARF, every lookup finds nothing.
// Lookups update the index, so only one thread may use an instance at a time.
class DebugInfo {
 public:
  // Queries about the whole program have to read all of its DWARF. If that is larger than this,
  // they find nothing.
  static constexpr uint64_t kMaxScanSize = 256 << 20;

  explicit DebugInfo(const Object& object);

  const ElfFile& file() const { return *file_; }
  // A sentence that says why some or all of the object's DWARF is not used. Empty if all is.
  const std::string& problem() const { return problem_; }

  // Returns the function that starts at `address`. If the linker folded several identical functions
  // into one, `symbol` chooses among them.
  Die function_at(uint64_t address, std::string_view symbol);
  // Returns the variable at `address`. Only variables at file or namespace scope are found.
  Die variable_at(uint64_t address);
  // Returns the file that was compiled and the file that declares the function, such as a header.
  static std::vector<std::string> source_files(const Die& function);

  bool can_scan() const;
  // Returns the number of call sites at which the function has been inlined.
  size_t inlined_count(const Die& function);
  // Returns those of them that have code, in the order of their addresses.
  std::vector<InlinedCall> inlined_calls(const Die& function);
  // Returns one inlined call of each function that has been inlined.
  std::vector<Die> inlined_functions();
  // For each line of the file, the addresses at which its statements begin. `file` is the end of a
  // path. Fails if that is ambiguous.
  std::map<int, std::set<uint64_t>> statements(std::string_view file) const;
  // Returns the definition of a forward-declared class, provided that all definitions of that name
  // have the same size.
  Die definition_of(const Die& declaration);

 private:
  struct Unit {
    Die die;
    bool is_indexed = false;
  };

  // Identifies a function by its linkage name. A function without one is identified by its name and
  // line, because static functions in C can share a name.
  using FunctionKey = std::pair<std::string_view, uint64_t>;
  static FunctionKey key_of(const Die& function);

  struct Inlining {
    Die any_call;
    size_t count = 0;
    std::set<size_t> units;  // that have its calls
  };

  void open(const Object& object);
  void add_units(const DwarfFile& dwarf, const std::optional<DwarfPackage>& package);
  void index_functions(const Die& scope, int depth);
  void scan_once();
  void scan(const Die& scope, size_t unit, const std::string& prefix, int depth);
  static bool is_inlined_call(const Die& die, const Die& parent);
  static void collect_calls(const Die& scope, const FunctionKey& key, int depth,
                            std::map<uint64_t, InlinedCall>& calls);

  std::shared_ptr<const ElfFile> file_;
  std::optional<DwarfFile> shared_;
  std::optional<DwarfFile> dwarf_;
  std::string problem_;
  std::vector<Unit> units_;
  // Maps the start of each address range to its end and its index in `units_`.
  std::multimap<uint64_t, std::pair<uint64_t, size_t>> unit_ranges_;
  std::multimap<uint64_t, Die> functions_;

  bool is_scanned_ = false;
  std::map<FunctionKey, Inlining> inlined_;
  std::unordered_map<uint64_t, Die> definitions_;  // by the hash of the qualified name
};

// Returns the entry's name, qualified with its namespaces and enclosing classes.
std::string qualified_name(const Die& die);

}  // namespace microflow
