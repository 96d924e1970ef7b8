#include "record/capture/slow_call_predictor.h"

#include <algorithm>

namespace microflow {

void SlowCallPredictor::Recent::add(std::vector<Feature> features, size_t most_calls) {
  for (const Feature& feature : calls.emplace_back(std::move(features))) ++counts[feature];
  if (calls.size() <= most_calls) return;
  for (const Feature& feature : calls.front()) {
    if (--counts[feature] == 0) counts.erase(feature);
  }
  calls.pop_front();
}

void SlowCallPredictor::add(const Sample& sample, const FunctionPlan& plan, bool is_slow) {
  constexpr size_t kMostSlowCalls = 32;
  constexpr size_t kMostTypicalCalls = 128;
  constexpr uint64_t kMostBytes = 512;
  std::vector<Feature> features;
  for (const Buffer& buffer : sample.call.buffers) {
    const auto* source = std::get_if<Register>(&plan.buffers.at(buffer.slot).pointer.base);
    if (source == nullptr) continue;
    const uint64_t lead = sample.buffer_requests.at(buffer.slot).pointer - buffer.address;
    // Of the stack, only the return address.
    for (uint64_t offset = 0; offset < (*source == kRsp ? kWord : kMostBytes); offset += kWord) {
      if (const auto word = load<uint64_t>(buffer.at_entry, lead + offset))
        features.push_back({*source, static_cast<int32_t>(offset), *word});
    }
  }
  for (const Register source : kArgumentRegisters) {
    if ((plan.used_registers & ~plan.function.unseen_registers & mask_of(source)) != 0)
      features.push_back({source, std::nullopt, sample.call.registers.general.at(source)});
  }
  is_slow ? slow_.add(std::move(features), kMostSlowCalls)
          : typical_.add(std::move(features), kMostTypicalCalls);
}

Condition SlowCallPredictor::resemblance() const {
  constexpr size_t kLeastTypicalCalls = 8;
  if (typical_.calls.size() < kLeastTypicalCalls) return {};
  const Feature* best = nullptr;
  // Some calls are slow by bad luck, and have nothing in common.
  double best_score = std::max(1.5, static_cast<double>(slow_.calls.size()) / 8);
  for (const auto& [feature, count] : slow_.counts) {
    // A call that resembled the slow ones and was not slow counts against the feature.
    const auto typical = typical_.counts.find(feature);
    const double score =
        static_cast<double>(count) /
        static_cast<double>(1 + (typical != typical_.counts.end() ? 4 * typical->second : 0));
    if (score <= best_score) continue;
    best = &feature;
    best_score = score;
  }
  if (best == nullptr) return {};
  ConditionTerm term{.source = best->source, .low = best->value};
  if (best->offset) term.offsets = {*best->offset};
  return {{term}};
}

}  // namespace microflow
