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
                    element("td", instruction.place()) +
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

}  // namespace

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
