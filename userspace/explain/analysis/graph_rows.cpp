#include "explain/analysis/graph_rows.h"

#include <algorithm>

#include "explain/analysis/critical_path.h"

namespace microflow {
namespace {

std::vector<const char*> event_names(const StepEvents& events) {
  static constexpr ByLevel<const char*> kData = {nullptr, "data-l2", "data-l3", "data-dram"};
  static constexpr ByLevel<const char*> kCode = {nullptr, "code-l2", "code-l3", "code-dram"};
  const auto when = [](bool happened, const char* name) { return happened ? name : nullptr; };
  std::vector<const char*> names = {
      kData.at(static_cast<size_t>(events.data_level)),
      when(events.was_prefetched, "prefetched"),
      when(events.was_fetched_by_wrong_path, "fetched-by-wrong-path"),
      when(events.was_evicted_by_wrong_path, "evicted-by-wrong-path"),
      when(events.data_translation == TlbResult::kSecondTlb, "data-second-tlb"),
      when(events.data_translation == TlbResult::kPageWalk, "data-page-walk"),
      when(events.forwarding == Forwarding::kForwarded, "forwarded"),
      when(events.forwarding == Forwarding::kFailed, "failed-forwarding"),
      kCode.at(static_cast<size_t>(events.code_level)),
      when(events.code_translation == TlbResult::kSecondTlb, "code-second-tlb"),
      when(events.code_translation == TlbResult::kPageWalk, "code-page-walk"),
      when(events.prediction == Prediction::kLate, "late-branch"),
      when(events.prediction == Prediction::kWrong, "mispredict")};
  std::erase(names, nullptr);
  return names;
}

// Chooses the step to centre the graph on. Among equally long waits it prefers one near the middle
// of the call, where a loop has reached its steady state.
StepIndex focus_of(const StudiedCall& call, std::optional<CodeIndex> focus) {
  const auto middle = std::ssize(call.timeline.steps) / 2;
  std::tuple<bool, Cycle, int64_t> best{false, 0, INT64_MIN};
  StepIndex step = 0;
  for_each_critical_edge(call.timeline, [&](const WaitEdge& edge) {
    const StepIndex culprit = edge.culprit();
    const std::tuple rank{call.code_at(culprit) == focus, edge.cycles, -std::abs(culprit - middle)};
    if (rank <= best) return;
    best = rank;
    step = culprit;
  });
  return step;
}

GraphStep graph_step(const StudiedCall& call, StepIndex step) {
  const LoopPosition loop = call.loops[step];
  GraphStep node{.step = step,
                 .instruction = call.code_at(step),
                 .iteration = loop.iteration,
                 .events = event_names(call.timeline.steps[step].events),
                 .cycles = split_of(time_charged_to(call.timeline, step))};
  if (loop.iteration > 0) node.loop = call.sampled.sites[loop.start].code;
  const std::vector<Access>& accesses = call.decoded.accesses;
  const auto access = std::ranges::lower_bound(accesses, step, {}, &Access::step);
  if (access != accesses.end() && access->step == step) node.data_address = access->range.start;
  if (node.cycles.waiting() > 0) {
    if (const PathShare root = walk_to_root(call.decoded, call.timeline, step).root;
        root.cycles > 0) {
      node.root_step = root.longest.culprit();
      node.root_wait = name_of(root.wait);
    }
  }
  for (size_t stage = 0; stage < kStageNames.size(); ++stage) {
    const WaitEdge edge = call.timeline.edge_into({step, static_cast<Stage>(stage)});
    node.edges.push_back(
        {kStageNames.at(stage), call.timeline.cycle_of(edge.to),
         edge.from.step == WaitEdge::kStart ? std::nullopt : std::optional(edge.from.step),
         kStageNames.at(static_cast<size_t>(edge.from.stage)), name_of(edge.wait),
         kind_of(edge.wait), edge.cycles, call.resource_of(edge), edge.culprit()});
  }
  return node;
}

}  // namespace

CallGraph graph_of(const StudiedCall& call, std::optional<CodeIndex> focus, uint32_t most_steps) {
  CallGraph graph{.call = call.sampled.subject->call.id,
                  .steps_in_call = static_cast<uint32_t>(call.timeline.steps.size()),
                  .focus = focus_of(call, focus)};
  const uint32_t count = std::min(most_steps, graph.steps_in_call);
  const StepIndex first =
      std::min(graph.focus - std::min(graph.focus, count / 2), graph.steps_in_call - count);
  for (StepIndex step = first; step < first + count; ++step)
    graph.steps.push_back(graph_step(call, step));
  for_each_critical_edge(call.timeline, [&](const WaitEdge& edge) {
    if (edge.to.step >= first && edge.to.step < first + count)
      graph.steps[edge.to.step - first].edges[static_cast<size_t>(edge.to.stage)].is_critical =
          true;
  });
  for (const WrongPathUse& use : call.timeline.wrong_paths) {
    if (use.branch - first < count) graph.wrong_paths.push_back(use);
  }
  return graph;
}

}  // namespace microflow
