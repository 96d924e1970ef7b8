#include "tail/watch.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/error.h"
#include "collect/tail_watcher.h"
#include "recording/tail_store.h"
#include "tail/breakdown.h"
#include "tail/callers.h"
#include "tail/clock_pairing.h"
#include "tail/kernel_events.h"
#include "tail/snapshot_taker.h"
#include "tail/tail_keeper.h"

namespace microflow {
namespace {

// Slow calls a second, of all functions together. Each takes a shadow run.
constexpr double kRateWithBudget = 100;
constexpr double kRateWithoutBudget = 2000;
constexpr size_t kLongestBacklog = 512;
constexpr size_t kOffsetsKept = 4096;

class Watcher : public TailWatcher {
 public:
  Watcher(TailOptions options, const SessionParts& session)
      : options_(std::move(options)),
        session_(session),
        callers_(session.objects),
        events_(session.collector, session.progress) {
    const double rate = (session.has_budget ? kRateWithBudget : kRateWithoutBudget) /
                        static_cast<double>(session.plans.size());
    for (size_t index = 0; index < session.plans.size(); ++index) {
      keepers_.emplace_back(session.collector.function(index), options_.trigger.value(),
                            options_.max_tails, rate, floor_of(index, 0).ns);
    }
    store_watches();
    if (options_.pt != PtMode::kOff) start_tracing();
  }

  void tick() override {
    const int64_t now_ns = monotonic_ns();
    for (TailKeeper& keeper : keepers_) keeper.refill(now_ns, backlog_ > kLongestBacklog);
    // The clocks drift, so they are paired soon after each call, not when it gets here.
    const uint64_t last_sample = shared(session_.collector.control().last_sample);
    if (offsets_.empty() || offsets_.rbegin()->first != last_sample)
      offsets_[last_sample] = clocks_.measure().ns;
    if (offsets_.size() > kOffsetsKept) offsets_.erase(offsets_.begin());
  }

  void add(CapturedCall captured, int64_t run_began_ns) override {
    backlog_ = captured.backlog;
    session_.store.add_mappings(captured);
    Sample& sample = captured.sample;
    Call& call = sample.call;
    const SlowCall& slow = *sample.slow;
    TailKeeper& keeper = keepers_[sample.function];
    const ProbeFloor floor = floor_of(sample.function, call.cpu);
    const int64_t raw_ns = call.raw_latency_ns.value();
    const int64_t latency_ns = raw_ns - std::llround(floor.ns);
    if (static_cast<double>(latency_ns) <= floor.uncertainty_ns ||
        !keeper.admit(raw_ns, slow.event.threshold_ns))
      return;

    Tail tail;
    const Trigger& trigger = options_.trigger.value();
    tail.threshold_ns =
        !trigger.quantile
            ? trigger.fixed_ns
            : std::max<int64_t>(
                  static_cast<int64_t>(slow.event.threshold_ns) - std::llround(floor.ns), 0);
    const auto offset = offsets_.lower_bound(sample.id);
    tail.perf_start_ns =
        call.start_ns + (offset != offsets_.end() ? offset->second : clocks_.measure().ns);
    break_down(slow.event, {call.start_ns, static_cast<int64_t>(slow.event.end_ns), latency_ns},
               tail);
    const auto process = session_.processes.find(sample.process);
    const bool is_same_program = process && process->layout() == sample.layout;
    tail.callers =
        callers_.find(slow, is_same_program ? process.get() : nullptr, captured.space.number);
    call.latency_ns = static_cast<double>(latency_ns);
    tail.call = session_.store.write(sample, run_began_ns);
    store_tail(session_.writer.database(), tail);
    if (const auto evicted = keeper.keep(raw_ns, tail.call)) session_.writer.remove_call(*evicted);
  }

