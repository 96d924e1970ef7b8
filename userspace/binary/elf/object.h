// An executable or shared library, together with its debug files, symbols and unwind table.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "binary/elf/debug_file.h"
#include "binary/elf/elf_symbols.h"
#include "binary/elf/unwind_table.h"
#include "binary/x86/instruction.h"

namespace microflow {

// An ELF file with the indexes that finding and analysing its functions need.
class Object {
 public:
  explicit Object(std::shared_ptr<const ElfFile> file, DebugFiles debug_files = {});

  const ElfFile& file() const { return *file_; }
  const std::shared_ptr<const ElfFile>& shared_file() const { return file_; }
  const DebugFiles& debug_files() const { return debug_files_; }
  // Returns the separate debug file if there is one, or else the object's own file, which may have
  // no DWARF.
  const ElfFile& dwarf_file() const {
    return debug_files_.separate ? *debug_files_.separate : *file_;
  }
  const UnwindTable& unwind_table() const { return unwind_table_; }

  // The function symbols, sorted by address.
  const std::vector<FunctionSymbol>& symbols() const { return symbols_; }
  std::span<const FunctionSymbol> symbols_at(uint64_t address) const;
  // The addresses of the symbols that are named as cold parts of that one.
  std::vector<uint64_t> cold_parts_of(const std::string& symbol) const;

  // Returns the extent of the function, or of the cold part of one, that contains `address`.
  std::optional<CodeRange> range_holding(uint64_t address) const;

  // Decodes every instruction in `range`. Returns nullopt unless they fill it exactly.
  std::optional<std::vector<Instruction>> decode_range(CodeRange range) const;

 private:
  std::shared_ptr<const ElfFile> file_;
  DebugFiles debug_files_;
  std::vector<FunctionSymbol> symbols_;
  std::multimap<std::string, uint64_t> cold_parts_;  // by their function's symbol
  UnwindTable unwind_table_;
};

using Objects = std::vector<std::shared_ptr<const Object>>;

}  // namespace microflow
