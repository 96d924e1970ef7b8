#include "record/tail/tail_watcher.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "record/tail/breakdown.h"
#include "recording/summary.h"
#include "recording/tail_store.h"

namespace microflow {
namespace {

// Slow calls a second, of all functions together. Each takes a shadow run.
constexpr double kRateWithBudget = 100;
constexpr double kRateWithoutBudget = 2000;
constexpr size_t kLongestBacklog = 512;
constexpr size_t kOffsetsKept = 4096;

}  // namespace

TailWatcher::TailWatcher(const RecordOptions& options, const std::vector<FunctionPlan>& plans,
                         UprobeBackend& backend, CallStore& store, ObjectCache& objects,
                         Progress& progress)
    : options_(options),
      plans_(plans),
      backend_(backend),
      store_(store),
      progress_(progress),
      callers_(objects),
      events_(backend.collector(), progress) {
  const double rate = (options.limits.budget ? kRateWithBudget : kRateWithoutBudget) /
                      static_cast<double>(plans.size());
  for (size_t index = 0; index < plans.size(); ++index) {
    const auto& earlier = options.tails.first_thresholds_ns;
    const auto first = earlier.find(plans[index].function.name);
    keepers_.emplace_back(backend.collector().function(index), options.tails.trigger.value(),
                          options.tails.max_tails, rate, floor_of(index, 0).ns,
                          first == earlier.end() ? std::nullopt : std::optional(first->second));
  }
  store_watches();
  if (options.tails.pt != PtMode::kOff) start_tracing();
  if (options.takes_profile) start_sampling(objects);
}

void TailWatcher::start_sampling(ObjectCache& objects) {
  try {
    sampler_.emplace(backend_.collector(), objects, options_.limits.budget,
                     options_.tails.timer_share);
    accountant_.emplace(backend_.collector(), plans_, *sampler_, store_.sink(), options_);
  } catch (const Error& error) {
    progress_.warn(fmt::format("slow calls will have no stacks: {}", error.what()));
  }
}

void TailWatcher::set_paused(bool is_paused) {
  if (sampler_) sampler_->set_running(!is_paused);
}

// Stubs do not say when a call begins, so their threads must be followed all the time.
void TailWatcher::set_probed(bool is_probed) {
  events_.follow_system_calls(is_probed || options_.probes == ProbeMethod::kPatch);
}

void TailWatcher::tick(int64_t run_began_ns) {
  if (accountant_) accountant_->tick(run_began_ns);
  const int64_t now_ns = monotonic_ns();
  for (TailKeeper& keeper : keepers_) keeper.refill(now_ns, backlog_ > kLongestBacklog);
  // Our clock and perf's drift apart, so their offset is measured soon after each call, and not
  // when the call has come through the backlog.
  const uint64_t last_sample = shared(backend_.collector().control().last_sample);
  if (offsets_.empty() || offsets_.rbegin()->first != last_sample)
    offsets_[last_sample] = clocks_.measure().ns;
  if (offsets_.size() > kOffsetsKept) offsets_.erase(offsets_.begin());
}

std::vector<mf_span> TailWatcher::add_causes_and_callers(const CapturedCall& captured,
                                                         int64_t latency_ns, Tail& tail) {
  const Sample& sample = captured.sample;
  const Call& call = sample.call;
  const SlowCall& slow = *sample.slow;
  const auto offset = offsets_.lower_bound(sample.id);
  tail.perf_start_ns =
      call.start_ns + (offset != offsets_.end() ? offset->second : clocks_.measure().ns);
  std::vector<mf_span> spans = break_down(
      slow.event, {call.start_ns, static_cast<int64_t>(slow.event.end_ns), latency_ns}, tail);
  const auto process = backend_.processes().find(sample.process);
  const bool is_same_program = process && process->layout() == sample.layout;
  tail.callers = callers_.find(slow, sample.pass.region ? std::optional(call.entry) : std::nullopt,
                               is_same_program ? process.get() : nullptr, captured.space.number);
  tail.is_recorders_fault = is_our_fault(tail, spans, slow.event);
  return spans;
}

bool TailWatcher::is_our_fault(const Tail& tail, const std::vector<mf_span>& spans,
                               const mf_timeline_event& event) const {
  // Sampling has been taken off the latency, but it also cools the caches.
  auto ours_ns = static_cast<int64_t>(event.timeline.totals.sampling_ns - event.before.sampling_ns);
  for (const mf_span& span : spans) {
    if (!is_recorder(span.party)) continue;
    // Most of an interrupt's cost lies outside its tracepoints.
    const bool is_timer = span.cause == MF_INTERRUPT && sampler_;
    ours_ns +=
        static_cast<int64_t>(span.duration_ns) + (is_timer ? 2 * sampler_->sample_cost_ns() : 0);
  }
  return ours_ns > 0 &&
         tail.latency_ns() - ours_ns < std::max(tail.threshold_ns, tail.latency_ns() / 2);
}

void TailWatcher::add(CapturedCall captured, int64_t run_began_ns) {
  backlog_ = captured.backlog;
  store_.add_mappings(captured);
  Sample& sample = captured.sample;
  Call& call = sample.call;
  // A held call has been compared with the current threshold already.
  const uint64_t threshold_ns = sample.slow
                                    ? sample.slow->event.threshold_ns
                                    : backend_.samples().slow_call_threshold_ns(sample.function);
  TailKeeper& keeper = keepers_[sample.function];
  const ProbeFloor floor = floor_of(sample.function, call.cpu);
  if (sample.held) keeper.count_held_call();
  const int64_t raw_ns = call.raw_latency_ns.value();
  const int64_t latency_ns = raw_ns - std::llround(floor.ns);
  if (captured.is_discarded || static_cast<double>(latency_ns) <= floor.uncertainty_ns ||
      !keeper.admit(raw_ns, threshold_ns))
    return;

  Tail tail;
  const Trigger& trigger = options_.tails.trigger.value();
  tail.threshold_ns =
      !trigger.quantile
          ? trigger.fixed_ns
          : std::max<int64_t>(static_cast<int64_t>(threshold_ns) - std::llround(floor.ns), 0);
  std::optional<TimedCall> timed;
  if (sample.slow) {
    timed = {sample.function, call.thread.id, call.start_ns,
             static_cast<int64_t>(sample.slow->event.end_ns)};
    timed->spans = add_causes_and_callers(captured, latency_ns, tail);
  } else {
    break_down_held(call, latency_ns, tail);
  }
  call.latency_ns = static_cast<double>(latency_ns);
  tail.call = store_.write(std::move(captured), run_began_ns);
  store_.sink().post([tail](RecordingWriter& writer) { store_tail(writer.database(), tail); });
  if (timed && accountant_ && !tail.is_recorders_fault) {
    timed->tail = {.call = tail.call, .causes = tail.causes};
    accountant_->add(std::move(*timed));
  }
  if (const auto evicted = keeper.keep(raw_ns, tail.call)) store_.remove(*evicted);
}

void TailWatcher::on_interval(Interval& interval) {
  for (size_t index = 0; index < keepers_.size(); ++index) {
    Histogram calls;
    double floors_ns = 0;
    for (const CpuHistogram& each : interval.histograms) {
      if (each.function != plans_[index].function.id) continue;
      for (const auto& [bucket, count] : each.raw.buckets()) calls.add_to_bucket(bucket, count);
      calls.set_extremes(std::min(calls.min(), each.raw.min()),
                         std::max(calls.max(), each.raw.max()));
      floors_ns += each.floor.ns * static_cast<double>(each.raw.count());
    }
    if (calls.count() == 0) continue;
    const double floor_ns = floors_ns / static_cast<double>(calls.count());
    for (const RowId call : keepers_[index].follow(std::move(calls), floor_ns)) store_.remove(call);
    if (const uint64_t slow = keepers_[index].take_triggered(); slow > 0)
      interval.counts[plans_[index].function.id].slow = slow;
  }
  store_watches();
  // Drop the cached floors, since the calibrator has newer measurements.
  floors_since_ns_ = monotonic_ns() - interval.duration_ns;
  floors_.clear();
}

void TailWatcher::finish(RecordingWriter& writer, int64_t run_began_ns) {
  if (accountant_) accountant_->finish(run_began_ns);
  if (sampler_ && sampler_->wait_following() == MF_NO_WAITS) {
    progress_.warn(
        "the threads switch too often for the budget, so only waits in timed calls were seen");
  }
  if (snapshots_) snapshots_->finish(writer, options_.output, options_.tails.before_ns, progress_);
}

size_t TailWatcher::kept() const {
  size_t count = 0;
  for (const TailKeeper& keeper : keepers_) count += keeper.kept();
  return count;
}

std::string TailWatcher::status_rows() const {
  constexpr size_t kMostRows = 8;
  std::string rows;
  for (size_t index = 0; index < std::min(plans_.size(), kMostRows); ++index) {
    const TailWatch watch = keepers_[index].watch();
    rows += fmt::format(
        "\n  {:>6} over {:>8}  {}", format_count(watch.triggered),
        watch.threshold_ns ? format_duration(static_cast<double>(*watch.threshold_ns)) : "?",
        printable(short_name(plans_[index].function)));
  }
  return rows;
}

ProbeFloor TailWatcher::floor_of(size_t function, int cpu) {
  const FloorKind kind = plans_[function].floor_kind();
  const auto [floor, is_new] = floors_.try_emplace({cpu, kind});
  if (is_new) floor->second = backend_.calibrator().floor(cpu, kind, floors_since_ns_);
  return floor->second;
}

void TailWatcher::store_watches() {
  for (size_t index = 0; index < keepers_.size(); ++index) {
    store_.sink().post(
        [id = plans_[index].function.id, watch = keepers_[index].watch()](RecordingWriter& writer) {
          store_tail_watch(writer.database(), id, watch);
        });
  }
}

void TailWatcher::start_tracing() {
  try {
    if (const auto obstacle = why_pt_is_unavailable()) fail("{}", *obstacle);
    if (!options_.tails.pt && options_.limits.budget) {
      progress_.note(
          "Intel PT is left off, since its cost is outside the budget; ask for it with --pt on");
      return;
    }
    PtOptions pt;
    if (backend_.target() != nullptr) pt.pid = backend_.target()->pid();
    snapshots_.emplace(backend_.collector(), pt);
    progress_.note("tracing with Intel PT, whose cost is outside any budget");
  } catch (const Error& error) {
    if (options_.tails.pt == PtMode::kOn) fail("--pt on: {}", error.what());
    progress_.note(fmt::format(
        "no Intel PT, so slow calls' paths will come from replaying them: {}", error.what()));
  }
}

}  // namespace microflow
