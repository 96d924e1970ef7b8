// Finds functions by any of the ways a user may name them:
//
//   find   Book::find(int) const   _ZNK4Book4findEi   book.cpp:find   'dict*'   0x1a2b0   f@V1
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/signature.h"
#include "binary/debug_info.h"

namespace microflow {

struct FoundFunction {
  std::shared_ptr<const Object> object;
  FunctionSymbol symbol;
  std::string name;  // for people
  std::optional<Signature> signature;
  std::vector<std::string> notes;
};

bool is_glob(std::string_view wanted);

class FunctionFinder {
 public:
  // Like the dynamic linker, it prefers earlier objects. Of several versions of a symbol, it takes
  // those that `importers` ask for.
  FunctionFinder(Objects objects, Objects importers)
      : objects_(std::move(objects)), importers_(std::move(importers)) {}

  // One function with its clones and the versions in use, or all that a glob matches. An unknown
  // name fails with near ones, and an ambiguous one with the choices.
  std::vector<FoundFunction> find(const std::string& wanted);
  // Whether find() would have anything to return or to choose from.
  bool has(const std::string& wanted);
  // Every function whose name holds `pattern`, or matches it if it is a glob.
  std::vector<FoundFunction> list(const std::string& pattern);

  // Adds the signature and the notes, which may take reading all of the DWARF.
  void describe(FoundFunction& function);
  std::string declaration(const FoundFunction& function);

 private:
  struct Query;

  std::vector<FoundFunction> best_matches(const Query& query);
  std::vector<FoundFunction> at_address(uint64_t address) const;
  bool is_from_file(const FoundFunction& function, std::string_view file);
  std::vector<std::string> source_files(const FoundFunction& function);
  void keep_versions_in_use(std::vector<FoundFunction>& found) const;
  std::string identity(const FoundFunction& function, const std::vector<FoundFunction>& among);
  std::string unambiguous_name(const FoundFunction& function,
                               const std::vector<FoundFunction>& among);
  [[noreturn]] void fail_unknown(const Query& query, const std::string& wanted);
  DebugInfo& debug_info(const std::shared_ptr<const Object>& object);
  Die die_of(const FoundFunction& function);

  Objects objects_;
  Objects importers_;
  std::map<std::shared_ptr<const Object>, DebugInfo> debug_infos_;
};

}  // namespace microflow
