#pragma once

#include <optional>
#include <vector>

#include "binary/debug_file.h"
#include "binary/elf_symbols.h"
#include "binary/instruction.h"
#include "binary/unwind_table.h"

namespace microflow {

// An ELF file with the indexes that finding and analysing its functions need.
class Object {
 public:
  explicit Object(std::shared_ptr<const ElfFile> file, DebugFiles debug_files = {});

  const ElfFile& file() const { return *file_; }
  const std::shared_ptr<const ElfFile>& shared_file() const { return file_; }
  const DebugFiles& debug_files() const { return debug_files_; }
  // The file itself, unless there is a separate one. It need not have any DWARF.
  const ElfFile& dwarf_file() const {
    return debug_files_.separate ? *debug_files_.separate : *file_;
  }
  const UnwindTable& unwind_table() const { return unwind_table_; }

  // In order of address.
  const std::vector<FunctionSymbol>& symbols() const { return symbols_; }
  std::span<const FunctionSymbol> symbols_at(uint64_t address) const;

  // The function, or the part of one, that holds `address`.
  std::optional<CodeRange> range_holding(uint64_t address) const;

  // Every instruction of a range, or nothing unless they fill it exactly.
  std::optional<std::vector<Instruction>> decode_range(CodeRange range) const;

 private:
  std::shared_ptr<const ElfFile> file_;
  DebugFiles debug_files_;
  std::vector<FunctionSymbol> symbols_;
  UnwindTable unwind_table_;
};

using Objects = std::vector<std::shared_ptr<const Object>>;

}  // namespace microflow
