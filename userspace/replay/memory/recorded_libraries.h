// What the objects of a recorded process can supply to code that was not in it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "recording/recording.h"
#include "replay/memory/subject.h"
#include "sandbox/recorded_memory.h"

namespace microflow {

class RecordedLibraries {
 public:
  // The calls must have been checked. Their pages are all that is known of the process's data.
  RecordedLibraries(Recording& recording, RecordedObjects& objects,
                    const std::vector<Mapping>& mappings, const std::vector<Subject*>& calls);

  // Where the process had that function or variable, if the recording tells.
  std::optional<Address> find(const std::string& name) const;
  std::optional<uint64_t> word_at(Address address) const;
  // The page, if it is read-only and so the same for every call.
  std::optional<Page> constant_page(Address page) const;
  // From `record --widen`.
  std::optional<Page> extra_page(const Call& call, Address page) const {
    return recording_.extra_page(call, page);
  }
  // Fills in the slots on the page that the dynamic linker has left to be bound at their first use.
  // Otherwise each replay of a call that needs one would run the linker, as production does once.
  void bind_lazy_slots(Page& page) const;

 private:
  struct LazySlot {
    std::string symbol;
    AddressRange stubs;  // it points into these until it is bound
  };

  struct Library {
    const ElfFile* file = nullptr;
    uint64_t bias = 0;
  };

  void add_bindings(const Library& library);
  const Page* seen_page(Address page) const;

  Recording& recording_;
  std::vector<const Call*> widest_;  // calls whose extra pages stand for all
  std::vector<Library> libraries_;
  std::map<Address, LazySlot> lazy_slots_;
  mutable std::map<Address, std::optional<Page>> pages_;
  std::unordered_map<std::string, Address> bound_;  // by the dynamic linker
  std::unordered_map<std::string, Address> defined_;
};

}  // namespace microflow
