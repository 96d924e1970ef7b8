#include "explain/analysis/studied_call.h"

namespace microflow {

std::optional<int64_t> StudiedCall::iterations_between(StepIndex earlier, StepIndex later) const {
  const LoopPosition first = loops[earlier];
  const LoopPosition second = loops[later];
  if (first.iteration == 0 || second.iteration < first.iteration || first.start != second.start)
    return std::nullopt;
  return second.iteration - first.iteration;
}

std::string StudiedCall::resource_of(const WaitEdge& edge) const {
  if (edge.port) return decoded.port_names.at(*edge.port);
  switch (edge.wait) {
    case Wait::kFetchQueue:
    case Wait::kWindow:
    case Wait::kScheduler:
    case Wait::kRegisters:
    case Wait::kLoadQueue:
    case Wait::kStoreQueue:
    case Wait::kMissBuffer: return name_of(edge.wait);
    default: return "";
  }
}

CycleSplit split_of(const ChargedTime& time) {
  return {time.cycles(CommitState::kComputing), time.cycles(CommitState::kStalled),
          time.cycles(CommitState::kFlushed), time.cycles(CommitState::kDrained)};
}

}  // namespace microflow
