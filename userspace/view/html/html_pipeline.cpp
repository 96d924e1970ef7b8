#include "view/html/html_pipeline.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/units.h"
#include "view/html/html_page.h"

namespace microflow {
namespace {

constexpr size_t kStepsBeforeFocus = 16;
constexpr size_t kStepsInView = 64;

// What a step is doing until it reaches `stage`.
struct PipelinePhase {
  std::string_view stage;
  const char* name;
  const char* hue;
};

constexpr std::array kPipelinePhases = {
    PipelinePhase{"dispatch", "in the front end", "sky"},
    PipelinePhase{"address", "waiting to start", "orange"},
    PipelinePhase{"translate", "TLB miss", "pink"},
    PipelinePhase{"load", "loading", "red"},
    PipelinePhase{"issue", "waiting to start", "orange"},
    PipelinePhase{"complete", "executing", "green"},
    PipelinePhase{"commit", "waiting to commit", "pale"},
};

struct CycleAxis {
  double first = 0;
  double last = 0;

  double percent(double cycle) const {
    return std::clamp(100 * (cycle - first) / std::max(last - first, 1.0), 0.0, 100.0);
  }
};

std::string edge_tip(const GraphStep& step, const GraphEdge& edge, const char* phase,
                     uint32_t from) {
  std::string tip =
      fmt::format("Step {}, {}: cycles {} to {}. Ended by {}", format_count(step.step), phase,
                  format_count(from), format_count(edge.cycle), edge.wait);
  if (edge.from_step && edge.from_step != step.step)
    tip += fmt::format(", from step {}", format_count(*edge.from_step));
  if (!edge.resource.empty()) tip += ", which held " + edge.resource;
  return tip + (edge.is_critical ? ". On the critical path." : ".");
}

Html step_bar(const GraphStep& step, CycleAxis axis) {
  Html parts;
  for (size_t index = 1; index < step.edges.size(); ++index) {
    const GraphEdge& edge = step.edges[index];
    const uint32_t from = step.edges[index - 1].cycle;
    const auto* phase = std::ranges::find(kPipelinePhases, edge.stage, &PipelinePhase::stage);
    if (edge.cycle <= from || edge.cycle <= axis.first || phase == kPipelinePhases.end()) continue;
    const double left = axis.percent(from);
    parts += element("span",
                     {{"class", fmt::format("hue-{}", phase->hue)},
                      {"style", fmt::format("left:{:.2f}%;width:{:.2f}%", left,
                                            axis.percent(edge.cycle) - left)},
                      {"data-tip", edge_tip(step, edge, phase->name, from)}},
                     {});
  }
  return styled("span", "bar", parts);
}

Html step_row(const ExplainResult& result, const GraphStep& step, CycleAxis axis) {
  const ExplainedInstruction& instruction = result.instructions[step.instruction];
  const bool is_critical = std::ranges::any_of(
      step.edges, [](const GraphEdge& edge) { return edge.is_critical && edge.cycles > 0; });
  return styled("tr", is_critical ? "critical" : "",
                element("td", format_count(step.step)) +
                    element("td", step.loop ? format_count(step.iteration) : "") +
                    element("td", result.place_of(step.instruction)) +
                    element("td", element("code", instruction.text)) +
                    element("td", join({step.events.begin(), step.events.end()}, " ")) +
                    element("td", step_bar(step, axis)));
}

Html pipeline_legend() {
  Html legend;
  for (const PipelinePhase& phase : kPipelinePhases) {
    if (phase.stage != "issue") legend += element("span", swatch(phase.hue) + phase.name);
  }
  return styled("div", "legend", legend);
}

// An area whose full height is the structure's capacity.
Html occupancy_strip(const CallGraph& graph, size_t structure, double capacity) {
  std::string outline = "M0 100";
  for (size_t index = 0; index < graph.occupancy.size(); ++index) {
    const double share = std::min(graph.occupancy[index].entries.at(structure) / capacity, 1.0);
    outline += fmt::format("V{:.0f}H{}", 100 - 100 * share, index + 1);
  }
  return element("svg",
                 {{"viewBox", fmt::format("0 0 {} 100", graph.occupancy.size())},
                  {"preserveAspectRatio", "none"},
                  {"role", "img"},
                  {"aria-label", Occupancy::kNames.at(structure)}},
                 element("path", {{"d", outline + "V100Z"}}, {}));
}

}  // namespace

Html occupancy_card(const CallGraph& graph) {
  Html rows;
  for (const char* heading : {"", "mean", "capacity", "from the first cycle to the last"})
    rows += element("th", heading);
  rows = element("tr", rows);
  for (size_t structure = 0; structure < Occupancy::kNames.size(); ++structure) {
    double sum = 0;
    for (const Occupancy& each : graph.occupancy) sum += each.entries.at(structure);
    std::string name = Occupancy::kNames.at(structure);
    std::ranges::replace(name, '_', ' ');
    const double capacity = graph.capacity.entries.at(structure);
    rows += element(
        "tr", element("td", name) +
                  element("td", fmt::format("{:.1f}",
                                            sum / static_cast<double>(graph.occupancy.size()))) +
                  element("td", fmt::format("{:.0f}", capacity)) +
                  element("td", occupancy_strip(graph, structure, capacity)));
  }
  return card(fmt::format("Entries in use during the {} call (modelled)", graph.role),
              styled("table", "pipeline occupancy", rows) +
                  footnote("The top of each strip is its capacity. The wrong path's entries are in "
                           "the window, on top of the right path's."));
}

Html pipeline_card(const ExplainResult& result, const CallGraph& graph) {
  const size_t focus = graph.focus - graph.steps.front().step;
  const size_t count = std::min(kStepsInView, graph.steps.size());
  const auto steps =
      std::span(graph.steps)
          .subspan(std::min(focus - std::min(focus, kStepsBeforeFocus), graph.steps.size() - count),
                   count);
  // When the reorder buffer is full, steps are fetched long before they execute. So the axis starts
  // shortly before the first of these steps begins to execute.
  uint32_t first_start = UINT32_MAX;
  for (const GraphStep& step : steps) {
    for (size_t index = 1; index < step.edges.size(); ++index) {
      const std::string_view stage = step.edges[index].stage;
      if ((stage == "load" || stage == "complete") &&
          step.edges[index].cycle > step.edges[index - 1].cycle)
        first_start = std::min(first_start, step.edges[index - 1].cycle);
    }
  }
  CycleAxis axis{static_cast<double>(steps.front().edges.front().cycle),
                 static_cast<double>(steps.back().edges.back().cycle)};
  if (first_start < axis.last)
    axis.first = std::max(axis.first, std::floor(first_start - (axis.last - first_start) / 8));

  Html rows;
  for (const char* heading : {"step", "iteration", "source", "instruction", "events"})
    rows += element("th", heading);
  rows = element("tr", rows + element("th", fmt::format("cycles {} to {}", format_count(axis.first),
                                                        format_count(axis.last))));
  for (const GraphStep& step : steps) rows += step_row(result, step, axis);
  return card(
      fmt::format("Pipeline of the {} call, {} (modelled)", graph.role, graph.call),
      pipeline_legend() + styled("div", "scroll", styled("table", "pipeline", rows)) +
          footnote(fmt::format("{} of its {}, where the largest cause costs most. Bold steps are "
                               "on the critical path.",
                               format_count(count), count_of(graph.steps_in_call, "step"))));
}

}  // namespace microflow
