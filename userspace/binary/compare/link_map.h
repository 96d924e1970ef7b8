// An object as a linker sees it: what it defines, where, and what its code refers to.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "binary/elf/object.h"
#include "binary/x86/code_references.h"

namespace microflow {

struct MappedFunction {
  CodeRange range;
  std::string name;  // without a suffix such as ".cold"; empty if there is no symbol
  std::optional<FunctionReferences> references;
};

class LinkMap {
 public:
  explicit LinkMap(const Object& object);
  LinkMap(const LinkMap&) = delete;
  LinkMap& operator=(const LinkMap&) = delete;

  const Object& object() const { return object_; }
  const std::string& path() const { return object_.file().path(); }
  bool is_position_independent() const { return is_position_independent_; }
  bool is_executable() const { return object_.file().find_section(".interp") != nullptr; }
  bool has_local_symbols() const;
  uint64_t end() const { return writable_.end; }
  CodeRange code() const { return code_; }
  // The object can be moved by any multiple of this without breaking an alignment that its code
  // needs or asks for.
  uint64_t alignment() const { return alignment_; }
  // The distance from the start of an executable's TLS block to the thread pointer.
  uint64_t thread_block_size() const { return thread_block_size_; }

  // Returns whether `address` is in data that the program can modify, or just past the end of it.
  bool is_variable(uint64_t address) const;
  // Returns whether `address` is in a constant that needs relocation, such as a vtable.
  bool is_relocated_constant(uint64_t address) const;
  // Returns the file's bytes from `address` to the end of its segment.
  ByteView bytes_from(uint64_t address) const;

  const std::vector<LinkSymbol>& symbols() const { return symbols_; }
  const std::vector<LinkSymbol>& thread_locals() const { return thread_locals_; }
  const LinkSymbol* symbol_holding(uint64_t address) const;
  const std::vector<Relocation>& relocations() const { return relocations_; }
  const Relocation* relocation_at(uint64_t address) const;

  // The functions, keyed by start address.
  const std::map<uint64_t, MappedFunction>& functions() const { return functions_; }
  // Returns the functions reachable from `starts` through at most `depth` direct calls, jumps or
  // RIP-relative references.
  std::vector<const MappedFunction*> reachable_from(std::vector<uint64_t> starts,
                                                    size_t depth) const;
  // The functions that run before main().
  std::vector<uint64_t> initialisers() const;

 private:
  void read_headers();
  void add_function(CodeRange range);
  bool is_in_section(const char* name, uint64_t address) const;

  const Object& object_;
  bool is_position_independent_ = false;
  CodeRange code_{UINT64_MAX, 0};
  CodeRange writable_{UINT64_MAX, 0};
  CodeRange relro_;
  uint64_t alignment_ = 16;
  uint64_t thread_block_size_ = 0;
  std::vector<LinkSymbol> symbols_;
  std::vector<LinkSymbol> thread_locals_;
  std::vector<Relocation> relocations_;
  std::map<uint64_t, MappedFunction> functions_;
};

}  // namespace microflow
