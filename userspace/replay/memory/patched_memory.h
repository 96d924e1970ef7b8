// A recorded address space with another build of one of its objects in it.
#pragma once

#include <functional>
#include <optional>
#include <set>

#include "replay/memory/patch.h"

namespace microflow {

// Memory that did not exist before the call: a heap block that it has not freed again, or a
// variable that the recorded build lacks.
struct NewBlock {
  AddressRange range;
  std::string variable;  // empty for a heap block
};

class PatchedMemory : public MemorySource {
 public:
  // Gives a page of that call's memory in this build's layout.
  using PageConverter = std::function<std::optional<Page>(const Call&, Address)>;

  // Fails, with the reason, if it cannot be loaded.
  PatchedMemory(RecordedMemory& recorded, const RecordedLibraries& libraries, Build build,
                const Function& function, const Call& any_call);

  // Points the call at the build. False if it was captured after the function's first instruction.
  bool begin(Call& call);
  // Makes page_at() use this call's extra pages. The call must have been through begin().
  void turn_to(const Call& call) { call_ = &call; }
  // From now on, all of a call's pages come from `convert`. A result that has pointers is no longer
  // compared with production's.
  void convert_with(PageConverter convert, bool has_pointer_result);
  bool is_converted() const { return convert_ != nullptr; }
  std::optional<Page> unconverted_page(const Call& call, Address page);
  // Whether the page belongs to the build and not to the recorded process.
  bool is_own(Address page) const;
  const std::map<Address, Address>& moved_variables() const { return patch_->moved_variables(); }
  uint64_t recorded_bias() const { return recorded_bias_; }
  void bind_lazy_slots(std::vector<Page>& pages) const {
    for (Page& page : pages) libraries_.bind_lazy_slots(page);
  }
  // Moves the build, and the calls that were checked and traced at offset 0, by less than a page.
  // Returns addresses that cover `code` there.
  std::set<Address> shift(uint64_t offset, const std::vector<Subject*>& calls,
                          const std::set<Address>& code);
  uint64_t alignment() const { return build_.match.other().alignment(); }
  // Where the build's code and constants are.
  AddressRange image() const { return patch_->image(); }
  std::vector<NewBlock> new_variables() const;
  // The string constant of this build that a pointer leads to, if it is one.
  std::optional<std::string> text_at(uint64_t pointer) const;
  // Whether a pointer left by this build and one left by `other` are to constants that are alike.
  bool has_same_constant(uint64_t pointer, const PatchedMemory& other, uint64_t in_other) const;

  std::optional<CodeImage> code_at(Address address) override;
  std::optional<LoadedFile> object_at(Address code) override;
  std::optional<Page> page_at(Address page) override;
  Verdict explain_missing(Address address) override;
  bool is_same_constant(uint64_t in_production, uint64_t here) const override;

 private:
  void check_libraries() const;
  // A page that is the same for every call.
  std::optional<Page> shared_page(Address page);
  bool has_recorded_constant(uint64_t in_production, uint64_t here) const;
  void shift_call(Subject& call, uint64_t offset);

  RecordedMemory& recorded_;
  const RecordedLibraries& libraries_;
  Build build_;
  RowId object_;
  uint64_t recorded_bias_;
  Address recorded_entry_;
  Address region_;
  std::optional<Patch> patch_;
  PageConverter convert_;
  bool accepts_any_result_ = false;
  std::map<Address, Page> pages_;  // of the patch, so that calls share them
  const Call* call_ = nullptr;     // that is being checked
  std::map<const Subject*, std::pair<CheckedCall, Footprint>> unshifted_;
};

}  // namespace microflow
