// The part of a probe back end that the governor drives: putting the probes in, taking them out,
// and reading what they have cost.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

namespace microflow {

// A change in a recorded process that makes our probes a danger to it.
struct ProbeHazard {
  pid_t process = 0;
  // The process that traces it. With 0, the hazard is that uretprobes are no longer safe in it.
  pid_t tracer = 0;
};

// One thread at a time may use it: the governor's while that runs, and otherwise the session's.
class ProbeSwitch {
 public:
  virtual ~ProbeSwitch() = default;

  // Call this before each window. It may take a while, but costs the target nothing.
  virtual void prepare() = 0;
  virtual void attach() = 0;
  // Begins to remove the probes. Returns for how long after the start of this call threads may
  // still hit them, at a cost that is no longer counted.
  virtual int64_t detach() = 0;
  // For when the recording has failed: removes the probes, and needs no other thread for that.
  virtual void detach_now() = 0;
  // Whether calls that begin from now on are timed. Those that began earlier are timed either way.
  virtual void admit_calls(bool admits) = 0;

  // Costs are added up by period. This ends the current period, returns its cost and starts the
  // next. If a thread pays more than `cost_limit_ns` in the new period, the back end raises an
  // alarm. A limit of 0 means none.
  virtual int64_t begin_period(int64_t cost_limit_ns) = 0;
  // The most that any one thread or CPU has paid in this period.
  virtual int64_t period_cost_ns() const = 0;
  // Whether the period's limit has been passed, or it has none.
  virtual bool is_past_limit() const = 0;
  // A descriptor that is readable while alarms are waiting.
  virtual int alarm_fd() const = 0;
  // Deals with the alarms that the back end raises for itself. True if one was for the cost limit.
  virtual bool take_alarms() = 0;

  // How many timed calls have begun and not ended.
  virtual uint64_t calls_in_flight() const = 0;
  // Stops counting those of them that can no longer return, as after a longjmp().
  virtual void drop_dead_calls() = 0;
  // Counts all calls in flight as having outlasted the probes. Call it once the probes are out.
  virtual void give_up_on_calls() = 0;
  // The back end's own housekeeping, at the end of a window after which the probes stay in.
  virtual void end_window() = 0;
  // There are two sets of histograms. Makes calls go to the other, and returns the one just filled.
  virtual uint32_t switch_histograms() = 0;

  // This must wait neither for a disk nor for the target. Any thread may call it.
  virtual std::optional<ProbeHazard> find_hazard() const = 0;
};

}  // namespace microflow
