#include "replay/sandbox.h"

#include <sys/mman.h>

#include "base/error.h"
#include "base/units.h"
#include "replay/trap.h"

namespace microflow {
namespace {

using Ending = RunnerProcess::Ending;

}  // namespace

std::shared_ptr<const PageBytes> with_buffers(const Page& page,
                                              const std::vector<Buffer>& buffers) {
  std::shared_ptr<PageBytes> copy;
  for (const Buffer& buffer : buffers) {
    const AddressRange shared = buffer.range().intersect(page_range(page.address));
    if (shared.empty()) continue;
    if (!copy) copy = std::make_shared<PageBytes>(*page.bytes);
    std::memcpy(copy->data() + shared.start.page_offset(),
                buffer.at_entry.data() + (shared.start - buffer.address), shared.size());
  }
  return copy && *copy != *page.bytes ? copy : page.bytes;
}

RunnerProcess& Sandbox::runner() {
  if (!is_running()) {
    runner_ = std::make_unique<RunnerProcess>();
    code_loaded_.clear();
  }
  return *runner_;
}

bool Sandbox::load_code_at(const CodeImage& image, Address address) {
  const AddressRange chunk = code_chunk_at(image, address);
  if (!RunnerProcess::can_map(chunk) || !code_loaded_.insert(chunk.start).second) return false;
  code_used_.insert(chunk.start);
  load_code(*runner_, image, chunk);
  return true;
}

Trial::Trial(Sandbox& sandbox, MemorySource& memory, const Call& call)
    : sandbox_(sandbox), runner_(sandbox.runner()), memory_(memory), call_(call) {
  // Pages that the call is known to need save a fault each.
  for (const Page& page : call.pages) {
    if (pages_.size() < kMaxPagesPerCall && RunnerProcess::can_map(page_range(page.address))) {
      add_page(page, false);
    }
  }
}

void Sandbox::unmap_data(const std::vector<Address>& pages) {
  // One call clears many pages and the gaps between them, as long as no code is in the way.
  for (size_t first = 0, last = 0; first < pages.size() && runner_->alive(); first = ++last) {
    const auto code = code_loaded_.upper_bound(pages[first]);
    while (last + 1 < pages.size() && (code == code_loaded_.end() || pages[last + 1] < *code) &&
           RunnerProcess::can_map({pages[first], pages[last + 1]})) {
      ++last;
    }
    runner_->unmap({pages[first], pages[last] + kPageSize});
  }
}

Trial::~Trial() {
  try {
    std::vector<Address> addresses;
    for (const auto& [address, page] : pages_) addresses.push_back(address);
    sandbox_.unmap_data(addresses);
  } catch (const Error&) {
    // The runner is dead, which frees the pages too.
  }
}

// Pages start read-only, so that even a store of the value already there is noticed.
void Trial::add_page(const Page& page, bool written) {
  TouchedPage& touched = pages_[page.address] = {page, with_buffers(page, call_.buffers), written};
  const int protection = written ? page.protection : page.protection & ~PROT_WRITE;
  runner_.map(page_range(page.address));
  runner_.write(page.address, *touched.at_entry);
  if (protection != (PROT_READ | PROT_WRITE)) runner_.protect(page_range(page.address), protection);
}

std::optional<Verdict> Trial::serve_fault(const runner::Trap& trap) {
  if (trap.is_page_fault == 0) return describe_trap(trap, memory_);
  const Address address(trap.address);
  const AddressRange range = page_range(address.page());

  if (const auto known = pages_.find(range.start); known != pages_.end()) {
    TouchedPage& page = known->second;
    if (page.written || trap.is_write == 0 || (page.fetched.protection & PROT_WRITE) == 0) {
      return describe_trap(trap, memory_);
    }
    page.written = true;
    runner_.protect(range, page.fetched.protection);
    return std::nullopt;
  }
  if (const auto image = memory_.code_at(address)) {
    if (sandbox_.load_code_at(*image, address)) return std::nullopt;
    return describe_trap(trap, memory_);
  }
  if (!RunnerProcess::can_map(range)) return describe_trap(trap, memory_);
  if (pages_.size() >= kMaxPagesPerCall) {
    return Verdict{Status::kNotCaptured, fmt::format("touches more than the limit of {} pages",
                                                     format_count(kMaxPagesPerCall))};
  }
  const auto page = memory_.page_at(range.start);
  if (!page) return memory_.explain_missing(address);
  add_page(*page, trap.is_write != 0 && (page->protection & PROT_WRITE) != 0);
  return std::nullopt;
}

std::optional<Verdict> Trial::read_written_pages(Outcome& outcome, int64_t limit_ns) {
  for (auto next = pages_.begin(); next != pages_.end();) {
    std::map<Address, RunnerProcess::Slot> slots;
    for (; next != pages_.end() && runner_.has_room(1, kPageSize); ++next) {
      if (next->second.written) slots[next->first] = runner_.read(page_range(next->first));
    }
    if (slots.empty()) break;
    const auto result = runner_.submit(limit_ns);
    if (result.ending != Ending::kDone) return describe_failed_batch(result, limit_ns);
    for (const auto& [address, slot] : slots) {
      std::memcpy(outcome.written[address].data(), runner_.bytes(slot).data(), kPageSize);
    }
  }
  return std::nullopt;
}

void Trial::lay_buffers_again() {
  for (auto& [address, page] : pages_) {
    const auto before = std::exchange(page.at_entry, with_buffers(page.fetched, call_.buffers));
    if (before == page.at_entry || *before == *page.at_entry || page.written) continue;
    runner_.protect(page_range(address), PROT_READ | PROT_WRITE);
    runner_.write(address, *page.at_entry);
    runner_.protect(page_range(address), page.fetched.protection & ~PROT_WRITE);
  }
}

Outcome Trial::run(const runner::CallInput& input, int64_t limit_ns, const TrapHandler& handler) {
  for (const auto& [address, page] : pages_) {
    if (page.written) runner_.write(address, *page.at_entry);
  }
  Outcome outcome;
  for (RunnerProcess::Slot slot = runner_.call(input);; slot = runner_.resume()) {
    const auto result = runner_.submit(limit_ns);
    outcome.frame = runner_.frame(slot);
    if (result.ending == Ending::kDone) break;
    if (result.ending == Ending::kTrapped && handler && handler(outcome.frame.trap)) continue;
    outcome.failure = result.ending == Ending::kTrapped ? serve_fault(outcome.frame.trap)
                                                        : describe_failed_batch(result, limit_ns);
    if (outcome.failure) return outcome;
  }
  outcome.failure = read_written_pages(outcome, limit_ns);
  return outcome;
}

}  // namespace microflow
