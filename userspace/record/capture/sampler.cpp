#include "record/capture/sampler.h"

#include <algorithm>

#include "base/clock.h"
#include "record/backend/sample_source.h"

namespace microflow {

uint64_t Sampler::threshold(int64_t now_ns, uint64_t entries, double affordable_rate) {
  if (capacity_ == 0) return 0;
  // Forget an idle period, which would make the call rate of the burst after it look too low.
  if (!history_.empty() && history_.front().second == entries) history_.clear();
  history_.emplace_back(now_ns, entries);
  while (history_.size() > 2 && now_ns - history_[1].first > kSecond) history_.pop_front();
  const auto [then_ns, entries_then] = history_.front();
  // While there have been few calls, sample them all. BPF itself limits a sudden burst.
  if (entries == entries_then || entries <= burst()) return cutoff_;

  const double seconds = static_cast<double>(now_ns - then_ns) / kSecond;
  const double chance =
      std::min(max_rate_, affordable_rate) * seconds / static_cast<double>(entries - entries_then);
  const auto limit = static_cast<uint64_t>(std::min(chance, 1.0) * kSampleKeyRange);
  return std::min(std::max<uint64_t>(limit, 1), cutoff_);
}

bool Sampler::admit(uint32_t key) {
  if (key >= cutoff_ || capacity_ == 0) return false;
  if (kept_.size() < capacity_ || key < kept_.top().first) return true;
  cutoff_ = key;
  return false;
}

std::optional<RowId> Sampler::keep(uint32_t key, RowId call) {
  kept_.emplace(key, call);
  if (kept_.size() <= capacity_) return std::nullopt;
  const auto [largest, evicted] = kept_.top();
  kept_.pop();
  cutoff_ = largest;
  return evicted;
}

double Sampler::least_weight() const {
  return static_cast<double>(kSampleKeyRange) / static_cast<double>(std::max<uint64_t>(cutoff_, 1));
}

}  // namespace microflow
