// Detects changes in a recorded process that make our probes a danger to it: a debugger, or a
// signal handler that makes uretprobes unsafe.
//
// A debugger that sets a breakpoint where we have one takes ours for the program's own instruction,
// and writes it back when it leaves. The next call then dies of SIGTRAP. If the debugger's is there
// first, the kernel gives its hits to us, and removes it along with ours. The kernel does not say
// what a tracer is for, so every tracer counts as a debugger.
#pragma once

#include <mutex>
#include <optional>

#include "base/worker.h"
#include "record/backend/probe_switch.h"
#include "record/backend/ptrace_helper.h"
#include "record/uprobes/probe_set.h"

namespace microflow {

// Any thread may use it.
class ProbeHazards {
 public:
  // `our_tracer` is null unless calls are held.
  ProbeHazards(const ProcessTable& processes, const ProbeSet& probes, const Tracer* our_tracer)
      : processes_(processes), probes_(probes), our_tracer_(our_tracer) {}

  // For probes that go into every process. Searching all of those for a tracer takes too long for
  // find() to do, so from now on a thread of its own does that over and over.
  void search_everywhere();

  // Reads only /proc/PID/status, so it waits neither for a disk nor for the target's locks.
  std::optional<ProbeHazard> find() const;

 private:
  std::optional<pid_t> foreign_tracer_of(pid_t process) const;
  // Returns how long to rest before the next search.
  int64_t search_all_processes();

  const ProcessTable& processes_;
  const ProbeSet& probes_;
  const Tracer* our_tracer_;
  mutable std::mutex mutex_;
  std::optional<ProbeHazard> found_by_search_;
  std::optional<Worker> searcher_;
};

}  // namespace microflow
