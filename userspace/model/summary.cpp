#include "model/summary.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace microflow {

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

std::string StatusTally::reasons(Status status) const {
  constexpr size_t kMostListed = 4;
  const auto details = details_.find(status);
  if (details == details_.end()) return "";
  std::map<std::string, std::pair<uint64_t, std::string>> by_words;
  for (const auto& [detail, count] : details->second) {
    std::string words;
    for (const std::string_view word : split(detail, ' ')) {
      if (word.find_first_of("0123456789") == std::string_view::npos) words += word;
    }
    by_words.try_emplace(words, 0, detail).first->second.first += count;
  }
  if (by_words.size() == 1) return commonest_detail(status);
  std::vector<std::pair<uint64_t, std::string>> groups;
  groups.reserve(by_words.size());
  for (const auto& [words, group] : by_words) groups.push_back(group);
  std::ranges::sort(groups, std::greater());
  std::vector<std::string> parts;
  uint64_t others = count(status);
  for (const auto& [calls, example] :
       std::span(groups).first(std::min(groups.size(), kMostListed))) {
    parts.push_back(fmt::format("{} ({})", example, count_of(calls, "call")));
    others -= calls;
  }
  if (others > 0) parts.push_back(fmt::format("other reasons ({})", count_of(others, "call")));
  return join(parts, "; ");
}

const Call& FunctionSummary::call(RowId id) const {
  const auto found = std::ranges::find(calls, id, &Call::id);
  if (found == calls.end()) fail("{} has no call {}", function.name, id);
  return *found;
}

std::optional<Coverage> FunctionSummary::coverage(
    const std::function<bool(const Call&)>& includes) const {
  std::vector<const Call*> sampled;
  for (const Call& call : calls) {
    if (stands_for_production(call.origin)) sampled.push_back(&call);
  }
  const auto share_of = [&](const std::vector<const Call*>& some) {
    double all = 0;
    double included = 0;
    for (const Call* call : some) {
      all += call->weight;
      included += includes(*call) ? call->weight : 0;
    }
    return all > 0 ? std::optional(included / all) : std::nullopt;
  };
  if (sampled.empty()) return std::nullopt;
  Coverage result{share_of(sampled).value_or(0), {}, !sampled.front()->is_live()};
  if (result.is_tail_by_size) {
    // A call that could not be run to its end may be of any size, so it counts as the largest.
    std::ranges::stable_sort(sampled, std::greater(), [](const Call* call) {
      return call->instruction_count.value_or(UINT64_MAX);
    });
    sampled.resize(sampled.size() / 10);
  } else {
    const auto p99 = latency.quantile(0.99);
    std::erase_if(sampled, [&](const Call* call) { return !p99 || call->latency_ns <= p99; });
  }
  result.tail = share_of(sampled);
  return result;
}

std::optional<Coverage> FunctionSummary::replayable_coverage() const {
  if (run.capture < CaptureMode::kLive) return std::nullopt;
  return coverage([](const Call& call) { return can_be_timed(call.verdict.status); });
}

uint64_t FunctionSummary::in_flight() const {
  return counts.entries - std::min(counts.entries, counts.completed + counts.abandoned +
                                                       counts.unpaired + counts.untimed);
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
    return call.origin == Origin::kSampled && call.is_live() && can_be_timed(call.verdict.status) &&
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

const char* CopyGroup::probes() const {
  const ProbeMethod first = copies.front()->function.probes;
  const auto differs = [&](const FunctionSummary* copy) { return copy->function.probes != first; };
  return std::ranges::any_of(copies, differs) ? "mixed" : name_of(first);
}

std::string CopyGroup::label_of(const FunctionSummary& copy) const {
  const Function& function = copy.function;
  if (!function.region || !function.name.starts_with(name)) return "not inlined";
  return std::string(trim(function.name.substr(name.size())));
}

bool is_idle_copy(const FunctionSummary& summary, const std::vector<CopyGroup>& groups) {
  return summary.counts.entries == 0 && summary.calls.empty() &&
         std::ranges::any_of(groups, [&](const CopyGroup& group) {
           return std::ranges::count(group.copies.begin() + 1, group.copies.end(), &summary) > 0;
         });
}

std::vector<CopyGroup> copy_groups(const std::vector<FunctionSummary>& functions) {
  std::map<std::pair<RowId, std::string>, CopyGroup> by_name;
  for (const FunctionSummary& each : functions) {
    if (each.function.copy_of.empty()) continue;
    CopyGroup& group = by_name[{each.run.id, each.function.copy_of}];
    group.name = each.function.copy_of;
    group.copies.push_back(&each);
    group.latency.add(each.latency);
  }
  std::vector<CopyGroup> groups;
  for (auto& [key, group] : by_name) {
    if (group.copies.size() > 1) groups.push_back(std::move(group));
  }
  return groups;
}

}  // namespace microflow
