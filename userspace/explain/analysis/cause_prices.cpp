#include "explain/analysis/cause_prices.h"

#include <algorithm>

namespace microflow {
namespace {

constexpr double kLeastGain = 0.01;
constexpr double kLeastCyclesGained = 2;

void sort_by_predicted_gain(std::vector<PricedCause>& causes) {
  std::ranges::stable_sort(causes, std::greater(),
                           [](const PricedCause& each) { return each.cause.predicted_gain; });
}

// "orders." for "orders.find and orders.erase". It is empty for a call that is not on an object.
std::string_view receiver_of(const RankedCause& cause) {
  const std::string_view first = split(cause.library_call, ' ').front();
  return first.substr(0, first.find_last_of(".>") + 1);
}

// A struct's layout stands for the misses on its members, if it accounts for most of their cost.
void prefer_layouts(std::vector<PricedCause>& causes) {
  std::map<std::string, double> layout_gains;
  for (const auto& [cause, change] : causes) {
    if (cause.kind == "layout") layout_gains[cause.struct_name] = cause.predicted_gain;
  }
  std::erase_if(causes, [&](const PricedCause& each) {
    return each.cause.kind == "cache-miss" &&
           2 * layout_gains[each.cause.struct_name] > each.cause.predicted_gain;
  });
}

// No one can act on a window that fills behind a miss, except by removing the miss.
void prefer_misses(std::vector<PricedCause>& causes, const ExplainResult& result) {
  std::erase_if(causes, [&](const PricedCause& each) {
    return each.counterfactual.has_unlimited_window &&
           result.instructions[each.cause.instruction].cache_misses > 0;
  });
}

}  // namespace

double mean_model_cycles(const std::vector<const SampledCall*>& calls,
                         const std::vector<Outcomes>& outcomes, const CoreParameters& core,
                         const Counterfactual& counterfactual) {
  double cycles = 0;
  for (size_t index = 0; index < calls.size(); ++index) {
    const SampledCall& call = *calls[index];
    if (call.weight > 0)
      cycles += call.weight * count_cycles(call.decoded, outcomes[index], core, counterfactual);
  }
  return cycles;
}

size_t CausePricer::affordable_nominees() const {
  constexpr uint64_t kPricingSteps = 40'000'000;
  uint64_t steps = 0;
  for (const SampledCall* call : calls_) steps += call->weight > 0 ? call->decoded.steps.size() : 0;
  return std::clamp<size_t>(kPricingSteps / steps, 4, 24);
}

double CausePricer::gain_of(const Counterfactual& change) const {
  return 1 - mean_model_cycles(calls_, outcomes_, core_, change) / result_.cycles.total();
}

MispredictionCost CausePricer::misprediction_cost(const std::set<uint64_t>& branches,
                                                  double gain) const {
  const double wrong_path = gain_of({.without_wrong_path = branches});
  const double with_refill = gain_of({.without_wrong_path = branches, .without_refill = branches});
  return {with_refill - wrong_path, gain - with_refill, wrong_path};
}

MispredictionCost CausePricer::cost_of_all_mispredictions() const {
  if (result_.wrong_paths.count == 0) return {};
  std::set<uint64_t> branches;
  for (const SampledCall* call : calls_) {
    for (const DecodedInstruction& each : call->decoded.instructions) branches.insert(each.site);
  }
  return misprediction_cost(branches, gain_of({.predicted = branches}));
}

// One change removes both causes in three cases. Another container changes the misses in all calls
// on it. An instruction that is gone takes neither time nor a port. And a load that hits fills no
// buffer or queue behind it, and needs no page walk.
bool CausePricer::absorb(PricedCause& larger, const PricedCause& smaller) const {
  const RankedCause& first = larger.cause;
  const RankedCause& second = smaller.cause;
  const bool is_miss = !larger.counterfactual.cache_hits.empty();
  const bool is_one_container = is_miss && !smaller.counterfactual.cache_hits.empty() &&
                                !receiver_of(first).empty() &&
                                receiver_of(first) == receiver_of(second);
  const bool is_one_instruction =
      first.line == second.line &&
      std::set{first.kind, second.kind} == std::set<std::string>{"dependency", "port"} &&
      result_.instructions[first.instruction].mnemonic() ==
          result_.instructions[second.instruction].mnemonic();
  const bool follows_miss =
      is_miss && first.line == second.line &&
      (second.kind == "window" || second.kind == "tlb-miss" || second.kind == "cache-miss");
  if (!is_one_container && !is_one_instruction && !follows_miss) return false;
  if (second.kind == "window") return true;
  Counterfactual both = larger.counterfactual;
  both.add(smaller.counterfactual);
  const double gain = gain_of(both);
  if (follows_miss) return gain < first.predicted_gain + second.predicted_gain / 2;
  larger.counterfactual = std::move(both);
  larger.cause.predicted_gain = std::max(gain, first.predicted_gain);
  if (is_one_container)
    larger.cause.what +=
        fmt::format(", and in {} at {}", second.library_call, result_.lines[second.line].place);
  if (is_one_instruction) larger.cause.remedy = "it took no time";
  if (!first.delayed) larger.cause.delayed = second.delayed;
  return true;
}

std::vector<PricedCause> CausePricer::price(std::vector<PricedCause> nominees,
                                            Progress& progress) const {
  constexpr size_t kMostCauses = 10;
  for (double done = 0; PricedCause & each : nominees) {
    progress.bar("pricing causes", done++ / static_cast<double>(nominees.size()));
    each.cause.predicted_gain = gain_of(each.counterfactual);
  }
  prefer_layouts(nominees);
  prefer_misses(nominees, result_);
  sort_by_predicted_gain(nominees);
  std::vector<PricedCause> causes;
  for (PricedCause& each : nominees) {
    const double least_gain = std::max(kLeastGain, kLeastCyclesGained / result_.cycles.total());
    if (each.cause.predicted_gain < least_gain || causes.size() == kMostCauses) break;
    if (std::ranges::any_of(causes, [&](PricedCause& larger) { return absorb(larger, each); }))
      continue;
    if (!each.counterfactual.predicted.empty())
      each.cause.misprediction =
          misprediction_cost(each.counterfactual.predicted, each.cause.predicted_gain);
    causes.push_back(std::move(each));
  }
  sort_by_predicted_gain(causes);
  return causes;
}

}  // namespace microflow
