// Reads an ELF file's symbols, dynamic relocations and library dependencies.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "binary/elf/elf_file.h"

namespace microflow {

struct FunctionSymbol {
  std::string name;
  uint64_t address = 0;
  uint64_t size = 0;  // 0 if the file does not say
  bool is_ifunc = false;
  bool is_local = false;
  bool is_old_version = false;  // a non-default version: f@V1 rather than f@@V2
  std::string version;
  std::string source_file;  // known only for some local symbols
};

// Returns the functions that the files define in .dynsym or .symtab, sorted by address.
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
  std::string source_file;  // known only for some local symbols
  uint64_t address = 0;     // for a thread-local symbol, the offset in the TLS block
  uint64_t size = 0;
  Kind kind = Kind::kData;
  bool is_exported = false;
};

// Returns the symbols that the files define, sorted by address. Functions in a non-default version
// are left out.
std::vector<LinkSymbol> link_symbols(const std::vector<const ElfFile*>& files);
// Keeps only the data symbols that have a size.
std::vector<LinkSymbol> only_data(std::vector<LinkSymbol> symbols);
// Returns the symbol that covers `address`, or null. `symbols` must be sorted by address.
const LinkSymbol* symbol_holding(const std::vector<LinkSymbol>& symbols, uint64_t address);

// A dynamic relocation: a place that the dynamic linker fills in.
struct Relocation {
  uint64_t address = 0;
  uint32_t type = 0;
  std::string symbol;
  int64_t addend = 0;
  std::optional<uint64_t> defined_at;  // the symbol's address, if this file defines it
};

std::vector<Relocation> relocations_of(const ElfFile& file);

struct LibraryNeeds {
  std::vector<std::string> names;
  std::string search_path;  // RUNPATH or RPATH: colon-separated, and may use $ORIGIN
};

LibraryNeeds library_needs_of(const ElfFile& file);

}  // namespace microflow
