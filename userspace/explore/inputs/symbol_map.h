// Looks up symbols and source lines by address. Each object is read on first use.
#pragma once

#include <map>
#include <unordered_map>

#include "binary/dwarf/source_lines.h"
#include "explore/inputs/program.h"
#include "model/signature.h"
#include "symbolic/semantics/library_models.h"

namespace microflow {

struct Global {
  std::string name;
  AddressRange range;
  TypeId type = Signature::kVoid;  // kVoid if it has no debug information
};

class SymbolMap {
 public:
  explicit SymbolMap(const Program& program) : program_(program) {}

  // The modelled library function, if any, that the branch at `site` reaches through GOT `slot`.
  std::optional<LibraryFunction> library_function(Address site, Address slot);
  // The global variable that contains `address`. Its type is not filled in.
  std::optional<Global> global_at(Address address);
  // Finds a global variable and adds its type to `types`. Fails if there is none of that name.
  Global global_named(const std::string& name, Signature& types);
  // Whether `code` is in the same object as the function being explored.
  bool is_in_own_object(Address code) const;
  // Returns "file.c:12", or an empty string.
  std::string line_at(Address code);
  // Like line_at(), but falls back to the form "function+0x1c".
  std::string place_of(Address code);

 private:
  struct Index {
    std::unordered_map<uint64_t, LibraryFunction> library_functions;
    std::vector<LinkSymbol> variables;
    std::unique_ptr<SourceLines> lines;
  };

  Index& index_of(const Object& object);

  const Program& program_;
  std::map<const Object*, Index> indexes_;
  std::map<Address, std::string> lines_;
};

}  // namespace microflow
