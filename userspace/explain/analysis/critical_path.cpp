#include "explain/analysis/critical_path.h"

#include <algorithm>
#include <unordered_map>

namespace microflow {
namespace {

class ShareTally {
 public:
  explicit ShareTally(const DecodedCall& call) : call_(call) {}

  void add(const WaitEdge& edge) {
    if (edge.cycles == 0) return;
    const InstructionIndex instruction = call_.steps[edge.culprit()];
    PathShare& share = shares_[instruction * kWaitCount + static_cast<size_t>(edge.wait)];
    share = {instruction, edge.wait, share.cycles + edge.cycles, share.edges + 1,
             edge.cycles > share.longest.cycles ? edge : share.longest};
  }

  std::vector<PathShare> largest_first() const {
    std::vector<PathShare> shares;
    shares.reserve(shares_.size());
    for (const auto& [key, share] : shares_) shares.push_back(share);
    std::ranges::sort(shares, [](const PathShare& a, const PathShare& b) {
      return std::tie(b.cycles, a.instruction, a.wait) < std::tie(a.cycles, b.instruction, b.wait);
    });
    return shares;
  }

 private:
  const DecodedCall& call_;
  std::unordered_map<uint64_t, PathShare> shares_;
};

}  // namespace

void for_each_critical_edge(const Timeline& timeline,
                            const std::function<void(const WaitEdge&)>& visit) {
  if (timeline.steps.empty()) return;
  Moment moment{static_cast<StepIndex>(timeline.steps.size() - 1), Stage::kCommit};
  while (moment.step != WaitEdge::kStart) {
    const WaitEdge edge = timeline.edge_into(moment);
    visit(edge);
    moment = edge.from;
  }
}

CriticalPath critical_path(const DecodedCall& call, const Timeline& timeline) {
  CriticalPath path;
  ShareTally tally(call);
  for_each_critical_edge(timeline, [&](const WaitEdge& edge) {
    path.cycles_by_wait[static_cast<size_t>(edge.wait)] += edge.cycles;
    tally.add(edge);
  });
  path.shares = tally.largest_first();
  return path;
}

StallWalk walk_to_root(const DecodedCall& call, const Timeline& timeline, StepIndex step) {
  const TimedStep& stalled = timeline.steps.at(step);
  const Cycle began = std::min(stalled[Stage::kDispatch].cycle,
                               step > 0 ? timeline.cycle_of({step - 1, Stage::kCommit}) : 0);
  const bool flushes =
      stalled.events.prediction == Prediction::kWrong && step + 1 < timeline.steps.size();
  StallWalk walk;
  ShareTally tally(call);
  Moment moment = flushes ? Moment{step + 1, Stage::kFetch} : Moment{step, Stage::kCommit};
  while (timeline.cycle_of(moment) > began) {
    tally.add(walk.edges.emplace_back(timeline.edge_into(moment)));
    moment = walk.edges.back().from;
  }
  walk.root = tally.largest_first().at(0);
  return walk;
}

}  // namespace microflow
