#include "record/capture/shadow_runner.h"

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>

#include "base/clock.h"
#include "os/cpu_set.h"
#include "record/capture/hold_verdict.h"
#include "sandbox/verification.h"

namespace microflow {
namespace {

uint64_t next_space_number() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

// Keeps this thread and the runner on one CPU. Each page fault is a round trip between them, which
// is several times cheaper that way.
class SharedCpu {
 public:
  explicit SharedCpu(Sandbox& sandbox) { sandbox.runner().move_to_cpu(cpu_); }

 private:
  int cpu_ = ::sched_getcpu();
  ScopedPin pin_{cpu_};
};

// Serves the pages that were copied during a hold, and reads any others from the live process.
class HeldMemory : public MemorySource {
 public:
  HeldMemory(MemorySource& live, const std::vector<Page>& pages) : live_(live), pages_(pages) {}

  std::optional<CodeImage> code_at(Address address) override { return live_.code_at(address); }
  std::optional<Page> page_at(Address page) override {
    const auto held = std::ranges::lower_bound(pages_, page, {}, &Page::address);
    if (held != pages_.end() && held->address == page) return *held;
    return live_.page_at(page);
  }
  std::optional<LoadedFile> object_at(Address code) override { return live_.object_at(code); }
  Verdict explain_missing(Address address) override { return live_.explain_missing(address); }

 private:
  MemorySource& live_;
  const std::vector<Page>& pages_;  // sorted by address
};

// Production's call returned, on this very CPU. So if its replay does not, the memory is to blame.
void blame_stale_memory(Verdict& verdict) {
  if (verdict.status != Status::kFault && verdict.status != Status::kTimeout) return;
  verdict = {
      Status::kNeedsHold,
      "its memory had changed by the time it was read; the replay ended with: " + verdict.detail};
}

}  // namespace

ShadowRunner::ShadowRunner(std::shared_ptr<const Process> process, Widening widening)
    : process_(std::move(process)), widening_(widening) {
  start_new_space();
}

void ShadowRunner::start_new_space() {
  space_ = {next_space_number(), process_->pid(), process_->executable()};
  layout_ = process_->layout();
  memory_ = std::make_unique<LiveMemory>(process_);
  widener_ = std::make_unique<Widener>(*memory_, widening_);
  rest();
  predictors_.clear();
  contended_.clear();
  line_chooser_ = {};
}

void ShadowRunner::rest() {
  sandbox_ = std::make_unique<Sandbox>(memory_->runner_files());
  finder_ = std::make_unique<PageFinder>(memory_->runner_files());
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
    const Address end = buffer.address + sample.buffer_requests.at(buffer.slot).size;
    for (Address next = buffer.range().end; next < end; next = buffer.range().end) {
      const auto page = memory_->constant_page(next.page());
      if (!page || !still_runs(sample)) break;
      const ByteView bytes = ByteView(*page).subspan(
          next.page_offset(), std::min(end - next, kPageSize - next.page_offset()));
      buffer.at_entry.insert(buffer.at_entry.end(), bytes.begin(), bytes.end());
    }
  }
}

void ShadowRunner::prepare(const HoldTicket& ticket) {
  const CallKind kind(ticket.function, !ticket.resemblance.empty());
  if (!begin_call() || (finder_->is_prepared() && prepared_for_ == kind)) return;
  widener_->prepare();
  finder_->prepare(*memory_, predictors_[kind], *sandbox_, ticket.entry);
  prepared_for_ = kind;
}

HeldState ShadowRunner::fetch_pages(const Call& call, HeldThread& thread, int64_t limit_ns) {
  // Reading pages twice lengthens the pause, so it is done only at first and after a mismatch.
  constexpr uint64_t kHoldsWatched = 16;
  memory_->allow_new_mappings();
  if (!finder_->is_prepared()) return {};
  const SharedCpu cpu(finder_->sandbox());
  HeldState held = finder_->find(*memory_, call, thread, holds_ - last_mismatch_ < kHoldsWatched);
  ++holds_;
  for (const auto& [page, lines] : held.contended) contended_[page] |= lines;
  // Stop well short of the limit, because a call whose hold times out is usually lost. After a
  // system call, other pages are no longer as they were at the entry.
  if (held.tape.system_calls.empty() && !held.unmade_system_call)
    widener_->read_while_held(held.pages, thread.deadline_ns() - limit_ns / 2);
  return held;
}

