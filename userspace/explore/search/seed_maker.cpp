#include "explore/search/seed_maker.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "explore/inputs/assumption.h"

namespace microflow {
namespace {

// The variables that may be the base pointer of `address`: those that are added without scaling.
// There are none if a large constant is the base.
std::vector<size_t> possible_bases(const Term* address) {
  constexpr uint64_t kLargestOffset = 1 << 20;
  constexpr size_t kMostAddends = 16;
  std::vector<size_t> bases;
  std::vector<const Term*> addends = {address};
  for (size_t next = 0; next < std::min(addends.size(), kMostAddends); ++next) {
    const Term* term = addends[next];
    if (term->is_constant() && term->number + kLargestOffset > 2 * kLargestOffset) return {};
    if (term->op == Op::kVariable) bases.push_back(term->number);
    if (term->op == Op::kAdd || term->op == Op::kSubtract) addends.push_back(term->a);
    if (term->op == Op::kAdd) addends.push_back(term->b);
  }
  std::ranges::sort(bases);
  return bases;
}

template <typename Action>
void as_option(const char* option, const std::string& text, const Action& action) {
  constexpr size_t kMostQuoted = 60;
  try {
    action();
  } catch (const Error& error) {
    fail("{} '{}{}': {}", option, text.substr(0, kMostQuoted),
         text.size() > kMostQuoted ? "..." : "", error.what());
  }
}

}  // namespace

void parse_buffer_size(std::string_view text, ExploreOptions& options) {
  const size_t sign = text.find('=');
  const bool has_name = sign != std::string_view::npos;
  const auto count = parse_unsigned(has_name ? text.substr(sign + 1) : text);
  if (!count || *count == 0 || *count > kMostElements)
    fail("'{}' is not N or NAME=N, with N from 1 to {}", text, kMostElements);
  options.element_counts[std::string(has_name ? trim(text.substr(0, sign)) : "")] = *count;
}

SeedMaker::SeedMaker(const ExploreOptions& options, Program& program, SymbolMap& symbols)
    : options_(options), program_(program), symbols_(symbols) {
  plan_.types = program.function.signature.value_or(Signature());
  for (const std::string& name : options.globals)
    plan_.globals.push_back(symbols.global_named(name, plan_.types));
  if (!program.function.signature)
    plan_.untyped_pointers = pointers_named_in(options.assumptions, options.seed_values);
  for (const auto& [name, count] : options.element_counts) {
    plan_.element_counts[name] = count;
    if (!program.function.signature) plan_.untyped_pointers.insert(name);
  }
}

Seed SeedMaker::make(const Call& call, std::set<std::string> nulls) {
  Call whole = call;
  whole.pages = program_.pages_of(call);
  Seed seed = plan_seed(plan_, std::move(whole), std::move(nulls), program_, symbols_, terms_);
  // Check names against the first seed only. A later seed may lack an input because the pointer to
  // it is null.
  const bool is_first = made_ == 0;
  seed.number = ++made_;
  for (const auto& [name, count] : options_.element_counts) {
    if (is_first && !name.empty() && seed.region_named(name) == nullptr)
      fail("--buffer: '{}' is not a pointer that {} is given", name, program_.function.name);
  }
  for (const std::string& text : options_.assumptions) {
    as_option("--assume", text, [&] {
      if (const Term* holds = parse_assumption(text, seed, terms_, is_first))
        seed.assumptions.push_back(holds);
    });
  }
  // Set the buffers first, so that an explicit length overrides the one that a buffer implies.
  std::vector<std::string> settings =
      seed.nulls.empty() ? options_.seed_values : std::vector<std::string>();
  std::stable_partition(settings.begin(), settings.end(), [&](const std::string& text) {
    return seed.region_named(text.substr(0, text.find('='))) != nullptr;
  });
  for (const std::string& text : settings)
    as_option("--seed", text, [&] { set_seed_value(text, seed, terms_); });
  return seed;
}

bool SeedMaker::meet_assumptions(Seed& seed, Solver& solver) {
  constexpr int64_t kLimitNs = 5 * kSecond;
  if (seed.assumptions.empty() || Evaluator(seed.assumptions).all_hold(seed.input)) return true;
  std::vector<const Term*> constraints = seed.length_limits();
  constraints.insert(constraints.end(), seed.assumptions.begin(), seed.assumptions.end());
  return solver.solve({}, constraints, kLimitNs, seed.input) == Answer::kFound ||
         solver.solve({}, seed.assumptions, kLimitNs, seed.input) == Answer::kFound;
}

bool SeedMaker::learn_pointer(const Seed& seed, const Input& input, const RunTrace& trace) {
  if (program_.function.signature) return false;
  for (const Touch& touch : trace.touches) {
    if (touch.address == nullptr) continue;
    std::vector<size_t> bases = possible_bases(touch.address);
    std::erase_if(bases,
                  [&](size_t each) { return seed.variables[each].place != Place::kRegister; });
    if (bases.empty()) continue;
    const size_t base = *std::ranges::max_element(
        bases, {}, [&](size_t each) { return program_.holds(Address(input[each])); });
    if (plan_.untyped_pointers.insert(seed.variables[base].name).second) return true;
  }
  return false;
}

std::optional<Overrun> find_overrun(const Seed& seed, const Input& input, const RunTrace& trace) {
  std::optional<Overrun> first;
  for (const InputArea& region : seed.regions) {
    const bool is_too_short = std::ranges::any_of(
        region.lengths, [&](size_t each) { return input[each] > region.count(); });
    if (!is_too_short && !region.is_cut_short) continue;
    const auto touch = std::ranges::find_if(
        trace.touches, [&](const Touch& each) { return each.range.overlaps(region.beyond); });
    if (touch != trace.touches.end() && (!first || is_too_short > first->is_callers_fault))
      first = {&region, touch->decisions_before, is_too_short};
  }
  return first;
}

std::vector<std::string> pointers_tested(const Seed& seed, const RunTrace& trace) {
  std::vector<std::string> names;
  for (const InputArea& region : seed.regions) {
    const auto test = std::ranges::find(trace.null_tests, region.range.start, &NullTest::pointer);
    if (!region.can_be_null || test == trace.null_tests.end()) continue;
    if (std::ranges::none_of(std::span(trace.touches).first(test->touches_before),
                             [&](const Touch& each) { return each.range.overlaps(region.range); }))
      names.push_back(region.name);
  }
  return names;
}

void copy_values(const Seed& from, const Input& values, Seed& to) {
  std::map<std::string_view, uint64_t> by_name;
  for (size_t index = 0; index < values.size(); ++index)
    by_name[from.variables[index].name] = values[index];
  for (size_t index = 0; index < to.variables.size(); ++index) {
    const auto found = by_name.find(to.variables[index].name);
    if (found != by_name.end() && found->second <= to.variables[index].term->bounds.high)
      to.input[index] = found->second;
  }
}

}  // namespace microflow
