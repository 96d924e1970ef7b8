#include "view/latency_driver.h"

#include <cmath>
#include <map>
#include <set>

#include "model/value_reader.h"

namespace microflow {
namespace {

using Kind = Value::Kind;

constexpr size_t kMostCalls = 4000;
constexpr size_t kMostCandidates = 500;
constexpr int kMaxMemberDepth = 2;
// Many members are correlated, so a later candidate replaces an earlier one only if it explains
// this much more of the variance.
constexpr double kLeadNeeded = 0.02;

struct Candidate {
  std::string name;
  std::vector<Observation> observations;
  std::map<double, std::string> labels;
};

class Candidates {
 public:
  void add(const Value& value, const std::string& path, double latency_ns, int depth) {
    if (value.length)
      observe("the length of " + path, static_cast<double>(*value.length), "", latency_ns);
    if (value.kind == Kind::kRecord && depth < kMaxMemberDepth) {
      for (const Value& part : value.parts)
        add(part, path + "." + part.name, latency_ns, depth + 1);
    } else if (value.kind == Kind::kBool) {
      observe(path, value.number, value.number != 0 ? "true" : "false", latency_ns);
    } else if (value.kind >= Kind::kInteger && value.kind <= Kind::kName &&
               std::isfinite(value.number)) {
      observe(path, value.number, value.text, latency_ns);
    }
  }

  const std::vector<Candidate>& all() const { return all_; }

 private:
  void observe(const std::string& name, double number, const std::string& label,
               double latency_ns) {
    if (all_.size() == kMostCandidates && !index_.contains(name)) return;
    const auto [known, is_new] = index_.try_emplace(name, all_.size());
    if (is_new) all_.push_back({name});
    all_[known->second].observations.push_back({number, latency_ns});
    all_[known->second].labels.try_emplace(number,
                                           label.empty() ? fmt::format("{:.0f}", number) : label);
  }

  std::vector<Candidate> all_;
  std::map<std::string, size_t> index_;
};

std::string values_of(const Dependence::Group& group, const Candidate& candidate) {
  const std::string& least = candidate.labels.at(group.least_cause);
  return group.least_cause == group.most_cause
             ? least
             : least + " to " + candidate.labels.at(group.most_cause);
}

}  // namespace

std::optional<LatencyDriver> find_latency_driver(const FunctionSummary& summary, bool of_tail) {
  // Without types, the registers that a function does not use would pass for arguments.
  if (of_tail && !summary.function.signature) return std::nullopt;
  std::set<RowId> slow_calls;
  for (const Tail& tail : summary.tails) {
    if (of_tail && !tail.is_recorders_fault) slow_calls.insert(tail.call);
  }
  Candidates candidates;
  for (size_t index = 0; index < summary.calls.size();
       index += 1 + summary.calls.size() / kMostCalls) {
    const Call& call = summary.calls[index];
    if ((call.origin != Origin::kSampled && !slow_calls.contains(call.id)) || !call.raw_latency_ns)
      continue;
    for (const Value& value : read_arguments(summary.function, call)) {
      candidates.add(value, value.name, call.latency_ns.value_or(0), 0);
    }
  }
  std::optional<LatencyDriver> best;
  for (const Candidate& candidate : candidates.all()) {
    const auto found = find_dependence(candidate.observations, candidates.all().size());
    if (!found || (best && found->share < best->dependence.share + kLeadNeeded)) continue;
    // A difference that is too small for the probes to resolve is not reported.
    if (found->highest.median_effect - found->lowest.median_effect <= summary.latency.resolution())
      continue;
    best = {candidate.name, *found, values_of(found->lowest, candidate),
            values_of(found->highest, candidate)};
  }
  return best;
}

}  // namespace microflow
