#include "diff/input_mix.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "model/value_reader.h"
#include "stats/shape_tests.h"

namespace microflow {
namespace {

constexpr size_t kMostCallsInMix = 4000;
constexpr size_t kMostInputs = 64;
constexpr size_t kMostShiftsTold = 3;
constexpr size_t kLeastValuesInMix = 30;
constexpr int kDeepestMember = 2;
// The smallest Kolmogorov-Smirnov statistic, and the largest p-value, that count as a shift.
constexpr double kLeastShift = 0.1;
constexpr double kMostChanceOfShift = 0.002;

// Each input's values, in the order of time.
using InputValues = std::map<std::string, std::vector<double>>;

void add_input(const Value& value, const std::string& path, int depth, InputValues& inputs) {
  const auto add = [&](const std::string& name, double number) {
    if (std::isfinite(number) && (inputs.size() < kMostInputs || inputs.contains(name)))
      inputs[name].push_back(number);
  };
  if (value.length) add("the length of " + path, static_cast<double>(*value.length));
  if (value.kind >= Value::Kind::kInteger && value.kind <= Value::Kind::kName)
    add(path, value.number);
  if (value.kind != Value::Kind::kRecord || depth == kDeepestMember) return;
  for (const Value& part : value.parts) add_input(part, path + "." + part.name, depth + 1, inputs);
}

InputValues inputs_of(const std::vector<const FunctionSummary*>& runs) {
  InputValues inputs;
  for (const FunctionSummary* summary : runs) {
    // Without types, an address that differs between processes would pass for a number.
    if (!summary->function.signature) continue;
    const size_t step = 1 + summary->calls.size() * runs.size() / kMostCallsInMix;
    for (size_t index = 0; index < summary->calls.size(); index += step) {
      const Call& call = summary->calls[index];
      if (!stands_for_production(call.origin)) continue;
      for (const Value& value : read_arguments(summary->function, call))
        add_input(value, value.name, 0, inputs);
    }
  }
  return inputs;
}

// Replaces values with their ranks. The test needs only their order, and Latencies cannot hold
// negative values.
Latencies as_ranks(std::vector<double> values, const std::vector<double>& sorted) {
  for (double& value : values)
    value = static_cast<double>(std::ranges::lower_bound(sorted, value) - sorted.begin());
  return Latencies::of_series(std::move(values));
}

}  // namespace

std::vector<std::string> shifted_inputs(const std::vector<const FunctionSummary*>& a,
                                        const std::vector<const FunctionSummary*>& b) {
  InputValues b_inputs = inputs_of(b);
  std::multimap<double, std::string, std::greater<>> shifts;
  for (const auto& [name, in_a] : inputs_of(a)) {
    const std::vector<double>& in_b = b_inputs[name];
    if (std::min(in_a.size(), in_b.size()) < kLeastValuesInMix) continue;
    std::vector<double> sorted = in_a;
    sorted.insert(sorted.end(), in_b.begin(), in_b.end());
    std::ranges::sort(sorted);
    if (sorted.front() == sorted.back()) continue;
    const auto [shift, chance] =
        test_shapes(as_ranks(in_a, sorted), as_ranks(in_b, sorted)).value().kolmogorov_smirnov;
    if (shift < kLeastShift || chance > kMostChanceOfShift) continue;
    const auto [from, to] = std::pair(median(in_a), median(in_b));
    shifts.emplace(shift,
                   from == to ? name : fmt::format("{} (median {:.6g} to {:.6g})", name, from, to));
  }
  std::vector<std::string> told;
  for (const auto& [shift, text] : shifts) {
    if (told.size() < kMostShiftsTold) told.push_back(text);
  }
  return told;
}

}  // namespace microflow
