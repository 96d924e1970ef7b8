// What a program's objects say about an address. Each is read when it is first asked about.
#pragma once

#include <map>
#include <unordered_map>

#include "base/signature.h"
#include "binary/source_lines.h"
#include "explore/library_models.h"
#include "explore/program.h"

namespace microflow {

struct Global {
  std::string name;
  AddressRange range;
  TypeId type = Signature::kVoid;  // if it has no debug information
};

class SymbolMap {
 public:
  explicit SymbolMap(const Program& program) : program_(program) {}

  // That the branch at `site` leads to, through that slot of the GOT.
  std::optional<LibraryFunction> library_function(Address site, Address slot);
  // Without its type.
  std::optional<Global> global_at(Address address);
  // Adds its type to `types`. Fails if there is none of that name.
  Global global_named(const std::string& name, Signature& types);
  // That of the function.
  bool is_in_own_object(Address code) const;
  // "file.c:12", or nothing.
  std::string line_at(Address code);
  // That, or else "function+0x1c".
  std::string place_of(Address code);

 private:
  struct Index {
    std::unordered_map<uint64_t, LibraryFunction> library_functions;
    std::vector<LinkSymbol> variables;
    std::unique_ptr<Object> for_lines;
    std::unique_ptr<SourceLines> lines;
  };

  Index& index_of(const Object& object);

  const Program& program_;
  std::map<const Object*, Index> indexes_;
  std::map<Address, std::string> lines_;
};

}  // namespace microflow
