#include "sandbox/call_memory.h"

#include <sys/mman.h>

#include <bit>
#include <map>

#include "sandbox/process/region_stops.h"

namespace microflow {
namespace {

// Well under vm.max_map_count, leaving room for code and executable pages.
constexpr size_t kMaxRanges = 20000;

void copy_lines(LineMask lines, const PageBytes& from, PageBytes& to) {
  for (; lines != 0; lines &= lines - 1) {
    const uint64_t offset = std::countr_zero(lines) * kLineSize;
    std::memcpy(&to[offset], &from[offset], kLineSize);
  }
}

}  // namespace

std::vector<AddressRange> coalesce(const std::set<Address>& pages, size_t limit) {
  for (uint64_t gap = 0;; gap = 4 * gap + kPageSize) {
    std::vector<AddressRange> ranges;
    for (const Address page : pages) {
      if (!ranges.empty() && page - ranges.back().end <= gap &&
          RunnerProcess::can_map({ranges.back().start, page + kPageSize})) {
        ranges.back().end = page + kPageSize;
      } else {
        ranges.push_back(page_range(page));
      }
    }
    if (ranges.size() <= limit || gap > runner::kUserSpaceEnd) return ranges;
  }
}

// The gaps that coalesce() bridges read as zeroes, but verification showed that no call goes there.
CallMemory::CallMemory(const Workload& workload, int counters) : runner_({.counters = counters}) {
  std::set<Address> pages;
  std::set<Address> executable;
  std::map<Address, LineMask> filled_lines;
  for (const CheckedCall* call : workload.calls) {
    if (call->input.tape) runner_.set_plays_clocks(true);
    for (const NeededPage& page : call->pages) {
      pages.insert(page.fetched.address);
      // Each line starts as the first call that has it needs it.
      LineMask& filled = filled_lines[page.fetched.address];
      copy_lines(~page.fetched.absent & ~filled, *page.at_entry,
                 state_[page.fetched.address.value()].contents);
      filled |= ~page.fetched.absent;
      if ((page.fetched.protection & PROT_EXEC) != 0) executable.insert(page.fetched.address);
    }
  }
  for (const AddressRange range : coalesce(pages, kMaxRanges)) runner_.map(range);
  for (const Address page : pages) runner_.write(page, state_.at(page.value()).contents);
  for (const Address page : executable)
    runner_.protect(page_range(page), PROT_READ | PROT_WRITE | PROT_EXEC);
  const CodeChanges stops =
      workload.calls.empty() ? CodeChanges() : stop_jumps(workload.calls.front()->input, runner_);
  for (const Address address : workload.code) {
    const auto image = workload.memory->code_at(address);
    if (!image) continue;
    load_code(runner_, *image, code_chunk_at(*image, address));
    write_changes(runner_, stops, code_chunk_at(*image, address));
  }
  runner_.flush();
}

void CallMemory::add_shortcuts(const Workload& workload) {
  TapeSites sites;
  for (const CheckedCall* call : workload.calls) {
    for (const auto& [site, how] : call->tape_sites) {
      if (const auto [known, is_new] = sites.emplace(site, how);
          known->second.replaced != how.replaced)
        known->second.replaced.clear();
    }
  }
  if (sites.empty()) return;
  std::set<Address> pages;
  for (const auto& [page, state] : state_) pages.emplace(page);
  install_shortcuts(runner_, *workload.memory, sites, pages);
  runner_.flush();
}

std::vector<CallMemory::Write> CallMemory::writes_before(const CheckedCall& call) const {
  std::vector<Write> writes;
  for (const NeededPage& page : call.pages) {
    const PageState& state = state_.at(page.fetched.address.value());
    LineMask lines = state.unknown;
    if (state.source != std::pair(page.at_entry.get(), page.fetched.absent))
      lines |= differing_lines(state.contents, *page.at_entry);
    lines &= ~page.fetched.absent | page.changed;
    while (lines != 0) {
      const int first = std::countr_zero(lines);
      const int count = std::countr_one(lines >> first);
      writes.push_back({page.fetched.address + first * kLineSize,
                        ByteView(*page.at_entry).subspan(first * kLineSize, count * kLineSize)});
      lines &= lines + (LineMask{1} << first);  // clears that run of ones
    }
  }
  return writes;
}

void CallMemory::forget(const CheckedCall& call) {
  for (const NeededPage& page : call.pages)
    state_.at(page.fetched.address.value()).unknown |= ~page.fetched.absent;
}

void CallMemory::restore(const CheckedCall& call, const std::vector<Write>& writes) {
  for (const Write& write : writes) {
    runner_.write(write.address, write.bytes);
    PageState& state = state_.at(write.address.page().value());
    std::ranges::copy(write.bytes, &state.contents[write.address.page_offset()]);
    state.unknown &= ~lines_of({write.address, write.address + write.bytes.size()});
  }
  for (const NeededPage& page : call.pages) {
    PageState& state = state_.at(page.fetched.address.value());
    state.source = {page.at_entry.get(), page.fetched.absent};
    state.unknown |= page.changed;
  }
}

}  // namespace microflow
