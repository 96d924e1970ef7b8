// Sorts the threads' sampled time into slow calls, stalls and typical calls, and stores it by
// stack.
//
// A busy function is probed for only a few percent of the time, so a rare slow call is seldom
// timed. But a long one gives itself away to the sampler, which is always on: see Evidence::kStall.
#pragma once

#include <deque>

#include "base/clock.h"
#include "record/capture/sink.h"
#include "record/plan/options.h"
#include "record/profile/function_sites.h"
#include "record/tail/frame_tree.h"
#include "record/tail/run_finder.h"
#include "record/tail/stall_collector.h"

namespace microflow {

// A slow call that has been kept.
struct TimedCall {
  size_t function = 0;
  pid_t thread = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  Tail tail;
  std::vector<mf_span> spans;
};

// Only the session's thread may use it.
class StackAccountant {
 public:
  StackAccountant(const BpfCollector& collector, const std::vector<FunctionPlan>& plans,
                  ThreadSampler& sampler, Sink& sink, const RecordOptions& options);

  // Call it every few milliseconds.
  void tick(int64_t run_began_ns);
  void add(TimedCall call) { calls_.push_back(std::move(call)); }
  void finish(int64_t run_began_ns);

 private:
  struct KeptTime : ThreadTime {
    std::map<size_t, size_t> roots;      // see FunctionSites::find_in()
    std::map<size_t, StallMark> stalls;  // by the functions in whose stall it is
  };

  struct ThreadHistory {
    std::deque<KeptTime> times;
    size_t settled = 0;  // how many of those have been accounted for
    std::deque<mf_slow_call> slow_calls;
    RunFinder runs;
  };

  void read_sampler();
  void settle(int64_t until_ns, int64_t run_began_ns);
  void mark_stalls(std::span<KeptTime* const> times, RunFinder& finder);
  void account_for(const KeptTime& time, const KeptTime* before, const ThreadHistory& history);
  void account_for(const TimedCall& call);
  void account_for_cpu_time(const TimedCall& call, int64_t cpu_ns,
                            const std::vector<const KeptTime*>& during);
  // Nothing for time that is the recorder's doing.
  std::optional<StackTime> describe(size_t function, const ThreadTime& time, Evidence evidence);
  int64_t threshold_ns(size_t function) const;
  bool is_slow(size_t function, int64_t duration_ns) const;

  const BpfCollector& collector_;
  const std::vector<FunctionPlan>& plans_;
  ThreadSampler& sampler_;
  Sink& sink_;
  const RecordOptions& options_;
  StallCollector stalls_;
  uint64_t stalls_marked_ = 0;
  FunctionSites sites_;
  FrameTree frames_;
  std::map<pid_t, ThreadHistory> threads_;
  std::vector<TimedCall> calls_;
  std::vector<int64_t> marked_since_ns_;            // when each function got its threshold
  std::map<size_t, std::vector<StackTime>> added_;  // by function
  int64_t settled_ns_ = monotonic_ns();
};

}  // namespace microflow
