#include "recording/summary.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "recording/tail_store.h"

namespace microflow {
namespace {

// The cost of a nested probe is an estimate, good to about this share.
constexpr double kNestedCostError = 0.1;

void add_latencies(Recording& recording, FunctionSummary& summary) {
  double floors = 0;
  double uncertainties = 0;
  double nested = 0;
  recording.for_each_histogram(summary.function.id, [&](const CpuHistogram& each) {
    const auto count = static_cast<double>(each.raw.count());
    summary.latency.add(each.raw, each.floor.ns, each.weight);
    summary.raw_latency.add(each.raw, 0, each.weight);
    floors += count * each.floor.ns;
    uncertainties += count * each.floor.uncertainty_ns;
    nested += static_cast<double>(each.nested_cost_ns);
    if (!each.floor.is_local) summary.calls_with_borrowed_floor += each.raw.count();
  });
  if (summary.latency.count() == 0) return;
  const auto count = static_cast<double>(summary.latency.count());
  summary.floor_ns = floors / count;
  summary.nested_cost_ns = nested / count;
  summary.latency.set_resolution((uncertainties + kNestedCostError * nested) / count);
}

bool is_called(const Function& function, const std::string& name) {
  const std::string_view plain = std::string_view(function.name).substr(0, function.name.find('('));
  return function.symbol == name || function.name == name || plain == name ||
         plain.ends_with("::" + name);
}

}  // namespace

void StatusTally::add(const Verdict& verdict) { ++details_[verdict.status][verdict.detail]; }

std::map<Status, uint64_t> StatusTally::counts() const {
  std::map<Status, uint64_t> counts;
  for (const auto& [status, details] : details_) {
    for (const auto& [detail, count] : details) counts[status] += count;
  }
  return counts;
}

uint64_t StatusTally::total() const {
  uint64_t total = 0;
  for (const auto& [status, count] : counts()) total += count;
  return total;
}

uint64_t StatusTally::count(Status status) const { return counts()[status]; }

std::string StatusTally::commonest_detail(Status status) const {
  const auto details = details_.find(status);
  if (details == details_.end()) return "";
  return std::ranges::max_element(details->second, {}, [](const auto& each) { return each.second; })
      ->first;
}

const Call& FunctionSummary::call(RowId id) const {
  const auto found = std::ranges::find(calls, id, &Call::id);
  if (found == calls.end()) fail("{} has no call {}", function.name, id);
  return *found;
}

uint64_t FunctionSummary::in_flight() const {
  return counts.entries -
         std::min(counts.entries, counts.completed + counts.abandoned + counts.unpaired);
}

double FunctionSummary::probed_fraction() const {
  return times.duration_ns > 0 ? std::min(1.0, times.probed_ns / times.duration_ns) : 0;
}

double FunctionSummary::watched_fraction() const {
  return times.duration_ns > 0 ? std::min(1.0, times.admitted_ns / times.duration_ns) : 0;
}

double FunctionSummary::overhead_fraction() const {
  return times.duration_ns > 0 ? std::min(1.0, times.overhead_ns / times.duration_ns) : 0;
}

uint64_t FunctionSummary::live_calls_that_wrote() const {
  return std::ranges::count_if(calls, [](const Call& call) {
    return call.origin == Origin::kSampled && can_be_timed(call.verdict.status) &&
           call.verdict.wrote_long_lived;
  });
}

Distribution FunctionSummary::pauses() const {
  Distribution pauses;
  for (const Call& call : calls) {
    if (call.pause_ns) pauses.add(static_cast<double>(*call.pause_ns));
  }
  return pauses;
}

std::map<std::string, double> FunctionSummary::counts_per_call() const {
  std::map<std::string, double> sums;
  std::map<std::string, double> weights;
  for (const Call& call : calls) {
    for (const auto& [event, count] : call.counters) {
      sums[event] += call.weight * static_cast<double>(count);
      weights[event] += call.weight;
    }
  }
  for (auto& [event, sum] : sums) sum /= weights[event];
  return sums;
}

std::vector<FunctionSummary> summarize(Recording& recording, const std::string& name) {
  std::vector<FunctionSummary> summaries;
  std::vector<std::string> others;
  for (Function& function : recording.functions()) {
    if (!name.empty() && !is_called(function, name)) {
      others.push_back(function.name);
      continue;
    }
    FunctionSummary& summary = summaries.emplace_back();
    summary.object_path = recording.object_path(function.object);
    summary.run = recording.run(function.run);
    summary.times = recording.times(function.run);
    summary.counts = recording.counts(function.id);
    summary.calls = recording.calls(function.id);
    summary.watch = load_tail_watch(recording.database(), function.id);
    summary.tails = load_tails(recording.database(), function.id);
    summary.function = std::move(function);
    add_latencies(recording, summary);
    for (const Call& call : summary.calls) {
      if (stands_for_production(call.origin)) summary.captured.add(call.verdict);
    }
  }
  if (summaries.empty() && others.empty()) fail("{} holds no functions", recording.path());
  if (summaries.empty()) {
    fail("{} has no function '{}'; it has {}", recording.path(), name, join(others, ", "));
  }
  return summaries;
}

}  // namespace microflow
