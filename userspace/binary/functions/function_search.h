// Finds functions by any of the ways a user may name them:
//
//   find   Book::find(int) const   _ZNK4Book4findEi   book.cpp:find   'dict*'   0x1a2b0   f@V1
//   libz.so.1.2.13+0x5e10
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "binary/dwarf/debug_info.h"
#include "binary/functions/region_extent.h"
#include "model/signature.h"

namespace microflow {

struct FoundFunction {
  std::shared_ptr<const Object> object;
  FunctionSymbol symbol;
  std::string name;  // as shown to the user
  std::optional<Signature> signature;
  std::vector<std::string> notes;
  // Set for a region or an inlined copy, whose symbol is made up and has the address of its start.
  std::optional<RegionExtent> extent;
  std::string copy_of;  // as in Function
};

struct InlinedFunction {
  std::shared_ptr<const Object> object;
  std::string name;
  std::vector<InlinedCall> calls;
};

bool is_address(std::string_view wanted);
bool is_glob(std::string_view wanted);

class FunctionFinder {
 public:
  // Like the dynamic linker, the finder prefers earlier objects. If a symbol has several versions,
  // it takes those that `importers` ask for.
  FunctionFinder(Objects objects, Objects importers)
      : objects_(std::move(objects)), importers_(std::move(importers)) {}

  // Returns one function with its clones and the versions in use, or every function that a glob
  // matches. For an unknown name it fails with suggestions, and for an ambiguous one with the
  // choices.
  std::vector<FoundFunction> find(const std::string& wanted);
  // Returns whether any symbol matches `wanted`, even ambiguously.
  bool has(const std::string& wanted);
  // Every function whose name holds `pattern`, or matches it if it is a glob.
  std::vector<FoundFunction> list(const std::string& pattern);

  // Looks for a function in the first object's inlined calls. Fails if the name is ambiguous.
  std::optional<InlinedFunction> find_inlined(const std::string& wanted);
  InlinedFunction inlined_copies_of(const FoundFunction& function);
  size_t inlined_count(const FoundFunction& function);
  const Objects& objects() const { return objects_; }

  // Fills in the signature and the notes. This may have to read all of the object's DWARF.
  void describe(FoundFunction& function);
  std::string declaration(const FoundFunction& function);

 private:
  struct Query;

  std::vector<FoundFunction> best_matches(const Query& query);
  std::vector<FoundFunction> at_address(const std::string& wanted) const;
  bool is_from_file(const FoundFunction& function, std::string_view file);
  std::vector<std::string> source_files(const FoundFunction& function);
  const std::set<std::string>& imported_versions(const std::string& symbol);
  bool is_passed_over(const FunctionSymbol& symbol);
  void keep_versions_in_use(std::vector<FoundFunction>& found);
  std::string identity(const FoundFunction& function, const std::vector<FoundFunction>& among);
  std::string unambiguous_name(const FoundFunction& function,
                               const std::vector<FoundFunction>& among);
  [[noreturn]] void fail_unknown(const Query& query, const std::string& wanted);
  DebugInfo& debug_info(const std::shared_ptr<const Object>& object);
  Die die_of(const FoundFunction& function);

  Objects objects_;
  Objects importers_;
  std::optional<std::map<std::string, std::set<std::string>>> imported_versions_;
  std::map<std::shared_ptr<const Object>, DebugInfo> debug_infos_;
};

}  // namespace microflow
