#include "explore/solver/ranges.h"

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

Answer Ranges::search(const std::vector<const Term*>& conditions, Input& input) {
  constexpr int64_t kMostWork = 1'000'000;
  Evaluator evaluator(conditions);
  const std::vector<const Term*> variables = only_variables(evaluator.parts());
  std::vector<std::vector<ValueRange>> boxes(1);
  for (const Term* variable : variables) boxes[0].push_back(known(variable));
  Input corner = input;
  for (int64_t work = 0; !boxes.empty(); work += std::ssize(evaluator.parts())) {
    if (work > kMostWork) return Answer::kUnknown;
    std::vector<ValueRange> box = std::move(boxes.back());
    boxes.pop_back();
    for (size_t index = 0; index < box.size(); ++index) {
      ranges_[variables[index]] = box[index];
      corner[variables[index]->number] = box[index].low;
    }
    of(evaluator.parts());
    if (std::ranges::any_of(conditions, [&](const Term* each) { return known(each).high == 0; }))
      continue;
    if (evaluator.all_hold(corner)) {
      input = corner;
      return Answer::kFound;
    }
    const auto wide =
        std::ranges::find_if(box, [](ValueRange each) { return each.low < each.high; });
    if (wide == box.end()) continue;
    const ValueRange whole = *wide;
    wide->low += (whole.high - whole.low) / 2 + 1;
    boxes.push_back(box);
    *wide = {whole.low, wide->low - 1};
    boxes.push_back(std::move(box));
  }
  return Answer::kImpossible;
}

}  // namespace microflow