CheckedCall ShadowRunner::check_held_call(const Function& function, Sample& sample) {
  const auto is_late = [&](const NeededPage& page) {
    const Address address = page.fetched.address;
    const bool can_change =
        (page.fetched.protection & PROT_WRITE) != 0 || memory_->is_shared(address);
    return can_change && !page.is_for_other_clock &&
           !std::ranges::binary_search(held_pages_, address, {}, &Page::address);
  };
  HeldState& held = *sample.held;
  HeldMemory memory(*memory_, held_pages_);
  CheckedCall checked = check_call(*sandbox_, memory, function, sample.call);
  // The second copies may lead to pages that the search, which ran on the first, did not come to.
  if (!held.first_copies.empty() &&
      (!checked.instruction_count || std::ranges::any_of(checked.pages, is_late))) {
    for (const Page& page : held.first_copies)
      *std::ranges::lower_bound(held_pages_, page.address, {}, &Page::address) = page;
    checked = check_call(*sandbox_, memory, function, sample.call);
  }
  held.first_copies.clear();
  if (checked.played_header && checked.played_header->leaves.front().is_set != 0) {
    Tape tape = *sample.call.tape;
    tape.start = *checked.played_header;
    sample.call.tape = std::make_shared<const Tape>(std::move(tape));
  }
  held.has_late_pages = std::ranges::any_of(checked.pages, is_late);
  held.shares_memory = !sample.call.single_threaded ||
                       std::ranges::any_of(checked.pages, [&](const NeededPage& page) {
                         return memory_->is_shared(page.fetched.address);
                       });
  checked.verdict = judge_hold(sample, checked, contended_);
  if (checked.verdict.status == Status::kDiverged || checked.verdict.status == Status::kRaced)
    last_mismatch_ = holds_;
  return checked;
}

void ShadowRunner::run(const FunctionPlan& plan, Sample& sample) {
  Call& call = sample.call;
  const bool is_readable = still_runs(sample) && begin_call() && call.start_ns >= program_began_ns_;
  // A held call has its pages already.
  held_pages_.clear();
  if (sample.held) {
    HeldState& held = *sample.held;
    held_pages_ = std::move(held.pages);
    held.untaped_system_calls = add_kernel_times(held.tape, sample.system_calls);
    call.tape = std::make_shared<const Tape>(std::move(held.tape));
  }
  if (!is_readable && held_pages_.empty()) {
    call.verdict = {Status::kNotCaptured, kProgramEnded};
    return;
  }
  sandbox_->retire_bloated_runner();
  const SharedCpu cpu(*sandbox_);
  std::ranges::sort(held_pages_, {}, &Page::address);
  const CheckedCall checked = sample.held ? check_held_call(plan.function, sample)
                                          : check_call(*sandbox_, *memory_, plan.function, call);
  call.verdict = checked.verdict;
  sample.work = checked.work;
  call.instruction_count = checked.instruction_count;
  PagePredictor& predictor = predictors_[{
      sample.function, sample.slow || (sample.held && sample.held->resembles_slow_calls)}];
  // If the process called execve() or exited during the run, we read another program's pages or
  // none.
  const bool may_have_misread = call.verdict.status == Status::kFault ||
                                (call.verdict.status != Status::kVerified && held_pages_.empty());
  if (may_have_misread && !still_runs(sample)) call.verdict = {Status::kNotCaptured, kProgramEnded};
  if (call.is_live()) blame_stale_memory(call.verdict);

  const bool may_cut =
      !widening_ && checked.are_all_runs_traced && can_be_timed(call.verdict.status);
  for (const NeededPage& page : checked.pages)
    call.pages.push_back(may_cut ? line_chooser_.keep(page, call, checked.own_stack, *memory_)
                                 : page.fetched);
  if (std::ranges::any_of(call.pages, &Page::absent)) {
    for (const NeededPage& page : checked.pages)
      sample.touched_lines[page.fetched.address] = page.touched;
  }
  if (plan.may_hold()) predictor.learn(checked.pages);
  if (!widening_) held_pages_.clear();
}

std::vector<UsedMapping> ShadowRunner::end_call() {
  memory_->end_call();
  return memory_->take_used_mappings();
}

void ShadowRunner::widen(Sample& sample) {
  if (!sample.held || !sample.held->was_in_time) held_pages_.clear();
  sample.widening_cuts = widener_->widen(sample.call, std::exchange(held_pages_, {}));
}

}  // namespace microflow
