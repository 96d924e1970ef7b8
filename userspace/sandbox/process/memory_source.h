// The interface through which a sandbox gets a call's code and data.
#pragma once

#include <optional>

#include "binary/elf/object.h"
#include "model/model.h"
#include "sandbox/process/runner_process.h"

namespace microflow {

// An executable mapping of an ELF object. Its bytes come from the file, because the target's own
// copy has our breakpoints in it.
struct CodeImage {
  AddressRange range;
  ByteView bytes;  // from the start of the range; they may end early
  bool is_vdso = false;
};

// An ELF file as a process has loaded it.
struct LoadedFile {
  const ElfFile* file = nullptr;
  const Object* object = nullptr;  // with its debug file; null where that has not been read
  uint64_t bias = 0;
};

// Where the memory of one address space comes from: a live process or a recording.
class MemorySource {
 public:
  virtual ~MemorySource() = default;

  virtual std::optional<CodeImage> code_at(Address address) = 0;
  // The object that has code at that address, if the source knows its symbols.
  virtual std::optional<LoadedFile> object_at(Address /*code*/) { return std::nullopt; }
  virtual std::optional<Page> page_at(Address page) = 0;
  // The pages at those addresses, leaving out any that do not exist.
  virtual std::vector<Page> pages_at(const std::vector<Address>& addresses);
  // Whether this is a running process, from which a runner may fetch pages by itself.
  virtual bool is_live() const { return false; }
  // For a page that was fetched that way. Nothing if the process cannot access it.
  virtual std::optional<int> protection_of(Address /*page*/) { return std::nullopt; }
  // The verdict for a call that touched an address at which this source has neither code nor a
  // page.
  virtual Verdict explain_missing(Address address) = 0;
  // Whether two pointers differ only because another build has that constant elsewhere.
  virtual bool is_same_constant(uint64_t /*in_production*/, uint64_t /*here*/) const {
    return false;
  }
};

// Code is loaded in chunks as calls reach it, so that a huge program costs no more than a small
// one.
AddressRange code_chunk_at(const CodeImage& image, Address address);
void load_code(RunnerProcess& runner, const CodeImage& image, AddressRange chunk);
// Overwrites code that is loaded.
void write_code(RunnerProcess& runner, Address address, ByteView code);

}  // namespace microflow
