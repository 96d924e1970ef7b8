// What an ELF file defines for others, and what it needs from them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "binary/elf_file.h"

namespace microflow {

struct FunctionSymbol {
  std::string name;
  uint64_t address = 0;
  uint64_t size = 0;  // 0 if the file does not say
  bool is_ifunc = false;
  bool is_local = false;
  bool is_old_version = false;  // f@V1, where there may be an f@@V2
  std::string version;
  std::string source_file;  // for some local ones
};

// The defined functions of both symbol tables of each file, in order of address.
std::vector<FunctionSymbol> function_symbols(const std::vector<const ElfFile*>& files);

struct NamedRange {
  uint64_t address = 0;
  uint64_t size = 0;
  bool is_code = false;
};

// The variables and functions with that symbol or demangled name.
std::vector<NamedRange> find_symbols(const ElfFile& file, const std::string& name);

struct Import {
  std::string name;
  std::string version;
};

std::vector<Import> imports_of(const ElfFile& file);

struct LinkSymbol {
  enum class Kind : uint8_t { kFunction, kIfunc, kData, kThreadLocal };

  std::string name;
  std::string source_file;  // for some local ones
  uint64_t address = 0;     // for a thread-local one, within its object's block
  uint64_t size = 0;
  Kind kind = Kind::kData;
  bool is_exported = false;
};

// What the files define, in the default version, in order of address.
std::vector<LinkSymbol> link_symbols(const std::vector<const ElfFile*>& files);
// Those of them that are data and have a size.
std::vector<LinkSymbol> only_data(std::vector<LinkSymbol> symbols);
// `symbols` are in the order of their addresses. Null if none covers this one.
const LinkSymbol* symbol_holding(const std::vector<LinkSymbol>& symbols, uint64_t address);

// What the dynamic linker is to fill in.
struct Relocation {
  uint64_t address = 0;
  uint32_t type = 0;
  std::string symbol;
  int64_t addend = 0;
  std::optional<uint64_t> defined_at;  // if the file itself has the symbol
};

std::vector<Relocation> relocations_of(const ElfFile& file);

struct LibraryNeeds {
  std::vector<std::string> names;
  std::string search_path;  // with colons, and perhaps $ORIGIN
};

LibraryNeeds library_needs_of(const ElfFile& file);

}  // namespace microflow
