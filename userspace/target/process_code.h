// The code that a process really runs, which need not be what its files hold.
//
// A uprobe belongs to a place in a file. The kernel puts it only into private, read-only mappings
// of that file, so it never fires in a copy of the code, such as one that was moved to huge pages.
// And the kernel takes the probed instruction from the file, so a probe on code that was patched in
// memory would run the old instruction and, when it is removed, break the new one.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "target/object_cache.h"

namespace microflow {

// The objects of one process as they were when this was made. For one thread at a time.
class ProcessCode {
 public:
  ProcessCode(std::shared_ptr<const Process> process, ObjectCache& cache);

  // Puts the objects in the order in which the dynamic linker searches them for a symbol. That
  // reads the linker's list from the process's memory; if it cannot be read, nothing changes.
  void follow_link_order(ObjectCache& cache);

  const Process& process() const { return *process_; }
  Objects objects() const { return objects_of(loaded_); }
  bool has_loaded(const ElfFile& file) const;

  // If the kernel cannot put a uprobe on that instruction in this process, says why. Here and
  // below, addresses are the file's own, and the file must be loaded.
  std::optional<std::string> unprobeable_mapping(const ElfFile& file, uint64_t address) const;
  std::vector<uint64_t> patched_bytes(const ElfFile& file, CodeRange range) const;

 private:
  std::shared_ptr<const Process> process_;
  MemoryMap map_;
  std::vector<LoadedObject> loaded_;
};

// What is added to the file's own addresses in that process. Nothing if its code is not mapped.
std::optional<uint64_t> load_bias(const ElfFile& file, const Process& process);

// Where the process's copy of that range differs from the file. A breakpoint is no difference: it
// belongs to a uprobe or a debugger, which keeps the original byte.
std::vector<uint64_t> patched_bytes(const Process& process, const ElfFile& file, uint64_t bias,
                                    CodeRange range);

}  // namespace microflow
