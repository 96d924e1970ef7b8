#include "record/tail/tail_keeper.h"

#include <algorithm>
#include <cmath>

#include "base/clock.h"

namespace microflow {

TailKeeper::TailKeeper(mf_function& function, Trigger trigger, size_t capacity, double rate,
                       double floor_ns, std::optional<int64_t> first_threshold_ns)
    : function_(function),
      trigger_(std::move(trigger)),
      capacity_(capacity),
      rate_(rate),
      floor_ns_(floor_ns) {
  if (trigger_.quantile) quantile_.emplace(*trigger_.quantile);
  follow({}, floor_ns);
  if (quantile_ && first_threshold_ns)
    shared(function_.tail_threshold_ns) = *first_threshold_ns + std::llround(floor_ns);
  refill(monotonic_ns(), false);
}

void TailKeeper::refill(int64_t now_ns, bool is_behind) {
  // As many as fit in the ring buffer with room to spare.
  constexpr int64_t kBurst = 128;
  if (shared(function_.tail_threshold_ns) == 0) return;
  if (now_ns - record_reset_ns_ >= kSecond) {
    record_reset_ns_ = now_ns;
    shared(function_.tail_record_ns) = 0;
  }
  const auto earned =
      static_cast<int64_t>(rate_ * static_cast<double>(now_ns - refilled_ns_) / kSecond);
  if (earned == 0) return;
  refilled_ns_ = now_ns;
  const auto tokens = shared(function_.tail_tokens);
  if (!is_behind) tokens += std::min<int64_t>(earned, kBurst - tokens);
}

std::vector<RowId> TailKeeper::follow(Histogram interval, double floor_ns) {
  floor_ns_ = floor_ns;
  if (quantile_) quantile_->add(std::move(interval));
  const uint64_t threshold_ns = quantile_ ? quantile_->threshold_ns().value_or(0)
                                          : trigger_.fixed_ns + std::llround(floor_ns);
  if (threshold_ns == 0 || shared(function_.tail_threshold_ns).exchange(threshold_ns) != 0)
    return {};
  std::vector<RowId> dropped;
  while (!kept_.empty() && kept_.begin()->first < threshold_ns)
    dropped.push_back(kept_.extract(kept_.begin()).mapped());
  triggered_unnoticed_ += kept_.size();
  shared(function_.tail_cutoff_ns) = 0;
  return dropped;
}

bool TailKeeper::admit(uint64_t latency_ns, uint64_t threshold_ns) {
  const uint64_t current_ns = shared(function_.tail_threshold_ns);
  if (threshold_ns == 0 && current_ns != 0) {
    if (latency_ns < current_ns) return false;
    ++triggered_unnoticed_;
  }
  return kept_.size() < capacity_ || latency_ns > kept_.begin()->first;
}

std::optional<RowId> TailKeeper::keep(uint64_t latency_ns, RowId call) {
  kept_.emplace(latency_ns, call);
  std::optional<RowId> evicted;
  if (kept_.size() > capacity_) evicted = kept_.extract(kept_.begin()).mapped();
  if (kept_.size() == capacity_) shared(function_.tail_cutoff_ns) = kept_.begin()->first;
  return evicted;
}

uint64_t TailKeeper::take_triggered() {
  const uint64_t all = watch().triggered;
  return all - std::exchange(triggered_taken_, all);
}

TailWatch TailKeeper::watch() const {
  TailWatch watch{trigger_.text, std::nullopt,
                  shared(function_.tail_triggered) + triggered_unnoticed_,
                  shared(function_.tail_lost)};
  if (const uint64_t raw_ns = shared(function_.tail_threshold_ns); raw_ns != 0) {
    watch.threshold_ns =
        quantile_ ? std::max<int64_t>(std::llround(static_cast<double>(raw_ns) - floor_ns_), 0)
                  : trigger_.fixed_ns;
  }
  return watch;
}

}  // namespace microflow
