// Reads .eh_frame. That section survives stripping, so it gives the extents of functions and their
// cold parts even where there are no symbols.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "binary/elf/elf_file.h"

struct Dwarf_CFI_s;

namespace microflow {

struct CodeRange {
  uint64_t start = 0;
  uint64_t end = 0;

  bool contains(uint64_t address) const { return start <= address && address < end; }
};

// How to unwind from a frame to its caller's. The caller's stack pointer (the CFA) points just
// above the return address.
struct FrameRule {
  bool is_from_rbp = false;  // whether the CFA is relative to rbp instead of rsp
  int64_t caller_stack_offset = 0;
  std::optional<int64_t> saved_rbp_offset;  // from the caller's stack pointer
  bool has_caller = true;
};

class UnwindTable {
 public:
  explicit UnwindTable(const ElfFile& file);

  // The range of each frame description entry (FDE), sorted by address.
  const std::vector<CodeRange>& ranges() const { return ranges_; }

  // Returns nullopt if the table has no rule for `address`, or one that FrameRule cannot express.
  std::optional<FrameRule> frame_rule(uint64_t address) const;
  // Returns whether the return address is on top of the stack at `address`, or nullopt if unknown.
  std::optional<bool> frame_is_empty(uint64_t address) const;

 private:
  struct CfiCloser {
    void operator()(Dwarf_CFI_s* cfi) const;
  };

  std::vector<CodeRange> ranges_;
  std::unique_ptr<Dwarf_CFI_s, CfiCloser> cfi_;
  // libdw caches what it reads.
  std::unique_ptr<std::mutex> cfi_lock_ = std::make_unique<std::mutex>();
};

}  // namespace microflow
