#include "replay/page_finder.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "replay/verification.h"

namespace microflow {
namespace {

constexpr double kLearningRate = 1.0 / 16;
constexpr double kWorthKeeping = 0.1;
constexpr double kForgotten = 0.02;
constexpr size_t kMostKept = 128;

}  // namespace

void PageFinder::learn(const std::vector<Page>& pages) {
  for (auto& [address, share] : popularity_) share *= 1 - kLearningRate;
  for (const Page& page : pages) popularity_[page.address] += kLearningRate;
  std::erase_if(popularity_, [](const auto& each) { return each.second < kForgotten; });
}

void PageFinder::prepare(MemorySource& memory, const std::set<Address>& code) {
  if (!sandbox_.is_running()) mapped_.clear();
  RunnerProcess& runner = sandbox_.runner();
  std::set<Address> wanted;
  for (const auto& [address, share] : popularity_) {
    if (share >= kWorthKeeping && wanted.size() < kMostKept) wanted.insert(address);
  }
  for (const Address address : mapped_) {
    if (!wanted.contains(address)) runner.unmap(page_range(address));
  }
  for (const Address address : wanted) {
    if (!mapped_.contains(address)) runner.map(page_range(address));
  }
  mapped_ = std::move(wanted);
  for (const Address address : code) {
    if (const auto image = memory.code_at(address)) sandbox_.load_code_at(*image, address);
  }
  runner.flush();
}

std::vector<Page> PageFinder::find(MemorySource& memory, const Call& call, int64_t limit_ns) {
  RunnerProcess& runner = sandbox_.runner();
  std::vector<Page> pages;
  const auto copy = [&](Address address) {
    const auto page = memory.page_at(address);
    if (!page) return false;
    if (mapped_.insert(address).second) runner.map(page_range(address));
    runner.write(address, *with_buffers(*page, call.buffers));
    if ((page->protection & PROT_EXEC) != 0)
      runner.protect(page_range(address), page->protection | PROT_WRITE);
    pages.push_back(*page);
    return true;
  };
  for (const Address address : mapped_) copy(address);

  const int64_t deadline_ns = monotonic_ns() + limit_ns;
  for (RunnerProcess::Slot slot = runner.call(input_of(call));; slot = runner.resume()) {
    if (runner.submit(limit_ns).ending != RunnerProcess::Ending::kTrapped) break;
    if (pages.size() >= kMaxPagesPerCall || monotonic_ns() > deadline_ns) break;
    const runner::Trap trap = runner.frame(slot).trap;
    const Address address(trap.address);
    if (trap.is_page_fault == 0 || mapped_.contains(address.page()) ||
        !RunnerProcess::can_map(page_range(address.page())))
      break;
    const auto image = memory.code_at(address);
    if (!(image ? sandbox_.load_code_at(*image, address) : copy(address.page()))) break;
  }
  return pages;
}

}  // namespace microflow
