#include "collect/shadow_runner.h"

#include <sched.h>

#include <algorithm>
#include <atomic>

#include "base/clock.h"
#include "base/cpu_set.h"
#include "replay/verification.h"

namespace microflow {
namespace {

uint64_t next_space_number() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

// Each fault is a round trip, which is several times cheaper within one CPU.
class SharedCpu {
 public:
  explicit SharedCpu(Sandbox& sandbox) { sandbox.runner().move_to_cpu(cpu_); }

 private:
  int cpu_ = ::sched_getcpu();
  ScopedPin pin_{cpu_};
};

// The pages copied during a hold. Any others are as they are now.
class HeldMemory : public MemorySource {
 public:
  HeldMemory(MemorySource& live, const std::vector<Page>& pages) : live_(live), pages_(pages) {}

  std::optional<CodeImage> code_at(Address address) override { return live_.code_at(address); }
  std::optional<Page> page_at(Address page) override {
    const auto held = std::ranges::lower_bound(pages_, page, {}, &Page::address);
    return held != pages_.end() && held->address == page ? *held : live_.page_at(page);
  }
  Verdict explain_missing(Address address) override { return live_.explain_missing(address); }

 private:
  MemorySource& live_;
  const std::vector<Page>& pages_;  // in order
};

}  // namespace

ShadowRunner::ShadowRunner(std::shared_ptr<const Process> process, Widening widening)
    : process_(std::move(process)), widening_(widening) {
  start_new_space();
}

void ShadowRunner::start_new_space() {
  space_ = {next_space_number(), process_->pid(), process_->executable()};
  layout_ = process_->layout();
  memory_ = std::make_unique<LiveMemory>(process_);
  widener_ = std::make_unique<Widener>(*memory_, *process_, widening_);
  rest();
}

void ShadowRunner::rest() {
  sandbox_ = std::make_unique<Sandbox>();
  finder_ = std::make_unique<PageFinder>();
  held_pages_.clear();
}

bool ShadowRunner::begin_call() {
  if (memory_->begin_call()) return true;
  if (process_->has_exited() || !ProgramImage(*process_).is_current()) return false;
  if (!memory_->is_same_program() && process_->layout() == layout_)
    program_began_ns_ = monotonic_ns();
  start_new_space();
  return memory_->begin_call();
}

void ShadowRunner::fetch_constants(Sample& sample) {
  for (Buffer& buffer : sample.call.buffers) {
    const Address end = buffer.address + sample.wishes.at(buffer.slot).size;
    for (Address next = buffer.range().end; next < end; next = buffer.range().end) {
      Bytes bytes(std::min(end - next, kPageSize - next.page_offset()));
      if (!memory_->is_constant(next) || !process_->read(next, bytes) || !still_runs(sample)) break;
      buffer.at_entry.insert(buffer.at_entry.end(), bytes.begin(), bytes.end());
    }
  }
}

void ShadowRunner::prepare(Address entry) {
  if (!begin_call()) return;
  std::set<Address> code = sandbox_->code_used();
  code.insert(entry);
  widener_->prepare();
  finder_->prepare(*memory_, code);
}

bool ShadowRunner::fetch_pages(Sample& sample, int64_t limit_ns) {
  Call& call = sample.call;
  memory_->allow_new_mappings();
  if (!finder_->sandbox().is_running()) return true;
  const SharedCpu cpu(finder_->sandbox());
  PageFinder::Found found = finder_->find(*memory_, call, limit_ns);
  call.pages = std::move(found.pages);
  // Well short of the limit, since a call that is let go at it is usually lost.
  widener_->read_while_held(call.pages, sample.entered_ns + limit_ns / 2);
  return !found.is_out_of_time;
}

void ShadowRunner::run(const Function& function, Sample& sample) {
  Call& call = sample.call;
  const bool is_readable = still_runs(sample) && begin_call() && call.start_ns >= program_began_ns_;
  // A held call has its pages already.
  if (!is_readable && call.pages.empty()) {
    call.verdict = {Status::kNotCaptured, kProgramEnded};
    return;
  }
  const SharedCpu cpu(*sandbox_);
  held_pages_ = std::exchange(call.pages, {});
  std::ranges::sort(held_pages_, {}, &Page::address);
  HeldMemory memory(*memory_, held_pages_);
  const CheckedCall checked = check_call(*sandbox_, memory, function, call);
  call.verdict = checked.verdict;
  // An exec or an exit during the run leaves it with another program's pages, or with none.
  const bool may_have_misread = call.verdict.status == Status::kFault ||
                                (call.verdict.status != Status::kVerified && held_pages_.empty());
  if (may_have_misread && !still_runs(sample)) call.verdict = {Status::kNotCaptured, kProgramEnded};

  for (const NeededPage& page : checked.pages) call.pages.push_back(page.fetched);
  if (call.origin == Origin::kHeld) finder_->learn(call.pages);
  if (!widening_) held_pages_.clear();
}

void ShadowRunner::widen(Sample& sample) {
  if (!sample.was_held_throughout) held_pages_.clear();
  sample.widening_cuts = widener_->widen(sample.call, std::exchange(held_pages_, {}));
}

}  // namespace microflow
