#include "../property.h"
#include "../symbolic/encodings.h"
#include "base/clock.h"
#include "base/text.h"
#include "explore/inputs/assumption.h"
#include "explore/search/mix.h"
#include "explore/search/path_condition.h"
#include "explore/solver/solver.h"

namespace microflow {
namespace {

// A random computation, done on terms in one state and on plain numbers in another.
class Computation {
 public:
  struct Both {
    Word built;
    Word plain;
  };

  Computation(uint64_t seed, const std::vector<unsigned>& widths) : random_(seed) {
    for (const unsigned width : widths) {
      first.push_back(awkward_number(random_) & ones(width));
      second.push_back(awkward_number(random_) & ones(width));
      variables.push_back(terms.variable(variables.size(), width, ~0ULL));
      values.push_back({Word(first.back(), width, variables.back()), Word(second.back(), width)});
    }
  }

  Both step() {
    const Both a = values[values.size() - 1 - random_() % std::min<size_t>(values.size(), 3)];
    const unsigned width = a.built.width;
    const Both b = of_width(width);
    const Both truth = of_width(1);
    const uint64_t choice = random_();
    const auto apply = [&](Word x, Word y, Word condition) {
      const auto op = static_cast<Op>(static_cast<unsigned>(Op::kAdd) + choice / 8 % 19);
      const unsigned other_width = 8 << choice / 8 % 4;
      switch (choice % 8) {
        case 0:
          return choice / 64 % 2 == 0 ? zero_extended(x, other_width)
                                      : sign_extended(x, other_width);
        case 1:
          return width > 8 && choice / 8 % 2 == 0 ? bits_of(x, width / 2, width / 2)
                 : width % 8 == 0 && width < 64   ? joined(x, y)
                                                  : ~x;
        case 2: return choose(condition, x, y);
        default:
          return width == 1 ? x ^ y : combine(op, x, op == Op::kRotateLeft ? y & (width - 1U) : y);
      }
    };
    return values.emplace_back(
        Both{apply(a.built, b.built, truth.built), apply(a.plain, b.plain, truth.plain)});
  }

  // Returns a random condition that depends on the variables.
  const Term* condition() {
    for (;;) {
      if (const Word word = step().built; word.term != nullptr)
        return (word.width == 1 ? word : below(word, word.like(random_()))).in(terms);
      values.push_back(values[random_() % variables.size()]);
    }
  }

  Terms terms;
  std::vector<const Term*> variables;
  Input first;
  Input second;
  std::vector<Both> values;

 private:
  Both of_width(unsigned width) {
    const Both& other = values[random_() % values.size()];
    const Word constant(awkward_number(random_), width);
    return random_() % 2 == 0
               ? Both{constant, constant}
               : Both{zero_extended(other.built, width), zero_extended(other.plain, width)};
  }

  std::mt19937_64 random_;
};

uint64_t value_for(const Term* term, const Input& input) {
  Evaluator evaluator({&term, 1});
  evaluator.evaluate(input);
  return evaluator.value_of(term);
}

PROPERTY(Terms, SimplifiedKeepTheirValueAndBounds, ()) {
  Computation computation(pick<uint64_t>(0, ~0ULL), {8, 32, 64});
  for (int step = 0; step < 60; ++step) {
    const auto [built, plain] = computation.step();
    const Term* term = built.in(computation.terms);
    RC_ASSERT(value_for(term, computation.first) == built.bits);
    RC_ASSERT(value_for(term, computation.second) == plain.bits);
    RC_ASSERT(term->bounds.low <= plain.bits && plain.bits <= term->bounds.high);
  }
}

PROPERTY(Terms, MeanTheSameToZ3, ()) {
  static Z3Queries z3;
  Computation computation(pick<uint64_t>(0, ~0ULL), {8, 32, 64});
  Terms& terms = computation.terms;
  std::vector<const Term*> conditions;
  conditions.reserve(computation.variables.size());
  for (const Term* variable : computation.variables)
    conditions.push_back(terms.binary(Op::kEqual, variable, computation.second[variable->number]));
  for (int step = 0; step < 20; ++step) {
    const auto [built, plain] = computation.step();
    conditions.push_back(terms.binary(Op::kEqual, built.in(terms), plain.bits));
  }
  Input found = computation.first;
  RC_ASSERT(z3.solve(conditions, 600 * kSecond, found) == Answer::kFound);
  RC_ASSERT(found == computation.second);
}

// Each variable is limited to four bits, so that brute force can check the solver.
PROPERTY(Solver, FindsAnInputExactlyWhenThereIsOne, ()) {
  Computation computation(pick<uint64_t>(0, ~0ULL), {8, 8});
  Terms& terms = computation.terms;
  Input input = {computation.first[0] % 16, computation.first[1] % 16};
  std::vector<const Term*> given;
  given.reserve(computation.variables.size());
  for (const Term* variable : computation.variables)
    given.push_back(terms.within(variable, {0, 15}));
  Solver solver;
  for (int step = 0; step < 3; ++step) {
    const Term* condition = computation.condition();
    const Term* holds = value_for(condition, input) != 0 ? condition : terms.invert(condition);
    std::vector<const Term*> all = given;
    all.push_back(terms.invert(holds));
    Evaluator evaluator(all);
    bool is_possible = false;
    for (uint64_t both = 0; both < 256 && !is_possible; ++both)
      is_possible = evaluator.all_hold({both / 16, both % 16});
    Input found = input;
    RC_ASSERT(solver.solve(given, {all.back()}, 600 * kSecond, found) ==
              (is_possible ? Answer::kFound : Answer::kImpossible));
    RC_ASSERT(!is_possible || evaluator.all_hold(found));
    given.push_back(holds);
  }
}

PROPERTY(Solver, IntervalSearchAgreesWithTryingAll, ()) {
  Computation computation(pick<uint64_t>(0, ~0ULL), {8, 8});
  const std::vector<const Term*> conditions = {computation.condition(), computation.condition()};
  Evaluator evaluator(conditions);
  bool is_possible = false;
  for (uint64_t both = 0; both < 256 && !is_possible; ++both)
    is_possible = evaluator.all_hold({120 + both / 16, both % 16});
  Ranges ranges;
  ranges.narrow({computation.variables[0], {8, 120, 135}});
  ranges.narrow({computation.variables[1], {8, 0, 15}});
  Input found = computation.first;
  RC_ASSERT(ranges.search(conditions, found) ==
            (is_possible ? Answer::kFound : Answer::kImpossible));
  RC_ASSERT(evaluator.all_hold(found) || !is_possible);
}

struct NamedInputs {
  NamedInputs() {
    add("n", 32, true);
    add("size", 64, false);
    for (int index = 0; index < 4; ++index) add(fmt::format("s[{}]", index), 8, true);
    seed.regions.push_back({.name = "s",
                            .holds_numbers = true,
                            .first_variable = 2,
                            .end_variable = 6,
                            .is_text = true});
  }
  void add(const std::string& name, unsigned width, bool is_signed) {
    seed.variables.push_back({name, terms.variable(seed.input.size(), width, ~0ULL),
                              TypeKind::kSigned, is_signed, width == 8});
    seed.input.push_back(0);
  }
  const Term* parse(std::string_view text) { return parse_assumption(text, seed, terms, true); }
  std::string said(const Term* condition) {
    return join(ConditionWriter().write({condition}, seed), " && ");
  }

