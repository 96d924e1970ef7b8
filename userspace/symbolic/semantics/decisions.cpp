#include "symbolic/semantics/decisions.h"

#include <algorithm>

namespace microflow {

void Decisions::enter_block(Address block) {
  history_ = mixed(history_, block.value());
  path_ = mixed(path_, block.value());
  sort_key_ = mixed(sort_key_, block.page_offset());
}

bool Decisions::test(Word condition, DecisionKind kind, Address other_way) {
  if (condition.term != nullptr)
    add((condition.bits != 0 ? condition : ~condition).term, kind, condition.bits, other_way);
  return condition.bits != 0;
}

uint64_t Decisions::pin(Word word, DecisionKind kind) {
  if (word.term != nullptr) add(equal(word, word.like(word.bits)).term, kind, word.bits);
  return word.bits;
}

void Decisions::add(const Term* holds, DecisionKind kind, uint64_t outcome, Address other_way) {
  if (tells_paths_apart(kind)) {
    path_ = mixed(path_, outcome);
    sort_key_ = mixed(sort_key_, outcome % kPageSize);
  }
  if (holds == nullptr || held_.contains(holds)) return;
  is_cut_ = list_.size() == kMost;
  if (is_cut_) return;
  held_.insert(holds);
  list_.push_back({holds, history_, outcome, site_, other_way, visits_[site_.value()]++, kind});
  history_ = mixed(history_, ~outcome);
  learn(holds);
}

void Decisions::learn(const Term* holds) {
  const bool is_true = holds->op != Op::kNot;
  const Term* test = is_true ? holds : holds->a;
  if (!is_comparison(test->op) || test->a->is_constant() == test->b->is_constant()) return;
  const bool is_on_left = test->b->is_constant();
  const Term* term = is_on_left ? test->a : test->b;
  const uint64_t limit = (is_on_left ? test->b : test->a)->number;
  const uint64_t sign = sign_bit(term->width);
  ValueRange bounds = bounds_of(term);
  if (test->op == Op::kEqual) {
    if (is_true) bounds = {limit, limit};
  } else if (is_on_left == is_true) {
    // Bounds are unsigned. A signed upper limit still allows the negative numbers, so it helps only
    // if those are already ruled out.
    if (test->op == Op::kLess && (bounds.high >= sign || limit >= sign)) return;
    bounds.high = std::min(bounds.high, is_true ? limit - 1 : limit);
  } else {
    const uint64_t least = (is_true ? limit + 1 : limit) & ones(term->width);
    if (test->op == Op::kLess && least >= sign) return;
    if (test->op == Op::kLess) bounds.high = std::min(bounds.high, sign - 1);
    bounds.low = std::max(bounds.low, least);
  }
  bounds_[term] = bounds;
}

ValueRange Decisions::bounds_of(const Term* term, int depth) const {
  constexpr int kDeepest = 5;
  ValueRange bounds = term->bounds;
  const auto tighten = [&](ValueRange other) {
    bounds = {std::max(bounds.low, other.low), std::min(bounds.high, other.high)};
  };
  if (const auto known = bounds_.find(term); known != bounds_.end()) tighten(known->second);
  if (term->a != nullptr && term->op < Op::kEqual && depth < kDeepest) {
    tighten(bounds_from(*term, bounds_of(term->a, depth + 1),
                        term->b != nullptr ? bounds_of(term->b, depth + 1) : ValueRange()));
  }
  return bounds;
}

}  // namespace microflow
