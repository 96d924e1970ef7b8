#pragma once

#include <optional>

#include "recording/model.h"
#include "replay/runner_process.h"

namespace microflow {

// An executable mapping of an ELF object. Its bytes come from the file, because the target's own
// copy has our breakpoints in it.
struct CodeImage {
  AddressRange range;
  ByteView bytes;  // from the start of the range; they may end early
  bool is_vdso = false;
};

// Where the memory of one address space comes from: a live process or a recording.
class MemorySource {
 public:
  virtual ~MemorySource() = default;

  virtual std::optional<CodeImage> code_at(Address address) = 0;
  virtual std::optional<Page> page_at(Address page) = 0;
  // Those of them that exist.
  virtual std::vector<Page> pages_at(const std::vector<Address>& addresses);
  // Whether it is known, at no cost, to be ordinary memory that can be read on a guess.
  virtual bool is_heap(Address /*address*/) const { return false; }
  // What it means that a call wanted an address which has neither.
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

}  // namespace microflow