  void on_interval(const Interval& interval) override {
    for (size_t index = 0; index < keepers_.size(); ++index) {
      Histogram calls;
      double floors_ns = 0;
      for (const CpuHistogram& each : interval.histograms) {
        if (each.function != session_.plans[index].function.id) continue;
        for (const auto& [bucket, count] : each.raw.buckets()) calls.add_to_bucket(bucket, count);
        calls.set_extremes(std::min(calls.min(), each.raw.min()),
                           std::max(calls.max(), each.raw.max()));
        floors_ns += each.floor.ns * static_cast<double>(each.raw.count());
      }
      if (calls.count() == 0) continue;
      const double floor_ns = floors_ns / static_cast<double>(calls.count());
      for (const RowId call : keepers_[index].follow(std::move(calls), floor_ns))
        session_.writer.remove_call(call);
    }
    store_watches();
    // Floors from before this are no longer the best there are.
    floors_since_ns_ = monotonic_ns() - interval.duration_ns;
    floors_.clear();
  }

  void finish() override {
    if (snapshots_)
      snapshots_->finish(session_.writer, session_.output, options_.before_ns, session_.progress);
  }

  size_t kept() const override {
    size_t count = 0;
    for (const TailKeeper& keeper : keepers_) count += keeper.kept();
    return count;
  }

 private:
  ProbeFloor floor_of(size_t function, int cpu) {
    const FloorKind kind = session_.plans[function].floor_kind();
    const auto [floor, is_new] = floors_.try_emplace({cpu, kind});
    if (is_new) floor->second = session_.calibrator.floor(cpu, kind, floors_since_ns_);
    return floor->second;
  }

  void store_watches() {
    for (size_t index = 0; index < keepers_.size(); ++index)
      store_tail_watch(session_.writer.database(), session_.plans[index].function.id,
                       keepers_[index].watch());
  }

  void start_tracing() {
    try {
      if (const auto obstacle = why_pt_is_unavailable()) fail("{}", *obstacle);
      if (!options_.pt && session_.has_budget) {
        session_.progress.note(
            "Intel PT is left off, since its cost is outside the budget; ask for it with --pt on");
        return;
      }
      PtOptions pt;
      if (session_.target != nullptr) pt.pid = session_.target->pid();
      snapshots_.emplace(session_.collector, pt);
      session_.progress.note("tracing with Intel PT, whose cost is outside any budget");
    } catch (const Error& error) {
      if (options_.pt == PtMode::kOn) fail("--pt on: {}", error.what());
      session_.progress.note(fmt::format(
          "no Intel PT, so slow calls' paths will come from replaying them: {}", error.what()));
    }
  }

  TailOptions options_;
  SessionParts session_;
  CallerFinder callers_;
  KernelEvents events_;
  ClockPairing clocks_;
  std::map<uint64_t, int64_t> offsets_;  // by the last sample before each was measured
  std::deque<TailKeeper> keepers_;
  std::map<std::pair<int, FloorKind>, ProbeFloor> floors_;
  int64_t floors_since_ns_ = 0;
  size_t backlog_ = 0;
  std::optional<SnapshotTaker> snapshots_;
};

}  // namespace

PtMode parse_pt_mode(std::string_view text) {
  if (text == "auto") return PtMode::kAuto;
  if (text == "on") return PtMode::kOn;
  if (text != "off") fail("'{}' is not one of auto, on and off", text);
  return PtMode::kOff;
}

void add_tail_watch(const TailOptions& tails, RecordOptions& record) {
  if (!tails.trigger) {
    if (tails.pt == PtMode::kOn || tails.before_ns != 0)
      fail("--pt on and --before are for slow calls: say which those are with --tail");
    return;
  }
  if (record.capture == CaptureMode::kHold)
    fail("--tail cannot be used with --capture hold: a hold would make slow calls of its own");
  if (const auto obstacle = tails.pt == PtMode::kOn ? why_pt_is_unavailable() : std::nullopt)
    fail("--pt on: {}", *obstacle);
  record.watch_tails = [tails](const SessionParts& session) {
    return std::make_unique<Watcher>(tails, session);
  };
}

}  // namespace microflow
