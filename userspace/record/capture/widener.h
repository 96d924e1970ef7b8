// `record --widen`: captures memory that a call did not touch.
#pragma once

#include <set>
#include <vector>

#include "record/plan/widening.h"
#include "target/live_memory.h"

namespace microflow {

// Adds to calls the pages that another build might touch, from one address space.
class Widener {
 public:
  Widener(LiveMemory& memory, Widening widening) : memory_(memory), widening_(widening) {}

  // Finds the process's objects and has their code stored. It opens files, so not during a hold.
  void prepare();
  // Reads the extra pages that could change once a held call is released, and adds them to `pages`.
  // It stops at the deadline.
  void read_while_held(std::vector<Page>& pages, int64_t deadline_ns);
  // Adds the extra pages to `call`, which has the pages that it touched. `held` has the pages read
  // during its hold, if any. A held call takes writable pages only from there. Both are sorted by
  // address. Returns the reasons why pages were left out.
  std::set<WideningCut> widen(Call& call, const std::vector<Page>& held);

 private:
  struct ObjectData {
    std::vector<AddressRange> writable;  // including RELRO
    std::vector<AddressRange> constant;
  };

  class Choice;

  void add_object(const MapEntry& code, const ElfFile& file);
  Choice choose(const std::vector<Page>& touched) const;
  bool may_change(Address page) const;
  std::vector<Page> read(const std::vector<Address>& addresses, int64_t deadline_ns);

  LiveMemory& memory_;
  Widening widening_;
  MemoryMap prepared_for_;
  ObjectData objects_;
};

}  // namespace microflow
