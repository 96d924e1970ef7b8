#include "explore/ranges.h"

#include <algorithm>

namespace microflow {

ValueRange Ranges::known(const Term* term) const {
  const auto found = term != nullptr ? ranges_.find(term) : ranges_.end();
  return found != ranges_.end() ? found->second : term != nullptr ? term->bounds : ValueRange();
}

void Ranges::narrow(const Restriction& restriction) {
  const auto& [subject, values] = restriction;
  if (subject->op != Op::kVariable) return;
  const ValueRange before = known(subject);
  const ValueSet left = values.intersection({subject->width, before.low, before.high});
  if (!left.runs().empty()) ranges_[subject] = {left.runs().front().low, left.runs().back().high};
}

ValueRange Ranges::of(std::span<const Term* const> parts) {
  for (const Term* part : parts) {
    if (part->a == nullptr || part->op >= Op::kSelect) continue;
    const ValueRange range = bounds_from(*part, known(part->a), known(part->b));
    ranges_[part] = {std::max(range.low, part->bounds.low),
                     std::min(range.high, part->bounds.high)};
  }
  return known(parts.back());
}

}  // namespace microflow
