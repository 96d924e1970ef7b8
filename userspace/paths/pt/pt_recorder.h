// Captures Intel PT. A child `perf record` keeps a ring buffer of trace for each CPU, and on
// request copies the buffers to its file. Such a copy is called a snapshot.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "os/perf_process.h"

namespace microflow {

inline constexpr const char* kPtDevice = "/sys/bus/event_source/devices/intel_pt";

// Returns nullopt if Intel PT is available.
std::optional<std::string> why_pt_is_unavailable(const std::string& device = kPtDevice);

// Returns perf's event string for tracing user mode with the finest timing that the CPU offers.
std::string pt_event(const std::string& device = kPtDevice);

struct PtOptions {
  // The process to trace, with its future threads and children. nullopt traces the whole system.
  std::optional<pid_t> pid;
  uint64_t max_snapshots = 64;
  // The limit on disk space. perf stops only after passing it, so the last snapshot can exceed it.
  uint64_t max_bytes = uint64_t{2} << 30;
  // How much perf may write apart from snapshots before it is restarted; see pt_session.h.
  uint64_t max_sideband_bytes = uint64_t{128} << 20;
  // An event to record instead of Intel PT, for tests. An ordinary event is recorded continuously
  // and not in snapshots.
  std::string event;
};

// A snapshot can copy every CPU's ring, so the more CPUs there are, the smaller each ring is.
uint64_t pt_ring_size(uint64_t max_bytes, uint64_t cpu_count);

// The rings must be locked in memory. Returns nullopt if this process may lock that much.
std::optional<std::string> why_pt_rings_cannot_be_locked(uint64_t max_bytes);

// Where traces are kept until they have been decoded.
std::string pt_directory();

// One `perf record` process. The thread that creates this object must outlive it, because perf dies
// with that thread. Only one thread may use it at a time.
class PtRecorder {
 public:
  // Returns once perf is tracing, or fails with the reason.
  PtRecorder(const PtOptions& options, uint64_t ring_size);

  // None of these functions blocks. request_snapshot() returns false if perf has stopped.
  bool request_snapshot();
  bool is_copying();
  bool is_running() { return !perf_->wait(0); }

  uint64_t size() const { return file_size(file_.get()); }
  std::string error_text() const { return perf_->error_text(); }

  // Ends the capture, and returns the file, which has no name in any directory.
  UniqueFd finish();

 private:
  bool send(std::string_view commands);
  void count_replies();

  UniqueFd file_;
  UniqueFd control_;
  UniqueFd lifeline_;
  std::optional<PerfProcess> perf_;
  int64_t replies_awaited_ = 0;
};

}  // namespace microflow
