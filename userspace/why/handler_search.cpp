#include "why/handler_search.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "os/system_call.h"
#include "record/tail/frame_tree.h"
#include "record/tail/kernel_events.h"
#include "why/handler_finder.h"

namespace microflow {
namespace {

// Each further handler takes its part of the budget.
constexpr size_t kMostHandlers = 4;
constexpr uint64_t kEnoughSamples = 200;
constexpr uint64_t kLeastSamples = 10;

// Gathers samples, with each frame reduced to its function.
class SampleTally {
 public:
  void add(const ThreadTime& time) {
    if (!time.is_timer() && time.cause != Cause::kBlocked) return;
    LoopSample sample{time.stack->process,
                      time.thread,
                      {},
                      time.weight_ns,
                      !time.is_timer(),
                      time.system_call ? system_call_name(*time.system_call) : ""};
    const std::vector<const CodeSite*>& stack = time.stack->user;
    for (const CodeSite* site : stack) sample.stack.push_back(frame_at(*site));
    (is_whole(stack) ? whole_ : cut_).add(sample);
    if (!time.is_timer()) return;
    ++running_;
    running_whole_ += is_whole(stack) ? 1 : 0;
    generated_ += !stack.empty() && stack.back()->in_file.path.empty() ? 1 : 0;
  }

  uint64_t running() const { return running_; }
  double generated_share() const {
    return static_cast<double>(generated_) / std::max(static_cast<double>(running_), 1.0);
  }
  // A fiber's stack has no first frame that says so, and a very deep one is not copied whole.
  std::vector<FoundHandler> handlers() const {
    return (4 * running_whole_ >= running_ ? whole_ : cut_).handlers(kMostHandlers);
  }

 private:
  const LoopFrame* frame_at(const CodeSite& site) {
    const auto [frame, is_new] = frames_.try_emplace({site.object.get(), site.function});
    if (is_new) {
      const StackFrame named = frame_of_symbol(site);
      frame->second = {site.function == 0 ? "" : address_name(*site.object, site.function),
                       named.function, named.kind};
    }
    return &frame->second;
  }

  std::map<std::pair<const Object*, uint64_t>, LoopFrame> frames_;
  HandlerFinder whole_;
  HandlerFinder cut_;
  uint64_t running_ = 0;
  uint64_t running_whole_ = 0;
  uint64_t generated_ = 0;
};

[[noreturn]] void fail_without_handlers(const SampleTally& tally, const std::string& name,
                                        int64_t elapsed_ns) {
  if (tally.running() < kLeastSamples) {
    fail_with_hint(
        fmt::format(
            "{} is idle: in {}, the timer found it running {}, so it has no handler to time", name,
            format_duration(static_cast<double>(elapsed_ns)), count_of(tally.running(), "time")),
        "Run this while it serves requests, or name a function with -e.");
  }
  if (tally.generated_share() > 0.5) {
    fail_with_hint(fmt::format("{} of the time of {} is in code that it has generated, as a JIT "
                               "does. Such code has no symbols, and cannot be probed",
                               format_percentage(tally.generated_share()), name),
                   "Use the language's own profiler, or name a native function with -e.");
  }
  fail_with_hint(fmt::format("{} is busy, but no function of it was seen to return and be called "
                             "again; its handlers may be inlined into its loop",
                             name),
                 "Name a function, an inlined one or a region with -e.");
}

}  // namespace

std::vector<pid_t> all_processes(const TargetOptions& target) {
  std::vector<pid_t> roots = target.other_pids;
  roots.insert(roots.begin(), target.pid.value());
  std::vector<pid_t> pids;
  for (const pid_t root : roots) {
    if (std::ranges::count(pids, root) > 0) continue;
    pids.push_back(root);
    std::ranges::copy(descendants_of(root), std::back_inserter(pids));
  }
  return pids;
}

HandlerSearch search_for_handlers(const RecordOptions& options, int64_t shortest_ns,
                                  StopSignals& signals, Progress& progress) {
  const Process target(options.target.pid.value());
  const std::string name = fmt::format("{} (PID {})", target.name(), target.pid());
  BpfCollector collector(detect_uprobe_method(), 1, kPageSize,
                         {.watches_tails = true, .has_probes = false});
  KernelEvents events(collector, progress);
  events.follow_system_calls(false);
  ObjectCache objects(options.target.debug_directories);
  ThreadSampler sampler(collector, objects, options.limits.budget, options.tails.timer_share);
  // The second pass finds any child that was forked before its parent was watched.
  for (int pass = 0; pass < 2; ++pass) {
    for (const pid_t pid : all_processes(options.target)) collector.watch_forks(pid, true);
  }

  SampleTally tally;
  const int64_t began_ns = monotonic_ns();
  int64_t elapsed_ns = 0;
  while (elapsed_ns < (tally.running() < kEnoughSamples ? 2 : 1) * shortest_ns) {
    const auto event = signals.wait(40 * kMillisecond, target.exit_fd());
    if (event == StopSignals::Event::kStop) fail("interrupted before any handler had been timed");
    if (event == StopSignals::Event::kOtherFd)
      fail("{} ended before its handlers were found", name);
    if (event == StopSignals::Event::kSuspend) {
      sampler.set_running(false);
      StopSignals::suspend();
      sampler.set_running(true);
    }
    sampler.read();
    for (const ThreadTime& time : sampler.take_times()) tally.add(time);
    elapsed_ns = monotonic_ns() - began_ns;
    progress.status(fmt::format("looking for handlers: {:.1f} s, {}",
                                static_cast<double>(elapsed_ns) / kSecond,
                                count_of(tally.running(), "sample")));
  }
  sampler.set_running(false);

  const std::vector<FoundHandler> handlers = tally.handlers();
  if (handlers.empty() || tally.running() < kLeastSamples)
    fail_without_handlers(tally, name, elapsed_ns);
  HandlerSearch search{{}, handlers.front().process, tally.generated_share()};
  for (const FoundHandler& handler : handlers) search.functions.push_back(handler.frame->id);
  return search;
}

}  // namespace microflow
