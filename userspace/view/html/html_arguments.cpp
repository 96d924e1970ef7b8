#include "view/html/html_arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "base/text.h"
#include "base/units.h"
#include "model/value_reader.h"
#include "view/html/html_page.h"
#include "view/json_document.h"
#include "view/latency_driver.h"

namespace microflow {
namespace {

constexpr size_t kMostDots = 2000;
constexpr size_t kMostInputsRead = 500;
constexpr size_t kMostInputsDrawn = 6;
constexpr int kDeepestMember = 2;
constexpr size_t kMedianGroups = 12;
constexpr size_t kLeastCallsInGroup = 15;
// Beyond this, a double no longer holds every integer.
constexpr double kLargestInput = 0x1p53;

struct InputValue {
  double number = 0;
  const Call* call = nullptr;
};

struct NumericInput {
  std::string name;  // spelled as by find_latency_driver()
  std::vector<InputValue> values;
  std::map<double, std::string> labels;  // of enumerators and booleans
};

void gather_inputs(const Value& value, const std::string& path, const Call& call, int depth,
                   std::vector<NumericInput>& inputs) {
  const auto add = [&](const std::string& name, double number) -> NumericInput* {
    auto found = std::ranges::find(inputs, name, &NumericInput::name);
    if (found == inputs.end() && inputs.size() == kMostInputsRead) return nullptr;
    if (found == inputs.end()) found = inputs.insert(found, {name});
    found->values.push_back({number, &call});
    return &*found;
  };
  if (value.length) add("the length of " + path, static_cast<double>(*value.length));
  if (value.kind == Value::Kind::kRecord && depth < kDeepestMember) {
    for (const Value& part : value.parts)
      gather_inputs(part, path + "." + part.name, call, depth + 1, inputs);
  }
  if (value.kind < Value::Kind::kInteger || value.kind > Value::Kind::kName) return;
  NumericInput* input = std::isfinite(value.number) ? add(path, value.number) : nullptr;
  if (input == nullptr) return;
  if (value.kind == Value::Kind::kName) input->labels[value.number] = printable(value.text);
  if (value.kind == Value::Kind::kBool)
    input->labels[value.number] = value.number != 0 ? "true" : "false";
}

// Returns the inputs worth plotting, each with its values sorted. `driver`, the input that best
// predicts latency, comes first, and members of structs come last.
std::vector<NumericInput> choose_inputs(const FunctionSummary& summary, const CallTimings& dots,
                                        const std::string& driver) {
  std::vector<NumericInput> inputs;
  const size_t stride = (dots.ns.size() + kMostDots - 1) / kMostDots;
  for (size_t seen = 0; const Call& call : summary.calls) {
    if (!dots.ns.contains(call.id) || seen++ % stride != 0) continue;
    for (const Value& value : read_arguments(summary.function, call))
      gather_inputs(value, value.name, call, 0, inputs);
  }
  for (NumericInput& input : inputs)
    std::ranges::stable_sort(input.values, {}, &InputValue::number);
  std::erase_if(inputs, [&](const NumericInput& input) {
    const double least = input.values.front().number;
    const double most = input.values.back().number;
    // Without a signature, a register may hold no argument at all.
    return least == most || std::max(-least, most) > kLargestInput ||
           (!summary.function.signature && input.name != driver);
  });
  std::ranges::stable_sort(inputs, {}, [&](const NumericInput& input) {
    return input.name == driver ? -1 : std::ranges::count(input.name, '.');
  });
  inputs.resize(std::min(inputs.size(), kMostInputsDrawn));
  return inputs;
}

Json group_json(std::span<const InputValue> group, const std::vector<CallTimings>& timings) {
  Json medians = Json::array();
  for (const CallTimings& each : timings) {
    Distribution latency;
    latency.set_resolution(each.resolution_ns);
    for (const InputValue& value : group) {
      if (const auto ns = each.ns.find(value.call->id); ns != each.ns.end())
        latency.add(ns->second, value.call->weight);
    }
    medians.push_back(drawn_ns(latency.quantile(0.5)));
  }
  return {{"from", group.front().number},
          {"to", group.back().number},
          {"at", group[group.size() / 2].number},
          {"calls", group.size()},
          {"medians", medians}};
}

// Divides the sorted values into groups of about equal size. Equal values stay in one group.
Json groups_json(std::span<const InputValue> rest, const std::vector<CallTimings>& timings) {
  const size_t wanted = std::max(kLeastCallsInGroup, rest.size() / kMedianGroups);
  Json groups = Json::array();
  while (!rest.empty()) {
    const double last = rest[std::min(wanted, rest.size()) - 1].number;
    size_t size = std::ranges::upper_bound(rest, last, {}, &InputValue::number) - rest.begin();
    const size_t before =
        std::ranges::lower_bound(rest, last, {}, &InputValue::number) - rest.begin();
    if (before > 0 && size - before >= wanted) size = before;
    if (rest.size() - size < kLeastCallsInGroup && size != before) size = rest.size();
    groups.push_back(group_json(rest.first(size), timings));
    rest = rest.subspan(size);
  }
  return groups;
}

Json input_json(const NumericInput& input, const std::vector<CallTimings>& timings) {
  const CallTimings& first = timings.front();
  Json dots = Json::array();
  for (const auto& [number, call] : input.values) {
    const double ns = first.ns.at(call->id);
    dots.push_back({number, ns < first.resolution_ns ? Json() : drawn_ns(ns), call->id});
  }
  // The axis is labelled with names only if every value has one.
  const bool is_named = std::ranges::all_of(
      input.values, [&](const InputValue& value) { return input.labels.contains(value.number); });
  return {{"name", printable(input.name)},
          {"labels", is_named ? Json(input.labels) : Json::array()},
          {"dots", dots},
          {"groups", groups_json(input.values, timings)}};
}

}  // namespace

CallTimings production_timings(const FunctionSummary& summary, const LineStyle& style) {
  CallTimings timings{"production", style, {}, summary.latency.resolution()};
  for (const Call& call : summary.calls) {
    if (call.origin == Origin::kSampled && call.raw_latency_ns)
      timings.ns[call.id] = call.latency_ns.value_or(0);
  }
  return timings;
}

Html argument_card(const FunctionSummary& summary, std::vector<CallTimings> timings) {
  std::erase_if(timings, [](const CallTimings& each) {
    return std::ranges::none_of(each.ns, [&](const auto& call) {
      return call.second > 0 && call.second >= each.resolution_ns;
    });
  });
  if (timings.empty()) return {};
  const CallTimings& first = timings.front();
  const auto driver = find_latency_driver(summary);
  const std::vector<NumericInput> inputs =
      choose_inputs(summary, first, driver ? driver->name : "");
  if (inputs.empty()) return {};

  Json data = {{"floor_ns", first.resolution_ns},
               {"dot_hue", timings.size() > 1 ? "grey" : "blue"}};
  for (const CallTimings& each : timings) {
    data["series"].push_back({{"name", timings.size() > 1 ? each.name : "median"},
                              {"hue", each.style.hue},
                              {"dashes", each.style.dashes}});
  }
  for (const NumericInput& input : inputs) data["arguments"].push_back(input_json(input, timings));
  std::string caption = fmt::format(
      "A dot is a captured call, as timed in {}; one that is too short to measure lies on the "
      "dotted line. Lines join the medians of neighbouring values.",
      first.name);
  if (driver) {
    caption += fmt::format(" In production, latency goes with {} ({} of the variance in rank).",
                           driver->name, format_percentage(driver->dependence.share));
  }
  if (!summary.function.signature)
    caption += " Without debug information, this is a register, which may hold no argument.";
  return chart_card("Latency against an argument", "argument", data, caption);
}

}  // namespace microflow
