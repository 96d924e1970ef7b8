#include "replay/page_finder.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/clock.h"
#include "replay/verification.h"

namespace microflow {
namespace {

constexpr double kLearningRate = 1.0 / 32;
constexpr double kWorthKeeping = 0.07;
constexpr double kForgotten = 0.02;
constexpr size_t kMostKept = 128;
constexpr size_t kMostParked = 4096;

}  // namespace

void PageFinder::learn(const std::vector<Page>& pages) {
  for (auto& [address, share] : popularity_) share *= 1 - kLearningRate;
  for (const Page& page : pages) popularity_[page.address] += kLearningRate;
  std::erase_if(popularity_, [](const auto& each) { return each.second < kForgotten; });
}

void PageFinder::open(Address page) {
  if (!mapped_.insert(page).second) return;
  if (parked_.erase(page) > 0) {
    sandbox_.runner().protect(page_range(page), PROT_READ | PROT_WRITE);
  } else {
    sandbox_.runner().map(page_range(page));
  }
}

void PageFinder::prepare(MemorySource& memory, const std::set<Address>& code) {
  if (!sandbox_.is_running()) mapped_ = parked_ = {};
  RunnerProcess& runner = sandbox_.runner();
  std::set<Address> wanted;
  for (const auto& [address, share] : popularity_) {
    if (share >= kWorthKeeping && wanted.size() < kMostKept) wanted.insert(address);
  }
  for (const Address address : std::set(mapped_)) {
    if (wanted.contains(address)) continue;
    mapped_.erase(address);
    if (parked_.size() < kMostParked) {
      parked_.insert(address);
      runner.protect(page_range(address), PROT_NONE);
    } else {
      runner.unmap(page_range(address));
    }
  }
  for (const Address address : wanted) open(address);
  for (const Address address : code) {
    if (const auto image = memory.code_at(address)) sandbox_.load_code_at(*image, address);
  }
  runner.flush();
}

// A call that has come to a node will probably follow one of the pointers in it.
std::vector<Address> PageFinder::guess_next_pages(const MemorySource& memory, const Page& page,
                                                  Address touched) const {
  const uint64_t middle = touched.page_offset() / kWord * kWord;
  std::set<Address> guesses;
  for (uint64_t offset = middle - std::min(middle, 2 * kWord); offset < middle + 5 * kWord;
       offset += kWord) {
    const Address next = Address(load<uint64_t>(*page.bytes, offset).value_or(0)).page();
    if (memory.is_heap(next) && !mapped_.contains(next) && RunnerProcess::can_map(page_range(next)))
      guesses.insert(next);
  }
  return {guesses.begin(), guesses.end()};
}

PageFinder::Found PageFinder::find(MemorySource& memory, const Call& call, int64_t limit_ns) {
  RunnerProcess& runner = sandbox_.runner();
  const auto put = [&](const Page& page) {
    open(page.address);
    runner.write(page.address, *with_buffers(page, call.buffers));
    if ((page.protection & PROT_EXEC) != 0)
      runner.protect(page_range(page.address), page.protection | PROT_WRITE);
  };
  std::vector<Page> pages = memory.pages_at({mapped_.begin(), mapped_.end()});
  std::ranges::for_each(pages, put);

  const int64_t deadline_ns = monotonic_ns() + limit_ns;
  for (RunnerProcess::Slot slot = runner.call(input_of(call));; slot = runner.resume()) {
    const RunnerProcess::Ending ending = runner.submit(limit_ns).ending;
    if (ending == RunnerProcess::Ending::kTimedOut) return {std::move(pages), true};
    if (ending != RunnerProcess::Ending::kTrapped || pages.size() >= kMaxPagesPerCall) break;
    if (monotonic_ns() > deadline_ns) return {std::move(pages), true};
    const runner::Trap trap = runner.frame(slot).trap;
    const Address address(trap.address);
    if (trap.is_page_fault == 0 || mapped_.contains(address.page()) ||
        !RunnerProcess::can_map(page_range(address.page())))
      break;
    if (const auto image = memory.code_at(address)) {
      if (!sandbox_.load_code_at(*image, address)) break;
    } else if (auto page = memory.page_at(address.page())) {
      put(pages.emplace_back(std::move(*page)));
      for (Page& next : memory.pages_at(guess_next_pages(memory, pages.back(), address)))
        put(pages.emplace_back(std::move(next)));
    } else {
      break;
    }
  }
  return {std::move(pages), false};
}

}  // namespace microflow
