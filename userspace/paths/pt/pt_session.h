// Decides which slow calls get an Intel PT snapshot, and keeps the files within their size limit.
//
// To tell threads apart, perf records every context switch on every CPU, whether or not a snapshot
// follows. On a busy host this sideband data soon outgrows the snapshots. So perf is restarted from
// time to time, and the old file is kept only if it holds a snapshot.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "paths/pt/pt_recorder.h"
#include "paths/tree/blackout.h"

namespace microflow {

struct PtFile {
  UniqueFd fd;
  std::vector<Blackout> blackouts;  // one for each snapshot, on perf's clock
};

// Only one thread may use a session at a time. perf dies with the thread that started it, and
// tend() may restart perf, so a thread that has called tend() must also call finish().
class PtSession {
 public:
  // Returns once perf is tracing, or fails with the reason.
  explicit PtSession(PtOptions options);

  // Requests a snapshot if the limits allow, and never blocks. Half of the snapshots and of the
  // bytes are reserved for calls that are the slowest so far. A call that ends while a snapshot is
  // being copied does not get another, which would show no more of it.
  void on_slow_call(uint64_t latency_ns);
  bool is_copying();
  // Restarts perf when it has written too much sideband data, and notices if it has died. Call it
  // often. Returns true if tracing was interrupted, so that earlier calls can no longer be
  // captured.
  bool tend();

  std::vector<PtFile> finish();
  // What the user should know about slow calls that went without a snapshot.
  std::vector<std::string> warnings() const;

 private:
  void start_perf();
  void end_perf();

  PtOptions options_;
  uint64_t ring_size_ = 0;
  std::vector<PtFile> files_;
  uint64_t kept_bytes_ = 0;

  // The state of the current perf process.
  std::optional<PtRecorder> recorder_;
  std::vector<Blackout> blackouts_;
  uint64_t snapshot_bytes_ = 0;
  std::optional<uint64_t> size_before_copy_;

  uint64_t snapshots_ = 0;
  uint64_t largest_snapshot_ = 0;
  uint64_t slowest_ns_ = 0;
  uint64_t over_limit_ = 0;
  uint64_t after_end_ = 0;
  std::string why_ended_;
};

}  // namespace microflow
