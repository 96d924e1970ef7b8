// Supplies a sandbox with code and data from a running process.
#pragma once

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "binary/elf/elf_file.h"
#include "os/page_reader.h"
#include "os/process.h"
#include "sandbox/process/memory_source.h"

namespace microflow {

inline constexpr const char* kProgramEnded = "the program ended before its memory was read";

struct UsedMapping {
  Mapping mapping;
  std::shared_ptr<const ElfFile> code;  // null for data
};

// One address space of a running process, as shadow runs see it. Only one thread may use it.
class LiveMemory : public MemorySource {
 public:
  explicit LiveMemory(std::shared_ptr<const Process> process);

  // Call before each shadow run. False once the process has exited, has run another program, or
  // has replaced code that calls have entered.
  bool begin_call();
  void end_call() { reader_.end_call(); }
  bool is_same_program() const { return image_.is_current(); }
  // Lets an unknown address cause one more reading of the process's map.
  void allow_new_mappings() { call_began_ns_ = monotonic_ns(); }
  void read_map();
  // See PageReader::look_ahead().
  void look_ahead(const std::vector<Address>& addresses) {
    reader_.look_ahead(requests_for(addresses));
  }
  RunnerFiles runner_files() const {
    return {.target_memory = reader_.memory_fd(), .target_pagemap = reader_.pagemap_fd()};
  }
  // Whether other processes may have that memory too.
  bool is_shared(Address address) const;
  // Whether it is in a read-only, private mapping of a file.
  bool is_constant(Address page) const;
  // Null unless the page is constant. Its mapping is not marked as used.
  std::shared_ptr<const PageBytes> constant_page(Address page);
  // The process's memory map, as it was last read.
  const MemoryMap& map() const { return map_; }
  // Whether map() shows the address as readable, and as neither an object's code nor the kernel's.
  bool is_data(Address address) const;
  // Counts a mapping of code as used, and returns its file; null if it is not an object's.
  std::shared_ptr<const ElfFile> use_code(const MapEntry& entry);

  std::optional<CodeImage> code_at(Address address) override;
  std::optional<LoadedFile> object_at(Address code) override;
  std::optional<Page> page_at(Address page) override;
  std::vector<Page> pages_at(const std::vector<Address>& addresses) override;
  bool is_live() const override { return true; }
  std::optional<int> protection_of(Address page) override;
  Verdict explain_missing(Address address) override;

  // The mappings that calls have first touched since this was last called.
  std::vector<UsedMapping> take_used_mappings() { return std::exchange(newly_used_, {}); }

 private:
  struct Known {
    MapEntry entry;
    std::shared_ptr<const ElfFile> code;
  };

  const Known* find(Address address);
  // Leaves out those that the process cannot access. Valid until the map is next read.
  std::vector<PageReader::Request> requests_for(const std::vector<Address>& addresses);
  std::shared_ptr<const ElfFile> open_code(const MapEntry& entry) const;

  std::shared_ptr<const Process> process_;
  ProgramImage image_;
  PageReader reader_;
  MemoryMap map_;
  int64_t map_read_ns_ = 0;
  int64_t call_began_ns_ = 0;
  bool code_replaced_ = false;
  std::map<Address, Known> known_;
  std::vector<UsedMapping> newly_used_;
};

}  // namespace microflow
