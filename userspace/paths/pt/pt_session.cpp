#include "paths/pt/pt_session.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "os/clock_pairing.h"

namespace microflow {

PtSession::PtSession(PtOptions options) : options_(std::move(options)) {
  // Use at most half of the free space, because the target shares the disk. If the free space is
  // unknown, space() reports the largest possible value.
  std::error_code ignored;
  const uint64_t free_bytes = std::filesystem::space(pt_directory(), ignored).available;
  options_.max_bytes = std::min(options_.max_bytes, free_bytes / 2 + 1);
  options_.max_sideband_bytes = std::min(options_.max_sideband_bytes, options_.max_bytes / 2);
  if (options_.event.empty()) {
    auto obstacle = why_pt_is_unavailable();
    if (!obstacle) obstacle = why_pt_rings_cannot_be_locked(options_.max_bytes);
    if (obstacle) fail("Intel PT is unavailable: {}", *obstacle);
  }
  ring_size_ = pt_ring_size(options_.max_bytes, ::sysconf(_SC_NPROCESSORS_ONLN));
  start_perf();
}

void PtSession::start_perf() {
  PtOptions rest = options_;
  rest.max_bytes -= kept_bytes_;
  recorder_.emplace(rest, ring_size_);
}

void PtSession::end_perf() {
  if (!blackouts_.empty()) {
    PtFile file{recorder_->finish(), std::exchange(blackouts_, {})};
    if (std::exchange(size_before_copy_, std::nullopt))
      file.blackouts.back().to_ns = monotonic_ns();
    const int64_t offset_ns = pair_clocks().ns;
    for (Blackout& each : file.blackouts) each = {each.from_ns + offset_ns, each.to_ns + offset_ns};
    kept_bytes_ += file_size(file.fd.get());
    files_.push_back(std::move(file));
  }
  recorder_.reset();
  snapshot_bytes_ = 0;
}

bool PtSession::is_copying() {
  if (!size_before_copy_) return false;
  if (recorder_->is_copying()) return true;
  blackouts_.back().to_ns = monotonic_ns();
  const uint64_t bytes = recorder_->size() - *std::exchange(size_before_copy_, std::nullopt);
  snapshot_bytes_ += bytes;
  largest_snapshot_ = std::max(largest_snapshot_, bytes);
  return false;
}

void PtSession::on_slow_call(uint64_t latency_ns) {
  const uint64_t divisor = latency_ns > slowest_ns_ ? 1 : 2;
  slowest_ns_ = std::max(slowest_ns_, latency_ns);
  if (is_copying()) return;
  if (!recorder_) {
    ++after_end_;
    return;
  }
  const uint64_t size = recorder_->size();
  if (snapshots_ >= options_.max_snapshots / divisor ||
      kept_bytes_ + size + largest_snapshot_ > options_.max_bytes / divisor) {
    ++over_limit_;
    return;
  }
  const int64_t now_ns = monotonic_ns();
  if (!recorder_->request_snapshot()) {
    ++after_end_;
    return;
  }
  ++snapshots_;
  blackouts_.push_back({now_ns, now_ns});
  size_before_copy_ = size;
}

bool PtSession::tend() {
  if (!recorder_ || is_copying()) return false;
  const bool is_running = recorder_->is_running();
  const uint64_t size = recorder_->size();
  if (is_running && size - snapshot_bytes_ <= options_.max_sideband_bytes) return false;
  if (!is_running) why_ended_ = recorder_->error_text();
  const bool is_full = kept_bytes_ + size >= options_.max_bytes;
  if (is_full && (!is_running || !blackouts_.empty()))
    why_ended_ = "its files had reached the limit of " + format_bytes(options_.max_bytes);
  // An error here only ends tracing. The files collected so far are still worth decoding.
  try {
    end_perf();
    if (why_ended_.empty()) start_perf();
  } catch (const Error& error) {
    recorder_.reset();
    why_ended_ = error.what();
  }
  return true;
}

std::vector<PtFile> PtSession::finish() {
  if (recorder_) end_perf();
  return std::move(files_);
}

std::vector<std::string> PtSession::warnings() const {
  std::vector<std::string> warnings;
  if (over_limit_ > 0) {
    warnings.push_back(fmt::format(
        "{} got no Intel PT snapshot, because of the limits of {} and {}; raise --tail to save "
        "them for slower calls",
        count_of(over_limit_, "slow call"), count_of(options_.max_snapshots, "snapshot"),
        format_bytes(options_.max_bytes)));
  }
  if (after_end_ > 0) {
    warnings.push_back(fmt::format("{} came after perf had stopped tracing{}{}",
                                   count_of(after_end_, "slow call"),
                                   why_ended_.empty() ? "" : ": ", why_ended_));
  }
  return warnings;
}

}  // namespace microflow
