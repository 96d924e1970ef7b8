#include "collect/capture.h"

#include <sched.h>

#include <algorithm>
#include <set>

#include "replay/verification.h"

namespace microflow {
namespace {

constexpr int kIdleWaitMs = 20;
constexpr size_t kMaxBacklog = 2048;
constexpr size_t kMaxQueuedPages = 4096;

// A buffer of guessed length is kept only as far as it lies on pages that the call touched.
void trim_to_pages(std::vector<Buffer>& buffers, const std::vector<NeededPage>& pages) {
  std::set<Address> touched;
  for (const NeededPage& page : pages) touched.insert(page.fetched.address);
  for (Buffer& buffer : buffers) {
    // A buffer is at most a page long, so only its two ends can be on different pages.
    AddressRange kept = buffer.range();
    if (!touched.contains(kept.start.page())) kept.start = kept.start.page() + kPageSize;
    if (!touched.contains((kept.end - 1).page())) kept.end = (kept.end - 1).page();
    const auto cut = [&](Bytes& bytes) {
      bytes.erase(
          bytes.begin(),
          bytes.begin() + std::min<int64_t>(std::ssize(bytes),
                                            static_cast<int64_t>(kept.start - buffer.address)));
      bytes.resize(std::min(bytes.size(), kept.size()));
    };
    cut(buffer.at_entry);
    if (buffer.at_exit) cut(*buffer.at_exit);
    buffer.address = kept.start;
  }
  std::erase_if(buffers, [](const Buffer& buffer) { return buffer.at_entry.empty(); });
}

void leave_out(Call& call, std::string reason) {
  call.verdict = {Status::kNotCaptured, std::move(reason)};
  trim_to_pages(call.buffers, {});
}

uint64_t next_space_number() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

}  // namespace

ShadowRunner::ShadowRunner(std::shared_ptr<const Process> process) : process_(std::move(process)) {
  start_new_space();
}

void ShadowRunner::start_new_space() {
  space_ = {next_space_number(), process_->pid(), process_->executable()};
  memory_ = std::make_unique<LiveMemory>(process_);
  sandbox_ = std::make_unique<Sandbox>();
}

void ShadowRunner::run(const Function& function, CapturedCall& captured) {
  Call& call = captured.sample.call;
  bool readable = memory_->begin_call();
  if (!readable && !process_->has_exited() && ProgramImage(*process_).is_current()) {
    if (!memory_->is_same_program()) program_began_ns_ = monotonic_ns();
    start_new_space();
    readable = memory_->begin_call();
  }
  if (!readable || call.start_ns < program_began_ns_) {
    leave_out(call, "the program ended before its memory was read");
    return;
  }
  // Each fault is a round trip, which is several times cheaper within one CPU.
  const int cpu = ::sched_getcpu();
  const ScopedPin pin(cpu);
  sandbox_->runner().move_to_cpu(cpu);
  const CheckedCall checked = check_call(*sandbox_, *memory_, function, call);
  call.verdict = checked.verdict;
  trim_to_pages(call.buffers, checked.pages);
  if (can_be_timed(call.verdict.status)) {
    for (const NeededPage& page : checked.pages) call.pages.push_back(page.fetched);
  }
  captured.new_mappings = memory_->take_used_mappings();
}

Capture::Capture(const BpfCollector& collector, const ProcessTable& processes,
                 const std::vector<FunctionPlan>& plans, CaptureMode mode)
    : processes_(processes),
      plans_(plans),
      mode_(mode),
      reader_(collector),
      worker_([this](const std::stop_token& stop) { serve(stop); }) {}

void Capture::set_cpus(const CpuSet& cpus) {
  const std::scoped_lock lock(mutex_);
  new_cpus_ = cpus;
}

std::vector<CapturedCall> Capture::take_calls() {
  worker_.rethrow_failure();
  const std::scoped_lock lock(mutex_);
  queued_pages_ = 0;
  taken_.notify_all();
  return std::exchange(calls_, {});
}

std::vector<mf_return_site> Capture::take_return_sites() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(return_sites_, {});
}

CapturedCall Capture::capture(Sample sample, bool is_behind) {
  const int64_t began_ns = monotonic_ns();
  CapturedCall captured{std::move(sample), {}, {}, 0};
  Call& call = captured.sample.call;
  const uint32_t number = captured.sample.process;
  if (auto process = processes_.find(number)) runners_.try_emplace(number, std::move(process));
  const auto runner = runners_.find(number);
  if (mode_ == CaptureMode::kArgs) {
    call.verdict = {Status::kNotCaptured, "only its arguments were recorded"};
  } else if (runner == runners_.end()) {
    leave_out(call, "the program ended before its memory was read");
  } else if (is_behind) {
    leave_out(call, "the recorder fell behind");
  } else {
    runner->second.run(plans_[captured.sample.function].function, captured);
  }
  if (runner != runners_.end()) captured.space = runner->second.space();
  captured.shadow_ns = monotonic_ns() - began_ns;
  return captured;
}

void Capture::hand_over(CapturedCall captured, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  taken_.wait(lock, stop, [&] { return queued_pages_ < kMaxQueuedPages; });
  queued_pages_ += 1 + captured.sample.call.pages.size();
  calls_.push_back(std::move(captured));
}

void Capture::serve(const std::stop_token& stop) {
  // Waking up must never push the target off its CPU. Runners inherit this.
  const sched_param no_priority{};
  ::sched_setscheduler(0, SCHED_BATCH, &no_priority);
  // In order of key: those with the smallest are the ones that the recording will keep.
  std::multimap<uint32_t, Sample> backlog;
  while (!stop.stop_requested()) {
    const int64_t deadline_ns = deadline_ns_;
    reader_.read(backlog.empty() && deadline_ns == 0 ? kIdleWaitMs : 0);
    for (Sample& sample : reader_.take_samples()) backlog.emplace(sample.key, std::move(sample));
    {
      const std::scoped_lock lock(mutex_);
      for (const mf_return_site& site : reader_.take_return_sites()) return_sites_.push_back(site);
      if (const auto cpus = std::exchange(new_cpus_, std::nullopt)) try_set_affinity(0, *cpus);
    }
    while (backlog.size() > kMaxBacklog) {
      hand_over(capture(std::move(backlog.extract(std::prev(backlog.end())).mapped()), true), stop);
    }
    if (!backlog.empty()) {
      const bool is_behind = deadline_ns != 0 && monotonic_ns() > deadline_ns;
      hand_over(capture(std::move(backlog.extract(backlog.begin()).mapped()), is_behind), stop);
    } else if (deadline_ns != 0) {
      break;
    }
  }
  // Here, because runners die with the thread that started them.
  runners_.clear();
  finished_ = true;
}

}  // namespace microflow
