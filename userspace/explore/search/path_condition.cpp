#include "explore/search/path_condition.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "explore/inputs/term_text.h"
#include "explore/solver/remainder.h"

namespace microflow {
namespace {

using ValueSets = std::map<const Term*, ValueSet>;

std::vector<const Term*> conjuncts_of(std::vector<const Term*> pending) {
  std::vector<const Term*> conjuncts;
  std::ranges::reverse(pending);
  while (!pending.empty()) {
    const Term* next = pending.back();
    pending.pop_back();
    if (next->op == Op::kAnd) {
      pending.insert(pending.end(), {next->b, next->a});
    } else if (next->op == Op::kNot && next->a->op == Op::kOr) {
      pending.insert(pending.end(),
                     {next->owner->invert(next->a->b), next->owner->invert(next->a->a)});
    } else {
      conjuncts.push_back(next);
    }
  }
  return conjuncts;
}

std::string runs_text(const ValueSet& values, uint64_t bias, const Term* subject,
                      const Seed& seed) {
  std::vector<std::string> runs;
  const auto text_of = [&](uint64_t value) { return constant_text(value ^ bias, subject, seed); };
  for (const auto& [low, high] : values.runs())
    runs.push_back(low == high ? text_of(low)
                               : text_of(low) + (high == low + 1 ? ", " : "..") + text_of(high));
  return fmt::format("{{{}}}", join(runs, ", "));
}

// Returns an empty string if `values` allows all of `range` or none of it.
std::string restriction_text(const Term* subject, ValueRange range, const ValueSet& values,
                             const Seed& seed) {
  // Adding this bias puts signed numbers in unsigned order.
  const uint64_t bias = reads_as_signed(subject, seed) ? sign_bit(subject->width) : 0;
  const ValueSet possible = ValueSet(subject->width, range.low, range.high).plus(bias);
  const ValueSet inside = values.plus(bias).intersection(possible);
  const ValueSet outside = inside.complement().intersection(possible);
  if (outside.runs().empty() || inside.runs().empty()) return "";
  const std::string name = operand_text(subject, seed);
  const auto compared = [&](const char* sign, uint64_t value) {
    return fmt::format("{} {} {}", name, sign, constant_text(value ^ bias, subject, seed));
  };
  if (const auto value = inside.only_value()) return compared("==", *value);
  if (const auto value = outside.only_value()) return compared("!=", *value);
  const ValueRange first = inside.runs().front();
  if (inside.runs().size() == 1 && first.low == possible.runs().front().low)
    return compared("<=", first.high);
  if (inside.runs().size() == 1 && first.high == possible.runs().back().high)
    return compared(">=", first.low);
  const std::string listed = runs_text(inside, bias, subject, seed);
  const std::string excluded = runs_text(outside, bias, subject, seed);
  return listed.size() <= excluded.size() ? fmt::format("{} in {}", name, listed)
                                          : fmt::format("{} not in {}", name, excluded);
}

std::optional<char> letter_for(size_t variable, const ValueSets& sets, const Seed& seed) {
  const auto found = sets.find(seed.variables[variable].term);
  const uint64_t value = found != sets.end() ? found->second.only_value().value_or(0) : 0;
  const bool is_plain = seed.variables[variable].size() == 1 && value >= ' ' && value <= '~' &&
                        value != '"' && value != '\\';
  return is_plain ? std::optional(static_cast<char>(value)) : std::nullopt;
}

// If `subject` is in a run of array elements that are all fixed characters, or that all have the
// same constraint, describes the whole run and adds its elements to `said`. Otherwise returns "".
std::string stretch_text(const Term* subject, const ValueSets& sets, const Seed& seed,
                         std::set<const Term*>& said) {
  constexpr size_t kShortestStretch = 3;
  const size_t own = subject->number;
  const auto region = std::ranges::find_if(seed.regions, [&](const InputArea& each) {
    return subject->op == Op::kVariable && each.holds_numbers && own >= each.first_variable &&
           own < each.end_variable;
  });
  if (region == seed.regions.end()) return "";
  const bool is_word = letter_for(own, sets, seed).has_value();
  const auto belongs = [&](size_t index) {
    const auto found = sets.find(seed.variables[index].term);
    return is_word ? letter_for(index, sets, seed).has_value()
                   : found != sets.end() && found->second.runs() == sets.at(subject).runs();
  };
  size_t first = own;
  size_t end = own;
  while (end < region->end_variable && belongs(end)) ++end;
  while (first > region->first_variable && belongs(first - 1)) --first;
  if (end - first < kShortestStretch) return "";
  std::string word;
  for (size_t index = first; index < end; ++index) {
    word += letter_for(index, sets, seed).value_or(' ');
    said.insert(seed.variables[index].term);
  }
  const std::string stretch =
      stretch_name(seed.variables[first].name, seed.variables[end - 1].name);
  if (is_word) return fmt::format("{} == \"{}\"", stretch, word);
  const std::string one = restriction_text(subject, subject->bounds, sets.at(subject), seed);
  return one.empty()
             ? one
             : fmt::format("each {}{}", stretch, one.substr(seed.variables[own].name.size()));
}

}  // namespace

const ConditionWriter::Reading& ConditionWriter::read(const Term* condition) {
  constexpr size_t kMostPartsKept = 200;
  const auto [known, is_new] = readings_.try_emplace(condition);
  Reading& reading = known->second;
  if (!is_new) return reading;
  const Term* plainer = as_remainder_test(condition);
  reading = {plainer != nullptr ? plainer : condition};
  reading.restriction = restriction_of(reading.condition);
  const Term* subject = reading.restriction ? reading.restriction->subject : reading.condition;
  const std::vector<const Term*> parts = subject->owner->parts_of({&subject, 1});
  if (parts.size() <= kMostPartsKept) reading.parts = parts;
  return reading;
}

// Writes one condition. A negated conjunction is written as !(...), so that a failed string
// comparison still shows the string.
std::string ConditionWriter::write_one(const Term* condition, const Seed& seed) {
  constexpr size_t kMostDenied = 4;
  if (condition->op != Op::kNot || condition->a->op != Op::kAnd)
    return condition_text(condition, seed);
  const std::vector<const Term*> denied = conjuncts_of({condition->a});
  const bool is_plain = std::ranges::all_of(
      denied, [&](const Term* each) { return read(each).restriction.has_value(); });
  const std::vector<std::string> texts =
      is_plain ? write(denied, seed) : std::vector<std::string>();
  return texts.empty() || texts.size() > kMostDenied ? condition_text(condition, seed)
                                                     : fmt::format("!({})", join(texts, " && "));
}

std::vector<std::string> ConditionWriter::write(std::vector<const Term*> conditions,
                                                const Seed& seed) {
  conditions = conjuncts_of(std::move(conditions));
  ValueSets sets;
  Ranges ranges;
  for (const Term* condition : conditions) {
    if (const auto& restriction = read(condition).restriction) {
      ValueSet& values = sets.try_emplace(restriction->subject, restriction->values).first->second;
      values = values.intersection(restriction->values);
      ranges.narrow(*restriction);
    }
  }
  const auto is_fixed = [&](const Term* part) {
    return part->op != Op::kVariable || (sets.contains(part) && sets.at(part).only_value());
  };
  std::vector<std::string> texts;
  std::set<const Term*> said;
  for (const Term* each : conditions) {
    const auto& [condition, restriction, parts] = read(each);
    const Term* subject = restriction ? restriction->subject : condition;
    if (!said.insert(subject).second) continue;
    ValueRange range = subject->bounds;
    if (subject->op != Op::kVariable && !parts.empty()) {
      range = ranges.of(parts);
      if (range.low == range.high || std::ranges::all_of(parts, is_fixed)) continue;
    }
    std::string text =
        restriction ? stretch_text(subject, sets, seed, said) : write_one(condition, seed);
    if (text.empty() && restriction)
      text = restriction_text(subject, range, sets.at(subject), seed);
    if (!text.empty()) texts.push_back(std::move(text));
  }
  return texts;
}

}  // namespace microflow
