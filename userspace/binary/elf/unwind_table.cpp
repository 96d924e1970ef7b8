#include "binary/elf/unwind_table.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>

namespace microflow {
namespace {

constexpr uint8_t kRelativeInt32 = DW_EH_PE_pcrel | DW_EH_PE_sdata4;

// Returns whether the FDEs that use this CIE give their range as two 32-bit numbers, as all x86-64
// compilers do outside the large code model.
bool has_usual_encoding(const Dwarf_CIE& cie) {
  const ByteView data(cie.augmentation_data, cie.augmentation_data_size);
  uint64_t offset = 0;
  for (const char letter : std::string_view(cie.augmentation)) {
    const uint8_t encoding = load<uint8_t>(data, offset).value_or(DW_EH_PE_omit);
    if (letter == 'R') return encoding == kRelativeInt32;
    if (letter == 'L') offset += 1;
    if (letter == 'P') offset += (encoding & 7) == DW_EH_PE_udata4 ? 5 : 9;
  }
  return false;
}

std::vector<CodeRange> read_ranges(const ElfFile& file, const Section& section) {
  Elf_Data data{};
  data.d_buf = const_cast<uint8_t*>(section.bytes.data());
  data.d_size = section.bytes.size();
  std::vector<CodeRange> ranges;
  std::set<Dwarf_Off> usual_cies;
  Dwarf_CFI_Entry entry;
  for (Dwarf_Off offset = 0, next = 0;
       dwarf_next_cfi(file.bytes().data(), &data, true, offset, &next, &entry) == 0;
       offset = next) {
    if (dwarf_cfi_cie_p(&entry)) {
      if (has_usual_encoding(entry.cie)) usual_cies.insert(offset);
      continue;
    }
    const uint64_t field = entry.fde.start - section.bytes.data();
    const auto distance = load<int32_t>(section.bytes, field);
    const auto size = load<uint32_t>(section.bytes, field + 4);
    if (!usual_cies.contains(entry.fde.CIE_pointer) || !distance || !size || *size == 0) continue;
    const uint64_t start = section.address + field + *distance;
    ranges.push_back({start, start + *size});
  }
  std::ranges::sort(ranges, {}, &CodeRange::start);
  return ranges;
}

}  // namespace

void UnwindTable::CfiCloser::operator()(Dwarf_CFI* cfi) const { dwarf_cfi_end(cfi); }

UnwindTable::UnwindTable(const ElfFile& file) : cfi_(dwarf_getcfi_elf(file.handle())) {
  if (const Section* section = file.find_section(".eh_frame"))
    ranges_ = read_ranges(file, *section);
}

std::optional<FrameRule> UnwindTable::frame_rule(uint64_t address) const {
  const std::lock_guard lock(*cfi_lock_);
  constexpr int kDwarfRbp = 6;
  constexpr int kDwarfRsp = 7;
  constexpr int kDwarfReturnAddress = 16;
  Dwarf_Frame* found = nullptr;
  if (!cfi_ || dwarf_cfi_addrframe(cfi_.get(), address, &found) != 0) return std::nullopt;
  const std::unique_ptr<Dwarf_Frame, decltype(&std::free)> frame(found, &std::free);
  Dwarf_Op* rule = nullptr;
  size_t length = 0;
  if (dwarf_frame_cfa(frame.get(), &rule, &length) != 0 || length != 1) return std::nullopt;
  if (rule->atom != DW_OP_bregx || (rule->number != kDwarfRsp && rule->number != kDwarfRbp))
    return std::nullopt;
  FrameRule result{rule->number == kDwarfRbp, static_cast<int64_t>(rule->number2)};

  std::array<Dwarf_Op, 3> room{};
  if (dwarf_frame_register(frame.get(), kDwarfRbp, room.data(), &rule, &length) == 0 &&
      length == 2 && rule[0].atom == DW_OP_call_frame_cfa && rule[1].atom == DW_OP_plus_uconst) {
    result.saved_rbp_offset = static_cast<int64_t>(rule[1].number);
  }
  result.has_caller =
      dwarf_frame_register(frame.get(), kDwarfReturnAddress, room.data(), &rule, &length) == 0 &&
      length > 0;
  return result;
}

std::optional<bool> UnwindTable::frame_is_empty(uint64_t address) const {
  const auto rule = frame_rule(address);
  if (!rule) return std::nullopt;
  return !rule->is_from_rbp && rule->caller_stack_offset == 8;
}

}  // namespace microflow
