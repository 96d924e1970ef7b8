// Intel PT capture. A child `perf record` keeps a ring of trace for each CPU, and copies the rings
// to its file when it is told to.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tail/perf_process.h"

namespace microflow {

inline constexpr const char* kPtDevice = "/sys/bus/event_source/devices/intel_pt";

// Nothing if this machine has it.
std::optional<std::string> why_pt_is_unavailable(const std::string& device = kPtDevice);

// For user mode, with the finest timing that the CPU offers.
std::string pt_event(const std::string& device = kPtDevice);

struct PtOptions {
  std::optional<pid_t> pid;  // with its later threads and children; nothing for the whole system
  uint64_t max_snapshots = 64;
  // perf stops once it has passed this, so one last snapshot can lie beyond it.
  uint64_t max_bytes = uint64_t{512} << 20;
  // In place of Intel PT. An event without a trace is recorded throughout.
  std::string event;
};

// It must be made on a thread that outlives it. One thread at a time may use it.
class PtRecorder {
 public:
  // Returns once perf is tracing, or fails with the reason.
  explicit PtRecorder(const PtOptions& options);

  // Never waits. False if none is taken: there have been enough, or perf has stopped. A request
  // that comes before perf has begun on the last one shares it.
  bool snapshot();

  // Ends the capture. The file has no name in any directory, and its path holds while this lives.
  std::string finish();

  // That perf has confirmed.
  uint64_t snapshots_taken();
  // After finish(): what the user should know about slow calls that went without a snapshot.
  std::vector<std::string> warnings() const;

 private:
  bool send(std::string_view command);
  void count_replies();

  PtOptions options_;
  UniqueFd file_;
  UniqueFd control_;
  UniqueFd lifeline_;
  std::optional<PerfProcess> perf_;
  uint64_t requested_ = 0;
  uint64_t replies_ = 0;
  uint64_t over_limit_ = 0;
  uint64_t after_end_ = 0;
};

}  // namespace microflow
