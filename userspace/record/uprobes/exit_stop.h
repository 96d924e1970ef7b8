#pragma once

#include "binary/elf/object.h"
#include "os/process.h"
#include "record/uprobes/bpf_collector.h"

namespace microflow {

// Stops a command that we have started as it calls _exit(), when it has nothing left to do, so
// that its last calls can still be captured. Otherwise a short program would leave none.
class ExitStop {
 public:
  // Does nothing if none of `objects` has an _exit() that can be probed.
  ExitStop(BpfCollector& collector, const Process& command, const Objects& objects);
  ExitStop(const ExitStop&) = delete;
  ExitStop& operator=(const ExitStop&) = delete;
  // Lets the command go on to exit.
  ~ExitStop();

  bool is_reached() const { return shared(collector_.control().exit_pid) == 0; }

 private:
  BpfCollector& collector_;
  pid_t pid_;
  Links links_;
};

}  // namespace microflow
