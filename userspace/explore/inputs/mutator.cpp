#include "explore/inputs/mutator.h"

#include <algorithm>

namespace microflow {

uint64_t Mutator::new_value(const Variable& variable, uint64_t value) {
  const unsigned width = variable.term->width;
  switch (below(6)) {
    case 0: return value + below(17) - 8;
    case 1: return value ^ uint64_t { 1 } << below(width);
    case 2: return below(2) == 0 ? 2 * value + 1 : value / 2;
    case 3: return width == 8 ? ' ' + below(95) : below(100);
    case 4: return (below(2) == 0 ? 0 : sign_bit(width)) - below(2);
    default: return random_();
  }
}

// Reorders or duplicates elements, since slow inputs are often ordered or repetitive.
void Mutator::rearrange(std::span<uint64_t> elements) {
  // Favour short ranges near the front, which is where a string's text is.
  const size_t start = below(1 + below(elements.size()));
  const std::span rest = elements.subspan(start);
  const std::span part = rest.first(1 + below(1 + below(rest.size())));
  switch (below(6)) {
    case 0: std::swap(elements[below(elements.size())], part.front()); break;
    case 1: std::ranges::reverse(part); break;
    case 2: std::ranges::fill(part, elements[below(start + 1)]); break;
    case 3: std::rotate(rest.begin(), rest.begin() + std::ssize(part), rest.end()); break;
    default: std::copy_backward(rest.begin(), rest.end() - std::ssize(part), rest.end());
  }
}

void Mutator::change_once(const Seed& seed, Input& input) {
  const InputArea* region =
      seed.regions.empty() || below(4) == 0 ? nullptr : &seed.regions[below(seed.regions.size())];
  const size_t count = region != nullptr ? region->end_variable - region->first_variable : 0;
  if (count > 1 && region->holds_numbers && below(2) == 0)
    return rearrange(std::span(input).subspan(region->first_variable, count));
  // The arguments themselves come first among the variables.
  const size_t arguments = seed.regions.empty() ? 0 : seed.regions.front().first_variable;
  const size_t index = count > 0 ? region->first_variable + below(1 + below(count))
                                 : below(arguments > 0 && below(2) == 0 ? arguments : input.size());
  input[index] = new_value(seed.variables[index], input[index]);
}

Input Mutator::mutate(const Seed& seed, const Input& input) {
  if (input.empty()) return input;
  Input changed = input;
  for (uint64_t changes = uint64_t{1} << below(3); changes > 0; --changes)
    change_once(seed, changed);
  for (size_t index = 0; index < changed.size(); ++index) {
    const Term* term = seed.variables[index].term;
    changed[index] = std::min(changed[index] & ones(term->width), term->bounds.high);
  }
  for (const InputArea& region : seed.regions) {
    for (const size_t each : region.lengths) {
      if (input[each] <= region.count()) changed[each] = std::min(changed[each], region.count());
    }
  }
  return seed.assumptions.empty() || Evaluator(seed.assumptions).all_hold(changed) ? changed
                                                                                   : input;
}

}  // namespace microflow
