#pragma once

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "binary/elf_file.h"
#include "collect/process.h"
#include "replay/memory_source.h"

namespace microflow {

inline constexpr const char* kProgramEnded = "the program ended before its memory was read";

struct UsedMapping {
  Mapping mapping;
  std::shared_ptr<const ElfFile> code;  // null for data
};

// One address space of a running process, as shadow runs see it.
class LiveMemory : public MemorySource {
 public:
  explicit LiveMemory(std::shared_ptr<const Process> process);

  // Call before each shadow run. False once the process has exited, has run another program, or
  // has replaced code that calls have entered.
  bool begin_call();
  bool is_same_program() const { return image_.is_current(); }
  // Lets an unknown address cause one more reading of the process's map.
  void allow_new_mappings() { call_began_ns_ = monotonic_ns(); }
  // Whether that address is in a read-only, private mapping of a file.
  bool is_constant(Address address);
  // As it was last read.
  const MemoryMap& map() const { return map_; }
  // Whether that map has it as readable, and as neither an object's code nor the kernel's.
  bool is_data(Address address) const;
  // Counts a mapping of code as used, and returns its file; null if it is not an object's.
  std::shared_ptr<const ElfFile> use_code(const MapEntry& entry);

  std::optional<CodeImage> code_at(Address address) override;
  std::optional<Page> page_at(Address page) override;
  std::vector<Page> pages_at(const std::vector<Address>& addresses) override;
  bool is_heap(Address address) const override;
  Verdict explain_missing(Address address) override;

  // Those that calls have touched since the last time.
  std::vector<UsedMapping> take_used_mappings() { return std::exchange(newly_used_, {}); }

 private:
  struct Known {
    MapEntry entry;
    std::shared_ptr<const ElfFile> code;
  };

  void read_map();
  const Known* find(Address address);
  std::shared_ptr<const ElfFile> open_code(const MapEntry& entry) const;

  std::shared_ptr<const Process> process_;
  ProgramImage image_;
  MemoryMap map_;
  int64_t map_read_ns_ = 0;
  int64_t call_began_ns_ = 0;
  bool code_replaced_ = false;
  std::map<Address, Known> known_;
  std::vector<UsedMapping> newly_used_;
};

}  // namespace microflow
