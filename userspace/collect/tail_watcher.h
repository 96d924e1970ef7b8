// How a session hands slow calls to whoever knows about them.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/progress.h"
#include "collect/call_store.h"

namespace microflow {

// They outlive the watcher.
struct SessionParts {
  const std::string& output;
  const Process* target;  // null for all processes
  const std::vector<FunctionPlan>& plans;
  const BpfCollector& collector;
  const Calibrator& calibrator;
  const ProcessTable& processes;
  ObjectCache& objects;
  RecordingWriter& writer;
  CallStore& store;
  Progress& progress;
  bool has_budget;
};

class TailWatcher {
 public:
  virtual ~TailWatcher() = default;

  // Every few milliseconds.
  virtual void tick() = 0;
  virtual void add(CapturedCall captured, int64_t run_began_ns) = 0;
  // Before it is committed.
  virtual void on_interval(const Interval& interval) = 0;
  // After the last interval.
  virtual void finish() = 0;
  virtual size_t kept() const = 0;
};

}  // namespace microflow
