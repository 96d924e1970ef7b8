// What .eh_frame tells about code. It survives stripping, so it delimits functions and their cold
// parts where there are no symbols.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "binary/elf_file.h"

struct Dwarf_CFI_s;

namespace microflow {

struct CodeRange {
  uint64_t start = 0;
  uint64_t end = 0;

  bool contains(uint64_t address) const { return start <= address && address < end; }
};

// How to get from a frame to its caller's, whose stack pointer is just above the return address.
struct FrameRule {
  bool is_from_rbp = false;  // otherwise from rsp
  int64_t caller_stack_offset = 0;
  std::optional<int64_t> saved_rbp_offset;  // from the caller's stack pointer
  bool has_caller = true;
};

class UnwindTable {
 public:
  explicit UnwindTable(const ElfFile& file);

  // One per frame description, in order of address.
  const std::vector<CodeRange>& ranges() const { return ranges_; }

  // Nothing if the table has none, or one of an unusual form.
  std::optional<FrameRule> frame_rule(uint64_t address) const;
  // Whether the return address is on top of the stack at `address`, if the table says.
  std::optional<bool> frame_is_empty(uint64_t address) const;

 private:
  struct CfiCloser {
    void operator()(Dwarf_CFI_s* cfi) const;
  };

  std::vector<CodeRange> ranges_;
  std::unique_ptr<Dwarf_CFI_s, CfiCloser> cfi_;
};

}  // namespace microflow
