#pragma once

#include <optional>
#include <vector>

#include "binary/elf_file.h"
#include "binary/instruction.h"
#include "binary/unwind_table.h"

namespace microflow {

// An ELF file with the indexes that finding and analysing its functions need.
class Object {
 public:
  explicit Object(std::shared_ptr<const ElfFile> file);

  const ElfFile& file() const { return *file_; }
  const std::shared_ptr<const ElfFile>& shared_file() const { return file_; }
  const UnwindTable& unwind_table() const { return unwind_table_; }

  // In order of address.
  const std::vector<FunctionSymbol>& symbols() const { return symbols_; }

  // The function, or the part of one, that holds `address`.
  std::optional<CodeRange> range_holding(uint64_t address) const;

  // Every instruction of a range, or nothing unless they fill it exactly.
  std::optional<std::vector<Instruction>> decode_range(CodeRange range) const;

 private:
  std::shared_ptr<const ElfFile> file_;
  std::vector<FunctionSymbol> symbols_;
  UnwindTable unwind_table_;
};

}  // namespace microflow
