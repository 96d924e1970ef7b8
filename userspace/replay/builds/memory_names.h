// Says what the bytes that a call wrote are called in its source.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "binary/functions/code_origin.h"
#include "replay/memory/call_effects.h"

namespace microflow {

struct MemoryName {
  // "stats.hits", "book->levels[].price", or "parse()" for nameless memory that parse() wrote.
  std::string name;
  AddressRange range;  // the variable or member, or else the aligned word
  bool is_float = false;
  bool is_signed = false;
  bool is_padding = false;
};

// Whether `name` is `whole` or a part of it. "stats" has "stats.hits", "out" has "*out" and
// "out->size", and "parse" has "parse()".
bool is_part_of(std::string_view name, std::string_view whole);

// For the calls of one function in one build.
class MemoryNames {
 public:
  MemoryNames(MemorySource& memory, const std::vector<Mapping>& mappings, const Function& function);

  // Follows the typed pointers from the call's arguments and result, through the memory as it left
  // it.
  void begin_call(const Call& call, const CallEffects& effects);
  MemoryName name_of(Address byte);
  // "file.c:12" for the last store to it, if that is known.
  std::string source_of(Address byte);

 private:
  // One value of a known type, or several in a row.
  struct TypedRegion {
    AddressRange range;
    const Signature* types = nullptr;
    TypeId type = Signature::kVoid;
    std::string name;
    bool is_pointee = false;  // so that its members are spelt with ->
  };

  struct ObjectIndex {
    explicit ObjectIndex(const Object& object);

    std::vector<LinkSymbol> variables;
    std::vector<LinkSymbol> thread_locals;
    DebugInfo debug_info;
    CodeOrigins origins;
    // Each is stored as the result type of a signature.
    std::map<const LinkSymbol*, Signature> variable_types;
  };

  ObjectIndex& index_of(const Object& object);
  std::optional<TypedRegion> variable_at(Address byte);
  void add_pointees(const TypedRegion& owner, TypeId type, Address value, const std::string& name);
  void add_pointee(const Signature& types, TypeId pointer, uint64_t value, const std::string& name);
  // The name that the last store's instruction has for it, or else that of its function.
  std::string name_by_store(Address byte);
  static MemoryName name_within(const TypedRegion& region, Address byte);

  MemorySource& memory_;
  const Function& function_;
  std::vector<LoadedFile> objects_;
  std::map<const Object*, std::unique_ptr<ObjectIndex>> indexes_;

  std::map<Address, std::string> names_by_store_;

  const CallEffects* effects_ = nullptr;
  uint64_t tls_base_ = 0;
  std::vector<TypedRegion> regions_;  // the nearest to the arguments first
};

}  // namespace microflow
