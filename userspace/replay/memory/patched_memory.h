// A recorded address space with another build of one of its objects in it.
#pragma once

#include <optional>
#include <set>

#include "replay/patch.h"

namespace microflow {

// A build, ready to be tried on one function's calls.
struct Build {
  const BuildMatch& match;
  uint64_t entry = 0;  // in its file
};

class PatchedMemory : public MemorySource {
 public:
  // Fails, with the reason, if it cannot be loaded.
  PatchedMemory(RecordedMemory& recorded, const RecordedLibraries& libraries, Build build,
                const Function& function, const Call& any_call);

  // Points the call at the build. False if it was captured from part of the way in.
  bool begin(Call& call);
  // Moves the build, and the calls that were checked and traced at offset 0, by less than a page.
  // Returns addresses that cover `code` there.
  std::set<Address> shift(uint64_t offset, const std::vector<Subject*>& calls,
                          const std::set<Address>& code);
  uint64_t alignment() const { return build_.match.other().alignment(); }

  std::optional<CodeImage> code_at(Address address) override;
  std::optional<Page> page_at(Address page) override;
  Verdict explain_missing(Address address) override;
  bool is_same_constant(uint64_t in_production, uint64_t here) const override;

 private:
  void check_libraries() const;
  void shift_call(Subject& call, uint64_t offset);

  RecordedMemory& recorded_;
  const RecordedLibraries& libraries_;
  Build build_;
  RowId object_;
  uint64_t recorded_bias_;
  Address recorded_entry_;
  Address region_;
  std::optional<Patch> patch_;
  std::map<Address, Page> pages_;  // of the patch, so that calls share them
  AddressRange dead_stack_;
  const Call* call_ = nullptr;  // that is being checked
  std::map<const Subject*, std::pair<CheckedCall, Footprint>> unshifted_;
};

}  // namespace microflow
