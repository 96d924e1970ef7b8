#include "view/latency_driver.h"

#include <cmath>
#include <map>
#include <set>

#include "model/argument_places.h"
#include "model/value_reader.h"

namespace microflow {
namespace {

using Kind = Value::Kind;

constexpr size_t kMostCalls = 4000;
constexpr size_t kMostCandidates = 500;
constexpr int kMaxMemberDepth = 2;
constexpr size_t kMostRivals = 12;
// Shares of the variance that differ by less than this count as equal.
constexpr double kLeadNeeded = 0.02;

struct Candidate {
  std::string name;
  std::vector<Observation> observations;  // in the order of `calls`
  std::vector<RowId> calls;
  std::map<double, std::string> labels;
  std::map<RowId, double> by_call;
};

class Candidates {
 public:
  void add(const Value& value, const std::string& path, const Call& call, int depth) {
    if (value.length)
      observe("the length of " + path, static_cast<double>(*value.length), "", call);
    if (value.kind == Kind::kRecord && depth < kMaxMemberDepth) {
      for (const Value& part : value.parts) add(part, path + "." + part.name, call, depth + 1);
    } else if (value.kind == Kind::kBool) {
      observe(path, value.number, value.number != 0 ? "true" : "false", call);
    } else if (value.kind >= Kind::kInteger && value.kind <= Kind::kName &&
               std::isfinite(value.number)) {
      observe(path, value.number, value.text, call);
    }
  }

  const std::vector<Candidate>& all() const { return all_; }

 private:
  void observe(const std::string& name, double number, const std::string& label, const Call& call) {
    if (all_.size() == kMostCandidates && !index_.contains(name)) return;
    const auto [known, is_new] = index_.try_emplace(name, all_.size());
    if (is_new) all_.push_back({name});
    all_[known->second].observations.push_back({number, call.latency_ns.value_or(0)});
    all_[known->second].calls.push_back(call.id);
    all_[known->second].by_call[call.id] = number;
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

struct Finalist {
  const Candidate* candidate;
  Dependence dependence;
};

struct Rivalry {
  double share_beyond = 0;  // what the one explains that the other does not
  bool are_related = false;
};

Rivalry rivalry_of(const Candidate& one, const Candidate& other) {
  constexpr double kLeastRelation = 0.5;
  std::vector<Observation> observations;
  std::vector<Observation> pairs;
  std::vector<double> rival;
  for (size_t index = 0; index < one.calls.size(); ++index) {
    const auto value = other.by_call.find(one.calls[index]);
    if (value == other.by_call.end()) continue;
    observations.push_back(one.observations[index]);
    pairs.push_back({one.observations[index].cause, value->second});
    rival.push_back(value->second);
  }
  const auto relation = find_dependence(pairs, 1);
  return {share_beyond(observations, rival), relation && relation->share > kLeastRelation};
}

// An input that only follows the real driver adds nothing once that is allowed for.
double lead_of(const Finalist& one, const Finalist& other) {
  const double lead = rivalry_of(*one.candidate, *other.candidate).share_beyond -
                      rivalry_of(*other.candidate, *one.candidate).share_beyond;
  return std::abs(lead) >= kLeadNeeded ? lead : one.dependence.share - other.dependence.share;
}

// Without types, a register that the function does not take may still follow one that it does.
bool is_argument(const Function& function, const Value& value) {
  if (function.signature || function.region) return true;
  const auto parameter = find_parameter(function, value.name);
  return parameter && (function.sure_arguments >> parameter->pieces.front().where & 1) != 0;
}

}  // namespace

std::optional<LatencyDriver> find_latency_driver(const FunctionSummary& summary, bool of_tail) {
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
      if (is_argument(summary.function, value)) candidates.add(value, value.name, call, 0);
    }
  }
  std::vector<Finalist> finalists;
  for (const Candidate& candidate : candidates.all()) {
    const auto found = find_dependence(candidate.observations, candidates.all().size());
    // A difference that is too small for the probes to resolve is not reported.
    if (found &&
        found->highest.median_effect - found->lowest.median_effect > summary.latency.resolution())
      finalists.push_back({&candidate, *found});
  }
  if (finalists.empty()) return std::nullopt;
  std::ranges::stable_sort(finalists, std::greater(),
                           [](const Finalist& each) { return each.dependence.share; });
  finalists.resize(std::min(finalists.size(), kMostRivals));
  const Finalist* best = &finalists.front();
  for (const Finalist& each : finalists) {
    if (lead_of(each, *best) >= kLeadNeeded) best = &each;
  }
  const auto& [candidate, dependence] = *best;
  LatencyDriver driver{candidate->name, dependence, values_of(dependence.lowest, *candidate),
                       values_of(dependence.highest, *candidate)};
  for (const Finalist& each : finalists) {
    if (&each != best && lead_of(*best, each) < kLeadNeeded &&
        rivalry_of(*candidate, *each.candidate).are_related)
      driver.twins.push_back(each.candidate->name);
  }
  return driver;
}

}  // namespace microflow
