#include "explain/analysis/sample_correction.h"

#include <unordered_map>

#include "explain/source/source_map.h"

namespace microflow {
namespace {

// How likely a sample is to land so many instructions after the one that holds up commit. Some
// cores can stop between a pair that they have fused and some cannot, so its branch counts as no
// distance.
constexpr std::array kLandingChances = {0.02, 0.8, 0.06, 0.04, 0.02, 0.02, 0.02, 0.01, 0.01};

}  // namespace

void SampleCorrection::add(const StudiedCall& call) {
  const DecodedCall& decoded = call.decoded;
  const auto pair_of = [&](StepIndex landing, StepIndex sender) {
    return uint64_t{decoded.steps[landing]} << 32 | decoded.steps[sender];
  };
  std::unordered_map<uint64_t, double> cycles;
  const auto steps = static_cast<StepIndex>(std::min<size_t>(decoded.steps.size(), 1'000'000));
  for (StepIndex step = 0; step < steps; ++step) {
    const CycleSplit own = split_of(time_charged_to(call.timeline, step));
    // While the core is empty, the sample names the instruction that is about to arrive.
    cycles[pair_of(step, step)] += own.drained;
    if (step + 1 < steps && own.flushed > 0) cycles[pair_of(step + 1, step)] += own.flushed;
    size_t distance = 0;
    for (StepIndex landing = step; landing < steps && distance < kLandingChances.size();
         ++landing) {
      cycles[pair_of(landing, step)] +=
          kLandingChances.at(distance) * (own.stalled + own.computing);
      distance += landing == step || decoded.at(landing).cost.slots > 0 ? 1 : 0;
    }
  }
  const std::vector<Site>& sites = call.sampled.sites;
  for (const auto& [pair, count] : cycles)
    senders_[sites[pair >> 32].code][sites[static_cast<uint32_t>(pair)]] +=
        call.sampled.weight * count;
}

void SampleCorrection::apply(const AddressedSamples& production, ExplainResult& result) const {
  ProductionSamples all{.is_unprobed = production.is_unprobed};
  std::map<CodeIndex, double> landed;
  for (const auto& [address, count] : production.counts) {
    const auto code = code_index_of(address, result);
    const bool is_run = code && senders_.contains(*code);
    (is_run ? all.count : all.elsewhere) += count;
    if (is_run) landed[*code] = static_cast<double>(count);
  }
  if (all.count < ProfileMatcher::kLeastSamples) return;
  result.samples = all;
  for (const auto& [code, count] : landed) {
    result.instructions[code].landed_samples = count;
    double total = 0;
    for (const auto& [site, cycles] : senders_.at(code)) total += cycles;
    for (const auto& [site, cycles] : senders_.at(code)) {
      result.instructions[site.code].samples += count * cycles / total;
      result.lines[site.line].samples += count * cycles / total;
    }
  }
}

}  // namespace microflow
