#include "replay/memory/patched_memory.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "replay/memory/alignment.h"

namespace microflow {
namespace {

// Finds a free region near the recorded build. The recording lists only the mappings that calls
// touched, so this is a guess. It looks first below a program and above a library, because nothing
// lies under a program, and libraries and anonymous memory grow downwards.
Address free_region(const RecordedMemory& memory, uint64_t near, bool is_executable) {
  const uint64_t own = near / Patch::kRegionSize;
  for (const int direction : {is_executable ? -1 : 1, is_executable ? 1 : -1}) {
    for (const int distance : {3, 4, 5, 2}) {
      const uint64_t number = own + int64_t{direction} * distance;
      const AddressRange range{Address(number * Patch::kRegionSize),
                               Address((number + 1) * Patch::kRegionSize)};
      const auto is_taken = [&](const Mapping& mapping) { return mapping.range.overlaps(range); };
      if (number - 1 < runner::kUserSpaceEnd / Patch::kRegionSize &&
          RunnerProcess::can_map(range) && std::ranges::none_of(memory.mappings(), is_taken))
        return range.start;
    }
  }
  fail("there is no free address near the recorded build");
}

}  // namespace

PatchedMemory::PatchedMemory(RecordedMemory& recorded, const RecordedLibraries& libraries,
                             Build build, const Function& function, const Call& any_call)
    : recorded_(recorded),
      libraries_(libraries),
      build_(build),
      object_(function.object),
      recorded_bias_(load_bias(function, any_call)),
      recorded_entry_(function.address + recorded_bias_),
      region_(
          free_region(recorded, recorded_entry_.value(), build.match.recorded().is_executable())) {
  patch_.emplace(build, libraries, recorded_bias_, region_, 0);
  check_libraries();
}

// Fails if the build needs a library that the recording lacks. Linkers list libraries that are not
// used, so it fails only if a new symbol is missing too.
void PatchedMemory::check_libraries() const {
  const ElfFile& recorded = build_.match.recorded().object().file();
  const std::vector<std::string> known = library_needs_of(recorded).names;
  const std::vector<Import> imports = imports_of(recorded);
  for (const std::string& library : library_needs_of(build_.match.other().object().file()).names) {
    // Another library may have brought it into the recorded process.
    const auto is_library = [&](const Mapping& mapping) {
      return base_name(mapping.path).starts_with(library);
    };
    if (std::ranges::count(known, library) > 0 ||
        std::ranges::any_of(recorded_.mappings(), is_library))
      continue;
    for (const std::string& name : patch_->missing_imports()) {
      if (std::ranges::count(imports, name, &Import::name) == 0)
        fail("it needs {}, which the recorded build does not, and the recording has no `{}`",
             library, name);
    }
  }
}

bool PatchedMemory::begin(Call& call) {
  turn_to(call);
  return std::exchange(call.entry, Address(build_.entry + patch_->bias())) == recorded_entry_;
}

std::optional<CodeImage> PatchedMemory::code_at(Address address) {
  if (const AddressRange code = patch_->code(); code.contains(address))
    return CodeImage{code, patch_->bytes_from(code.start)};
  for (const Mapping& mapping : recorded_.mappings()) {
    if (mapping.object != object_ || !mapping.range.contains(address)) continue;
    const ByteView file = patch_->recorded_file();
    return CodeImage{mapping.range,
                     file.subspan(std::min<uint64_t>(file.size(), mapping.file_offset))};
  }
  return recorded_.code_at(address);
}

void PatchedMemory::convert_with(PageConverter convert, bool has_pointer_result) {
  convert_ = std::move(convert);
  accepts_any_result_ = has_pointer_result;
}

bool PatchedMemory::is_own(Address page) const {
  return page - region_ < Patch::kRegionSize && !patch_->moved_area().contains(page);
}

std::optional<Page> PatchedMemory::shared_page(Address page) {
  if (const auto known = pages_.find(page); known != pages_.end()) return known->second;
  auto found = patch_->page_at(page);
  if (!found) found = libraries_.constant_page(page);
  if (found) pages_[page] = *found;
  return found;
}

std::optional<Page> PatchedMemory::unconverted_page(const Call& call, Address page) {
  if (auto shared = shared_page(page)) return shared;
  auto found = libraries_.extra_page(call, page);
  if (found) libraries_.bind_lazy_slots(*found);
  return found;
}

std::optional<Page> PatchedMemory::page_at(Address page) {
  if (call_ == nullptr) return shared_page(page);
  return convert_ && !is_own(page) ? convert_(*call_, page) : unconverted_page(*call_, page);
}

Verdict PatchedMemory::explain_missing(Address address) {
  return {Status::kNotCaptured,
          patch_->reason_at(address).value_or(fmt::format(
              "touches the page at {}, which was not captured for it; record with --widen",
              address.page().hex()))};
}

bool PatchedMemory::is_same_constant(uint64_t in_production, uint64_t here) const {
  return accepts_any_result_ || has_recorded_constant(in_production, here);
}

bool PatchedMemory::has_recorded_constant(uint64_t in_production, uint64_t here) const {
  return patch_->image().contains(Address(here)) &&
         are_same_constant(build_.match.recorded(), in_production - recorded_bias_,
                           build_.match.other(), here - patch_->bias());
}

bool PatchedMemory::has_same_constant(uint64_t pointer, const PatchedMemory& other,
                                      uint64_t in_other) const {
  // One build may use the recorded copy of a constant, and the other its own.
  if (!image().contains(Address(pointer))) return other.has_recorded_constant(pointer, in_other);
  if (!other.image().contains(Address(in_other))) return has_recorded_constant(in_other, pointer);
  return are_same_constant(build_.match.other(), pointer - patch_->bias(),
                           other.build_.match.other(), in_other - other.patch_->bias());
}

std::optional<std::string> PatchedMemory::text_at(uint64_t pointer) const {
  constexpr size_t kLongestText = 60;
  if (!image().contains(Address(pointer)) || patch_->code().contains(Address(pointer)))
    return std::nullopt;
  std::string_view text = as_text(patch_->bytes_from(Address(pointer))).substr(0, kLongestText);
  text = text.substr(0, text.find('\0'));
  return !text.empty() && printable(text) == text ? std::optional(std::string(text)) : std::nullopt;
}

std::vector<NewBlock> PatchedMemory::new_variables() const {
  std::vector<NewBlock> variables;
  for (const auto& [symbol, range] : patch_->new_variables())
    variables.push_back({range, symbol->name});
  return variables;
}

std::optional<LoadedFile> PatchedMemory::object_at(Address code) {
  if (!patch_->code().contains(code)) return recorded_.object_at(code);
  const Object& object = build_.match.other().object();
  return LoadedFile{&object.file(), &object, patch_->bias()};
}

void PatchedMemory::shift_call(Subject& call, uint64_t offset) {
  CheckedCall& checked = call.checked;
  Footprint& footprint = call.footprint;
  const Verdict latest = checked.verdict;
  std::tie(checked, footprint) = unshifted_.try_emplace(&call, checked, footprint).first->second;
  checked.verdict = latest;
  checked.input.entry += offset;
  // Pointers to the build's constants move with it, so its results can no longer be compared. They
  // have been checked already.
  if (checked.has_moved_pointers) {
    checked.return_mask = {};
    checked.outputs.clear();
  }
  const AddressRange image = patch_->image();
  for (auto& [site, how] : std::exchange(checked.tape_sites, {}))
    checked.tape_sites[is_own(site) ? site + offset : site] = std::move(how);
  std::map<Address, NeededPage> pages;
  for (const NeededPage& page : checked.pages) {
    const Address address = page.fetched.address;
    if (!is_own(address)) pages[address] = page;
    for (const Address each : {address, image.contains(address) ? address + kPageSize : address}) {
      if (const auto own = is_own(each) ? page_at(each) : std::nullopt)
        pages[each] = {*own, own->bytes, page.changed};
    }
  }
  checked.pages.clear();
  for (auto& [address, page] : pages) checked.pages.push_back(std::move(page));

  // After the shift, the bytes of one cache line may lie in two.
  const auto is_mapped = [&](Address line) {
    return pages.contains(line.page()) || patch_->code().contains(line);
  };
  std::set<Address> seen;
  for (Line line : std::exchange(footprint.lines, {})) {
    const bool moves = image.contains(line.address);
    const Address first = line.address + (moves ? offset : 0);
    for (const Address byte : {first, first + (kLineSize - 1)}) {
      line.address = Address(byte.value() / kLineSize * kLineSize);
      if ((!moves || is_mapped(line.address)) && seen.insert(line.address).second)
        footprint.lines.push_back(line);
    }
  }
  for (Address& line : footprint.tlb_lines) {
    if (image.contains(line) && !is_mapped(line)) line = line + offset;
  }
}

std::set<Address> PatchedMemory::shift(uint64_t offset, const std::vector<Subject*>& calls,
                                       const std::set<Address>& code) {
  patch_.emplace(build_, libraries_, recorded_bias_, region_, offset);
  pages_.clear();
  call_ = nullptr;
  for (Subject* call : calls) shift_call(*call, offset);
  std::set<Address> chunks;
  const CodeImage own{patch_->code()};
  for (const Address address : code) {
    if (!patch_->image().contains(address)) {
      chunks.insert(address);
      continue;
    }
    const AddressRange chunk =
        code_chunk_at(own, std::clamp(address + offset, own.range.start, own.range.end - 1));
    for (const Address each : {chunk.start, chunk.end}) {
      if (own.range.contains(each)) chunks.insert(each);
    }
  }
  return chunks;
}

}  // namespace microflow
