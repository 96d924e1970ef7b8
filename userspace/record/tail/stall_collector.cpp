#include "record/tail/stall_collector.h"

#include <algorithm>
#include <utility>

namespace microflow {

void StallCollector::add(Place place, StallMark mark, int64_t start_ns, int64_t end_ns,
                         const StackTime& part) {
  const auto [entry, is_first] = latest_.try_emplace(place);
  Growing& growing = entry->second;
  const int64_t gap_ns = start_ns - (growing.stall.start_ns + growing.stall.duration_ns);
  const bool was_cut = growing.mark.ends_batch && mark.begins_batch && gap_ns < 2 * period_ns_;
  if (is_first || (mark.number != growing.mark.number && !was_cut)) {
    if (!is_first) report(place, growing);
    growing = {{.id = ++last_id_, .start_ns = start_ns, .thread = place.thread}};
  }
  growing.mark = mark;
  growing.has_changed = true;
  growing.stall.duration_ns = end_ns - growing.stall.start_ns;
  growing.by_cause[part.cause] += part.duration_ns;
  growing.by_stack[{part.cause, part.system_call, part.party, part.frame}] += part.duration_ns;
}

void StallCollector::report(Place place, Growing& growing) {
  if (!std::exchange(growing.has_changed, false)) return;
  const auto main = std::ranges::max_element(growing.by_stack, {}, [&](const auto& each) {
    const Cause cause = std::get<Cause>(each.first);
    return std::tuple(growing.by_cause[cause], cause, each.second);
  });
  Stall& stall = growing.stall;
  std::tie(stall.cause, stall.system_call, stall.party, stall.frame) = main->first;
  changed_.emplace_back(place.function, stall);
}

std::vector<std::pair<size_t, Stall>> StallCollector::take_changed() {
  std::erase_if(latest_, [](const auto& each) { return !each.second.has_changed; });
  for (auto& [place, growing] : latest_) report(place, growing);
  return std::exchange(changed_, {});
}

}  // namespace microflow
