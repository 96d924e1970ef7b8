// The thread that attaches and removes the probes. A trap costs the same whatever is then done with
// it, so the only way to spend less is to take the probes out.
//
// A window ends by no longer admitting calls. The probes stay until those admitted have returned,
// or long calls would be the ones that are missed.
//
// This thread also looks for hazards, before it attaches the probes and for as long as they are in,
// because it never waits for the recording's file. If it finds one, it removes them and halts.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "base/file.h"
#include "base/worker.h"
#include "os/cpu_set.h"
#include "record/backend/probe_switch.h"
#include "record/budget/window_planner.h"

namespace microflow {

// The time between two reports to the session: a whole number of windows, each with the gap before
// it.
struct Stretch {
  Usage usage;
  uint32_t histogram_set = 0;  // the set of histograms that holds its calls
};

// Only the session's thread may call its methods. They start and stop the governor's own thread.
class Governor {
 public:
  // `take_other_cost_ns` returns what threads have lost in other ways since it was last called.
  // `on_probes` is told when the probes go in and when they have come out.
  Governor(
      Limits limits, ProbeSwitch& probes, std::function<int64_t()> take_other_cost_ns,
      std::function<void(bool)> on_probes = [](bool) {});
  Governor(const Governor&) = delete;
  Governor& operator=(const Governor&) = delete;
  ~Governor() { abandon(); }

  // Starts the governor's thread. The probes are live on return, unless earlier windows have
  // overspent the budget or there is a hazard. Returns the time at which the first stretch begins.
  int64_t start();
  // Gives calls in flight a moment to return, removes the probes and ends the thread. Returns the
  // final stretch. An earlier one may still be waiting in take_stretch().
  Stretch stop();
  // For when the recording has failed: removes the probes at once.
  void abandon();
  // Why it has halted, if it has. Call stop(), deal with the hazard, and start() it again.
  std::optional<ProbeHazard> hazard();

  // Asks for the current stretch to end with the next window.
  void request_stretch() { wants_stretch_ = true; }
  std::optional<Stretch> take_stretch();
  void set_cpus(const CpuSet& cpus);

 private:
  enum class Wake : uint8_t { kTime, kAlarm, kStop };

  void serve();
  // False if there is a hazard.
  bool open_window();
  void close_window();
  void finish_cycle();
  // Returns when calls have drained, at the deadline, or when they have cost too much.
  Wake drain(int64_t deadline_ns, bool is_last);
  void attach();
  void detach();
  Wake wait_until(int64_t deadline_ns);
  // Returns whether there is a hazard. If so, removal of the probes has already begun.
  bool look_for_hazard();
  void sweep();
  void begin_period(int64_t cost_limit_ns);

  Limits limits_;
  ProbeSwitch& probes_;
  std::function<int64_t()> take_other_cost_ns_;
  std::function<void(bool)> on_probes_;

  // The members from here to the mutex belong to the governor's thread while it runs.
  WindowPlanner planner_;
  Window window_;
  Usage cycle_;
  Usage unreported_;
  int64_t cycle_began_ns_ = 0;
  std::optional<int64_t> attached_ns_;
  std::optional<int64_t> admitted_ns_;
  int64_t swept_ns_ = 0;
  int64_t next_look_ns_ = 0;

  std::mutex mutex_;
  std::optional<ProbeHazard> hazard_;
  std::optional<Stretch> stretch_;
  std::atomic<bool> wants_stretch_ = false;
  std::atomic<pid_t> thread_id_ = 0;
  UniqueFd stop_event_;
  std::optional<Worker> worker_;
};

}  // namespace microflow