  Terms terms;
  Seed seed;
};

PROPERTY(Assumptions, FollowCsPrecedenceAndSigns, ()) {
  NamedInputs inputs;
  const int64_t n = pick(-50, 50);
  const auto size = pick<uint64_t>(0, 50);
  const Input input = {n & ones(32), size, 'a', 0, 0, 0};
  const auto holds = [&](const char* text) { return value_for(inputs.parse(text), input) != 0; };
  RC_ASSERT(holds("n + 2 * 3 < -10 || n % 7 == 3 && size >= 0x10") ==
            (n + 6 < -10 || (n % 7 == 3 && size >= 16)));
  RC_ASSERT(holds("size - 10 > 20") == (size - 10 > 20));
  RC_ASSERT(holds("!(n >> 1 <= n - 4 - 1) && s[0] == 'a'") == (n >> 1 > n - 5));
}

PROPERTY(Assumptions, AreParsedOrRefused, ()) {
  NamedInputs inputs;
  const auto text =
      *rc::gen::container<std::string>(rc::gen::elementOf(std::string("ns[0]()!~-+<>=&|'x9 \xff")));
  const Term* condition = nullptr;
  if (error_from([&] { condition = inputs.parse(text); }).empty()) RC_ASSERT(condition->width == 1);
}

TEST(PathCondition, SaysEachThingOnce) {
  NamedInputs inputs;
  const auto said = [&](const char* text) { return inputs.said(inputs.parse(text)); };
  EXPECT_EQ(said("n > -5 && n > 2 && n <= 9"), "n in {3..9}");
  EXPECT_EQ(said("size > 0 && size > 1 && size <= 2 && size * 3 != 7"), "size == 2");
  EXPECT_EQ(said("s[1] == 'E' && s[0] == 'G' && s[2] == 'T' && s[3] != 0"),
            "s[0..2] == \"GET\" && s[3] != 0");
  EXPECT_EQ(said("!(s[0] == 'G' && s[1] == 'E' && s[2] == 'T')"), "!(s[0..2] == \"GET\")");
  EXPECT_EQ(said("s[1] > 0 && s[2] > 0 && s[3] > 0"), "each s[1..3] >= 1");
  EXPECT_EQ(said("s[0] != '*' && s[0] != '?'"), "s[0] not in {'*', '?'}");
  EXPECT_EQ(said("(size * 0xaaaaaaaaaaaaaaab) <= 0x5555555555555555"), "size % 3 == 0");
}

PROPERTY(PathCondition, RestrictionsAllowExactlyWhatTheirConditionsDo, ()) {
  Computation computation(pick<uint64_t>(0, ~0ULL), {pick(0, 2) == 0 ? 8U : 32U});
  for (int step = 0; step < 8; ++step) {
    const Term* condition = computation.condition();
    const auto restriction = restriction_of(condition);
    if (!restriction) continue;
    for (const Input& input : {computation.first, computation.second}) {
      const uint64_t value = value_for(restriction->subject, input);
      const ValueSet shared =
          restriction->values.intersection({restriction->subject->width, value, value});
      RC_ASSERT(shared.runs().size() == value_for(condition, input));
    }
  }
}

PROPERTY(Mix, GivesEachPathItsShareInEitherOrder, ()) {
  const int percent = pick(1, 100);
  Mix mix{.order = pick(0, 2) == 0 ? Order::kRandom : Order::kPredictable, .calls = 200};
  parse_shares(fmt::format("2={}%,1,4", percent), mix);
  const std::vector<uint64_t> calls = lay_out(mix, 4);
  RC_ASSERT(std::ranges::count(calls, 2) == 2 * percent);
  RC_ASSERT(std::ranges::count(calls, 1) == 100 - percent &&
            std::ranges::count(calls, 4) == 100 - percent);
}

}  // namespace
}  // namespace microflow
