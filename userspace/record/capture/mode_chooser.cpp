#include "record/capture/mode_chooser.h"

namespace microflow {

void ModeChooser::add(const Sample& sample) {
  constexpr size_t kMostEvidence = 128;
  const Verdict& verdict = sample.call.verdict;
  // A hold would not cure that.
  if (verdict.status == Status::kNotCaptured) return;
  ++calls_;
  failed_ += can_be_timed(verdict.status) ? 0 : 1;
  inexact_ += !can_be_timed(verdict.status) || verdict.wrote_long_lived ? 1 : 0;
  if (!sample.work || !sample.call.raw_latency_ns || evidence_.size() == kMostEvidence) return;
  // The probe floor is not known yet, so the most that it is likely to be counts as uncertainty.
  constexpr double kLargestFloorNs = 3000;
  evidence_.push_back({*sample.work, static_cast<double>(*sample.call.raw_latency_ns),
                       kLargestFloorNs + sample.nested_ns});
  with_other_work_ = find_other_work(evidence_).size();
}

bool ModeChooser::needs_holding() const {
  const uint64_t count = inexact_ + with_other_work_;
  return 2 * count > calls_ || (count >= 3 && 100 * count > 2 * calls_);
}

bool ModeChooser::is_live_capture_futile() const {
  return calls_ >= 50 && 100 * (failed_ + with_other_work_) >= 95 * calls_;
}

}  // namespace microflow
