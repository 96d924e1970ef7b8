#pragma once

#include <set>
#include <vector>

#include "collect/live_memory.h"
#include "collect/widening.h"

namespace microflow {

// Adds to calls the pages that another build might touch, from one address space.
class Widener {
 public:
  Widener(LiveMemory& memory, const Process& process, Widening widening)
      : memory_(memory), process_(process), widening_(widening) {}

  // Finds the process's objects and has their code stored. It opens files, so not during a hold.
  void prepare();
  // Adds to a held call's pages those that may change once it is let go, until the deadline.
  void read_while_held(std::vector<Page>& pages, int64_t deadline_ns);
  // `call` has the pages that it touched, in order. `held` has those read at its entry, in order,
  // which are the only ones that can change and still belong to a held call.
  std::set<WideningCut> widen(Call& call, const std::vector<Page>& held);

 private:
  struct ObjectData {
    std::vector<AddressRange> writable;  // with RELRO
    std::vector<AddressRange> constant;
  };

  class Choice;

  void add_object(const MapEntry& code, const ElfFile& file);
  Choice choose(const std::vector<Page>& touched) const;
  bool may_change(Address page) const;
  bool is_safe_to_read(Address page) const;
  std::vector<Page> read(const std::vector<Address>& addresses, int64_t deadline_ns);

  LiveMemory& memory_;
  const Process& process_;
  Widening widening_;
  MemoryMap prepared_for_;
  ObjectData objects_;
};

}  // namespace microflow
