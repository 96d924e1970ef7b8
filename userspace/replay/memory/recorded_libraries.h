// What the objects of a recorded process can supply to code that was not in it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "recording/extra_pages.h"
#include "replay/recorded_memory.h"
#include "replay/subject.h"

namespace microflow {

class RecordedLibraries {
 public:
  // The calls have been checked, and bring the pages that anything is known of.
  RecordedLibraries(Recording& recording, RecordedObjects& objects,
                    const std::vector<Mapping>& mappings, const std::vector<Subject*>& calls);

  // Where the process had that function or variable, if the recording tells.
  std::optional<Address> find(const std::string& name) const;
  std::optional<uint64_t> word_at(Address address) const;
  // One that nothing can have changed.
  std::optional<Page> constant_page(Address page) const;
  // From `record --widen`.
  std::optional<Page> extra_page(const Call& call, Address page) const {
    return extras_.page_at(call, page);
  }

 private:
  struct Library {
    const ElfFile* file = nullptr;
    uint64_t bias = 0;
  };

  void add_bindings(const Library& library);
  const Page* seen_page(Address page) const;

  mutable ExtraPages extras_;
  std::vector<const Call*> widest_;  // calls whose extra pages stand for all
  std::vector<Library> libraries_;
  mutable std::map<Address, std::optional<Page>> pages_;
  std::unordered_map<std::string, Address> bound_;  // by the dynamic linker
  std::unordered_map<std::string, Address> defined_;
};

}  // namespace microflow
