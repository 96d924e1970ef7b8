#include "paths/findings/excess_time.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/clock.h"

namespace microflow {

ExcessTime::ExcessTime(const FunctionSummary& summary, double threshold_ns)
    : threshold_ns_(threshold_ns) {
  weigh_calls(summary);
  std::set<RowId> with_stacks;
  for (const StackTime& time : summary.stacks.times) {
    with_stacks.insert(time.call);
    if (const auto call = calls_.find(time.call); call != calls_.end())
      call->second.batch = time.batch;
  }
  for (const Tail& tail : summary.tails) {
    const auto call = calls_.find(tail.call);
    if (call == calls_.end() || with_stacks.contains(tail.call)) continue;
    const int batch = call->second.batch = static_cast<int>(tail.call % kBatchCount);
    for (const CauseShare& share : tail.causes) {
      without_stacks_.push_back(
          {Evidence::kSlowCall, tail.call, batch, share.cause, "", "", 0, share.duration_ns});
    }
  }
  for (const StackTime& time : summary.stacks.times) add_part(time);
  for (const StackTime& time : without_stacks_) add_part(time);
}

int ExcessTime::band_of(double latency_ns) const {
  return static_cast<int>(std::log2(std::max(latency_ns, 1.0) / std::max(threshold_ns_, 1.0)));
}

void ExcessTime::weigh_calls(const FunctionSummary& summary) {
  std::map<int, double> kept;
  for (const Tail& tail : summary.tails) {
    const auto ns = static_cast<double>(tail.latency_ns());
    if (ns <= threshold_ns_) continue;
    ++kept[band_of(ns)];
    if (!tail.is_recorders_fault) calls_[tail.call] = {band_of(ns)};
  }
  std::map<int, double> all;
  for (const auto& [ns, weight] : summary.latency.weights()) {
    if (ns <= threshold_ns_) {
      typical_calls_ += weight;
      typical_ns_ += (std::max(ns, 0.0) - typical_ns_) * weight / std::max(typical_calls_, 1e-9);
      continue;
    }
    all[band_of(ns)] += weight;
    if (!kept.empty() && band_of(ns) < kept.begin()->first)
      unexamined_ns_ += (ns - typical_ns_) * weight;
  }
  for (auto& [id, call] : calls_) call.weight = std::max(all[call.band] / kept[call.band], 1.0);
}

void ExcessTime::add_part(const StackTime& time) {
  const auto call = calls_.find(time.call);
  if (time.evidence == Evidence::kSlowCall && call == calls_.end()) return;
  const auto [index, is_new] =
      indexes_.try_emplace({time.cause, time.system_call, time.party, time.frame}, kinds_.size());
  if (is_new) kinds_.push_back(index->first);
  parts_.push_back(
      {index->second, &time, time.evidence == Evidence::kSlowCall ? &call->second : nullptr});
}

bool ExcessTime::is_pooled(const Part& part) {
  return part.call != nullptr && part.time->cause == Cause::kOnCpu && part.time->party.empty();
}

uint64_t ExcessTime::stalls() const {
  uint64_t count = 0;
  for (const Part& part : parts_)
    count += part.time->evidence == Evidence::kStall ? part.time->count : 0;
  return count;
}

std::vector<KindTotals> ExcessTime::estimate(const BatchCounts& counts) const {
  struct Band {
    double cpu_ns = 0;
    double samples = 0;
  };
  std::map<int, Band> bands;
  double sampled_typical_ns = 0;
  for (const Part& part : parts_) {
    const double count = counts.at(part.time->batch);
    const double ns = count * static_cast<double>(part.time->duration_ns);
    if (part.time->evidence == Evidence::kTypical) sampled_typical_ns += ns;
    if (!is_pooled(part)) continue;
    bands[part.call->band].cpu_ns += part.call->weight * ns;
    bands[part.call->band].samples += count * static_cast<double>(part.time->count);
  }
  // How many slow calls there are, and how many in bands that have no sample.
  double calls = 0;
  double unsampled = 0;
  for (const auto& [id, call] : calls_) {
    calls += counts.at(call.batch) * call.weight;
    unsampled += bands[call.band].samples == 0 ? counts.at(call.batch) * call.weight : 0;
  }

  std::vector<KindTotals> totals(kinds_.size());
  for (const auto& [number, band] : bands) totals[0].slow_ns += band.samples == 0 ? band.cpu_ns : 0;
  if (sampled_typical_ns == 0) totals[0].excess_ns = -calls * typical_ns_;
  for (const Part& part : parts_) {
    const double count = counts.at(part.time->batch);
    const double ns = count * static_cast<double>(part.time->duration_ns);
    KindTotals& total = totals[part.kind];
    if (ns == 0) continue;
    if (part.time->evidence == Evidence::kTypical) {
      const double in_one_call_ns = typical_ns_ * ns / sampled_typical_ns;
      const double unplaced = part.time->cause == Cause::kOnCpu ? unsampled : 0;
      total.typical_ns += typical_calls_ * in_one_call_ns;
      total.excess_ns -= (calls - unplaced) * in_one_call_ns;
      totals[0].excess_ns -= unplaced * in_one_call_ns;
    } else if (!is_pooled(part)) {
      total.slow_ns += part.call != nullptr ? part.call->weight * ns : ns;
      total.stall_ns += part.call != nullptr ? 0 : ns;
    } else if (const Band& band = bands[part.call->band]; band.samples > 0) {
      total.slow_ns += band.cpu_ns * count * static_cast<double>(part.time->count) / band.samples;
    }
  }
  for (KindTotals& total : totals) total.excess_ns += total.slow_ns;
  return totals;
}

double ExcessTime::calls_with(const std::vector<size_t>& kinds) const {
  const std::set<size_t> wanted(kinds.begin(), kinds.end());
  std::set<const SlowCall*> calls;
  // By band: the calls with time on the CPU, their samples, and those of the wanted kinds.
  std::map<int, std::set<const SlowCall*>> pooled;
  std::map<int, std::array<double, 2>> samples;
  double count = 0;
  for (const Part& part : parts_) {
    const bool is_wanted = wanted.contains(part.kind);
    const auto own = static_cast<double>(part.time->count);
    if (part.time->duration_ns == 0) continue;
    if (is_pooled(part)) {
      pooled[part.call->band].insert(part.call);
      samples[part.call->band][0] += own;
      samples[part.call->band][1] += is_wanted ? own : 0;
    } else if (is_wanted && part.call != nullptr) {
      count += calls.insert(part.call).second ? part.call->weight : 0;
    } else if (is_wanted && part.time->evidence == Evidence::kStall) {
      count += own;
    }
  }
  for (const auto& [band, its_calls] : pooled) {
    const auto [all, of_wanted] = samples[band];
    const double share = all > 0 ? of_wanted / all : wanted.contains(0) ? 1 : 0;
    for (const SlowCall* call : its_calls) count += share * call->weight;
  }
  return count;
}

}  // namespace microflow
