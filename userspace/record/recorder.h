// Everything about a target that outlasts one recording of it.
#pragma once

#include <functional>
#include <optional>

#include "os/launch.h"
#include "record/session.h"

namespace microflow {

// Finds the functions once, and can then make any number of recordings of a running process, or one
// of a command. It may fork, so create it before starting any thread. Only the thread that created
// it may use it.
class Recorder {
 public:
  struct Result {
    Session::Ending ending{};
    uint64_t size = 0;  // of the file
  };

  // A command is started, but held until its probes are in.
  Recorder(RecordOptions options, Progress& progress);

  // Between recordings, the output, the labels, the further processes and the thresholds may
  // change.
  RecordOptions& options() { return options_; }
  const std::vector<FunctionPlan>& plans() const { return plans_; }
  const Process* process() const { return process_.get(); }  // null with -a
  LaunchedCommand* command() { return command_ ? &*command_ : nullptr; }

  // Records until the time is up, the target ends, a signal says so, or `goes_on` returns false.
  Result record(StopSignals& signals, const std::function<bool(Session&)>& goes_on = {});
  // Call it after the last recording.
  void finish();

 private:
  RecordOptions options_;
  Progress& progress_;
  UprobeMethod method_{};
  std::shared_ptr<const Process> process_;
  std::optional<LaunchedCommand> command_;
  std::optional<Tracer> tracer_;
  ObjectCache objects_;
  std::vector<FunctionPlan> plans_;
  std::optional<PatchSet> patches_;
};

}  // namespace microflow
