#include "explain/core/branch_predictor.h"

namespace microflow {
namespace {

constexpr size_t kGuessesPerTable = 4096;
constexpr size_t kIndirectTargets = 1536;
constexpr CacheShape kTargetBuffer = {6656, 8};
constexpr uint8_t kSurest = 3;
// A prediction that needs a longer history than this arrives late, and overrides the quick one.
constexpr uint32_t kQuickHistory = 8;
constexpr uint64_t kPathFactor = 0x9e37'79b9'7f4a'7c15;

constexpr uint64_t path_factor_to_the(uint32_t power) {
  uint64_t product = 1;
  for (; power > 0; --power) product *= kPathFactor;
  return product;
}

uint64_t scrambled(uint64_t value) {
  value = (value ^ value >> 31) * 0xbf58'476d'1ce4'e5b9;
  return value ^ value >> 29;
}

uint64_t target_buffer_key(const Instruction& branch) { return scrambled(branch.address) >> 1; }

// The tables hold only the low half of a target.
uint64_t target_near(uint64_t address, uint32_t low_half) { return address >> 32 << 32 | low_half; }

}  // namespace

BranchPredictor::BranchPredictor(const CoreParameters& core)
    : taken_before_(kTargetBuffer),
      by_address_(kGuessesPerTable),
      biases_(kGuessesPerTable),
      indirect_histories_(core.indirect_histories),
      indirect_targets_(kIndirectTargets) {
  for (const uint32_t length : kHistoryLengths) {
    if (length <= core.branch_history) by_history_.emplace_back(kGuessesPerTable);
  }
}

void BranchPredictor::scrub() {
  constexpr size_t kOneIn = 24;
  taken_before_.clear();
  for (std::vector<Guess>& table : by_history_) {
    for (size_t index = taken_count_ % kOneIn; index < table.size(); index += kOneIn)
      table[index] = {};
  }
}

void BranchPredictor::Guess::learn(uint32_t actual) {
  if (next == actual) {
    confidence += confidence < kSurest ? 1 : 0;
  } else if (confidence > 0) {
    --confidence;
  } else {
    next = actual;
  }
}

uint64_t BranchPredictor::hash_of(uint64_t address, size_t table) const {
  static constexpr auto kFactors = [] {
    std::array<uint64_t, kHistoryLengths.size()> factors{};
    std::ranges::transform(kHistoryLengths, factors.begin(), path_factor_to_the);
    return factors;
  }();
  const uint64_t now = path_hashes_[taken_count_ % path_hashes_.size()];
  const uint64_t then = path_hashes_[(taken_count_ - kHistoryLengths[table]) % path_hashes_.size()];
  return scrambled(now - then * kFactors[table] + address * kPathFactor);
}

Prediction BranchPredictor::correct_by_bias(uint64_t address, bool is_taken, bool is_sure,
                                            Prediction prediction) {
  const auto count = [](int8_t& counter, bool is_up, int most) {
    counter = static_cast<int8_t>(std::clamp(counter + (is_up ? 1 : -1), -most, most));
  };
  Bias& bias = biases_[scrambled(address) % biases_.size()];
  int8_t& trust = bias.trust.at(is_sure ? 1 : 0);
  const bool is_bias_right = (bias.taken >= 0) == is_taken;
  const bool uses_bias = trust < 0;
  if (is_bias_right == (prediction == Prediction::kWrong)) count(trust, !is_bias_right, 7);
  count(bias.taken, is_taken, 31);
  if (!uses_bias) return prediction;
  return is_bias_right ? Prediction::kRight : Prediction::kWrong;
}

// The entry with the longest matching history makes the prediction. If it is wrong, a new entry is
// allocated in a table with a longer history.
Prediction BranchPredictor::predict_direction(uint64_t address, uint32_t next, bool is_taken) {
  Guess* const quickest = &by_address_[scrambled(address) % by_address_.size()];
  bool is_quickly_right = quickest->next == next;
  Guess* best = quickest;
  Guess* second = best;
  std::array<Guess*, kHistoryLengths.size()> places{};
  std::array<uint16_t, kHistoryLengths.size()> tags{};
  size_t longer = 0;
  for (size_t table = 0; table < by_history_.size(); ++table) {
    const uint64_t hash = hash_of(address, table);
    places[table] = &by_history_[table][hash % kGuessesPerTable];
    tags[table] = hash >> 48 | 1;
    if (places[table]->tag != tags[table]) continue;
    second = std::exchange(best, places[table]);
    longer = table + 1;
    if (kHistoryLengths[table] <= kQuickHistory) is_quickly_right = best->next == next;
  }
  const bool is_right = best->next == next;
  if (is_right && second->next != next) best->usefulness += best->usefulness < kSurest ? 1 : 0;
  if (!is_right && second->next == next) best->usefulness -= best->usefulness > 0 ? 1 : 0;
  const Prediction prediction = correct_by_bias(address, is_taken, best->confidence > 1,
                                                !is_right          ? Prediction::kWrong
                                                : is_quickly_right ? Prediction::kRight
                                                                   : Prediction::kOverridden);
  best->learn(next);
  if (best != quickest) quickest->learn(next);
  if (is_right) return prediction;
  for (size_t table = longer; table < by_history_.size(); ++table) {
    if (places[table]->usefulness > 0) continue;
    *places[table] = {next, tags[table]};
    return prediction;
  }
  for (size_t table = longer; table < by_history_.size(); ++table) --places[table]->usefulness;
  return prediction;
}

// Predicts that an indirect branch goes to its last target, unless an entry for the same history
// names another.
Prediction BranchPredictor::predict_target(uint64_t address, uint32_t next) {
  Guess& last = by_address_[scrambled(address) % by_address_.size()];
  const uint64_t hash = hash_of(address, 2);
  const auto tag = static_cast<uint16_t>(hash >> 48 | 1);
  Guess& known =
      indirect_targets_[(scrambled(address) + hash % indirect_histories_) % kIndirectTargets];
  wrong_target_ = target_near(address, known.tag == tag ? known.next : last.next);
  const bool is_as_before = std::exchange(last.next, next) == next;
  if (known.tag == tag ? known.next == next : is_as_before)
    return is_as_before ? Prediction::kRight : Prediction::kOverridden;
  known = {next, tag};
  return Prediction::kWrong;
}

// The recorded function's own return counts as predicted, since its call is not in the trace.
bool BranchPredictor::returns_to(uint64_t next) {
  if (call_depth_ == 0) return true;
  wrong_target_ = return_stack_[--call_depth_ % return_stack_.size()];
  return wrong_target_ == next;
}

Prediction BranchPredictor::resolve(const Instruction& branch, uint64_t next) {
  const bool is_taken = branch.flow != Flow::kConditionalJump || next != branch.next();
  const uint64_t key = target_buffer_key(branch);
  const bool is_known = is_taken ? taken_before_.touch(key) : taken_before_.contains(key);
  if (!is_taken && !is_known) return Prediction::kRight;

  Prediction prediction = is_known ? Prediction::kRight : Prediction::kLate;
  if (branch.flow == Flow::kReturn) {
    if (!returns_to(next)) prediction = Prediction::kWrong;
  } else if (branch.flow != Flow::kJump && branch.flow != Flow::kCall) {
    prediction = branch.flow == Flow::kConditionalJump
                     ? predict_direction(branch.address, next, is_taken)
                     : predict_target(branch.address, next);
    if (!is_known) prediction = Prediction::kWrong;
    if (branch.flow == Flow::kConditionalJump) {
      wrong_target_ = is_taken ? branch.next() : branch.target;
    } else if (!is_known) {
      wrong_target_.reset();
    }
  }
  if (branch.is_call()) return_stack_[call_depth_++ % return_stack_.size()] = branch.next();
  if (is_taken) extend_path(key + next);
  return prediction;
}

std::optional<uint64_t> BranchPredictor::Lookahead::after(const Instruction& instruction) {
  if (instruction.flow == Flow::kNext) return instruction.next();
  if (instruction.flow == Flow::kReturn)
    return depth_ == 0 ? std::nullopt : std::optional(returns_[--depth_ % returns_.size()]);
  if (instruction.is_call()) returns_[depth_++ % returns_.size()] = instruction.next();
  if (instruction.flow == Flow::kJump || instruction.flow == Flow::kCall) return instruction.target;
  const bool is_known = predictor_.taken_before_.contains(target_buffer_key(instruction));
  const uint32_t guess =
      predictor_.by_address_[scrambled(instruction.address) % kGuessesPerTable].next;
  if (instruction.flow != Flow::kConditionalJump)
    return is_known ? std::optional(target_near(instruction.address, guess)) : std::nullopt;
  const bool is_taken = is_known && guess == static_cast<uint32_t>(instruction.target);
  return is_taken ? instruction.target : instruction.next();
}

void BranchPredictor::extend_path(uint64_t branch) {
  const uint64_t before = path_hashes_[taken_count_++ % path_hashes_.size()];
  path_hashes_[taken_count_ % path_hashes_.size()] = before * kPathFactor + branch;
}

void BranchPredictor::fill_history() {
  for (uint32_t left = kHistoryLengths.back(); left > 0; --left) extend_path(1);
}

}  // namespace microflow
