// Builds each instruction's terms in one random state, and evaluates them in that state and in
// another. Both must match the real CPU, so a term that merely repeats the first value fails.
#include <gtest/gtest.h>

#include <csignal>

#include "binary/x86/instruction.h"
#include "encodings.h"
#include "real_cpu.h"
#include "symbolic/terms/evaluator.h"

namespace microflow {
namespace {

class InstructionTrial {
 public:
  InstructionTrial(RealCpu& cpu, std::mt19937_64& random, const Bytes& code)
      : cpu_(cpu),
        random_(random),
        code_(code),
        op_(decode_operation(code, 0).value()),
        machine_([](Address) { return nullptr; }) {}

  // Returns the signal that the CPU raised in the first state, or 0.
  int run(const Semantics& semantics, uint64_t& states_compared) {
    choose_registers();
    choose_rest();
    execute(machine_, op_, &semantics);
    std::array<CpuState, 2> after = states_;
    if (const int signal = cpu_.run(code_, after[0]); signal != 0) return signal;
    if (machine_.has_met_unknown()) {
      EXPECT_TRUE(op_.mnemonic.ends_with("div") && op_.size == kWord)
          << "only a 128-bit dividend is beyond it";
      return 0;
    }
    const bool is_on_same_path = std::ranges::all_of(
        machine_.decisions.list(),
        [&](const Decision& each) { return value_in(1, Word(1, 1, each.holds)) != 0; });
    for (size_t side = 0; side < (is_on_same_path ? 2 : 1); ++side) {
      EXPECT_EQ(side == 0 ? 0 : cpu_.run(code_, after[1]), 0)
          << "it faults with no decision between";
      compare(side, after.at(side));
      ++states_compared;
    }
    return 0;
  }

 private:
  // Some values are left as constants, since the simplifier treats those differently.
  Word choose_value(std::array<uint64_t*, 2> places, unsigned width, uint64_t most = ~0ULL) {
    const auto draw = [&] {
      return most > 255 ? (random_() % 6 == 0 ? repeated_operand_ : awkward_number(random_))
                        : random_() % (most + 1);
    };
    *places[0] = *places[1] = draw() & ones(width);
    if (random_() % 4 == 0) return {*places[0], width};
    *places[1] = draw() & ones(width);
    for (size_t side = 0; side < 2; ++side) inputs_.at(side).push_back(*places.at(side));
    return {*places[0], width, terms_.variable(inputs_[0].size() - 1, width, most)};
  }

  void choose_register(Register reg, uint64_t most = ~0ULL) {
    machine_.set_general(
        reg, choose_value({&states_[0].general.at(reg), &states_[1].general.at(reg)}, 64, most));
  }

  void fix_register(Register reg, uint64_t value) {
    states_[0].general.at(reg) = states_[1].general.at(reg) = value;
    machine_.set_general(reg, Word(value, 64));
  }

  void choose_registers() {
    for (uint8_t reg = 0; reg < kRegisterCount; ++reg) choose_register(static_cast<Register>(reg));
    if (op_.repeat != Operation::Repeat::kOnce) choose_register(kRcx, 3);
    if (op_.mnemonic.ends_with("div") && random_() % 2 == 0) fix_register(kRdx, 0);
    if (op_.mnemonic.starts_with("bt") && op_.operands[1].kind == Operand::Kind::kGeneral &&
        op_.operands[0].kind == Operand::Kind::kMemory)
      choose_register(static_cast<Register>(op_.operands[1].number), 200);
    for (const Operand& operand : op_.operands) {
      if (operand.kind != Operand::Kind::kMemory || op_.mnemonic == "lea") continue;
      if (operand.index)
        operand.size > kWord ? fix_register(*operand.index, 0) : choose_register(*operand.index, 7);
      const uint64_t offset =
          64 + 32 * (random_() % 2) + (operand.size > kWord ? 0 : random_() % 8);
      fix_register(operand.base.value(), (cpu_.memory_address() + offset).value() - operand.value);
      has_memory_ = true;
    }
  }

  void choose_rest() {
    for (const Flag flag : kFlags) {
      std::array<uint64_t, 2> values{};
      machine_.flags.set(flag, choose_value({values.data(), &values[1]}, 1, 1));
      for (size_t side = 0; side < 2; ++side)
        states_.at(side).flags |= values.at(side) * mask_of(flag);
    }
    for (const Operand& operand : op_.operands) {
      if (operand.kind == Operand::Kind::kVector) vectors_.insert(operand.number);
    }
    if (op_.is_vex) vectors_.insert(random_() % kRegisterCount);
    for (const size_t reg : vectors_) {
      for (size_t word = 0; word < 4; ++word) {
        spread(
            choose_value(
                {&states_[0].vectors.at(reg).at(word), &states_[1].vectors.at(reg).at(word)}, 64),
            {&machine_.vectors.at(reg).at(word * kWord), kWord});
      }
    }
    for (size_t word = 0; has_memory_ && word < states_[0].memory.size(); ++word)
      machine_.memory.write(
          cpu_.memory_address() + word * kWord,
          choose_value({&states_[0].memory.at(word), &states_[1].memory.at(word)}, 64));
  }

  uint64_t value_in(size_t side, Word word) const {
    if (word.term == nullptr) return word.bits;
    if (word.term->op == Op::kVariable) return inputs_.at(side)[word.term->number];
    Evaluator evaluator({&word.term, 1});
    evaluator.evaluate(inputs_.at(side));
    return evaluator.value_of(word.term);
  }

  void expect_word(size_t side, std::optional<Word> word, uint64_t wanted, const char* what,
                   size_t number) const {
    ASSERT_TRUE(word) << what << number << " is unknown";
    EXPECT_EQ(value_in(side, *word), wanted) << what << number << " in state " << side;
    EXPECT_TRUE(side == 1 || word->bits == wanted) << what << number << " as a plain value";
  }

  uint32_t undefined_flags(size_t side) const {
    const bool is_shift = op_.mnemonic == "shl" || op_.mnemonic == "shr";
    const bool is_rotation = op_.mnemonic == "rol" || op_.mnemonic == "ror";
    if (!is_shift && !is_rotation && op_.mnemonic != "sar") return op_.flags_undefined;
    const Operand& operand = op_.operands[1];
    const uint64_t count =
        (operand.kind == Operand::Kind::kImmediate ? operand.value
                                                   : states_.at(side).general[kRcx]) %
        (op_.size == kWord ? 64 : 32);
    return (count > 1 ? mask_of(Flag::kOverflow) : 0) |
           (is_shift && count >= op_.operands[0].width() ? mask_of(Flag::kCarry) : 0);
  }

  void compare(size_t side, const CpuState& real) {
    // Some older CPUs clear the upper half even when they find no bit.
    const bool has_no_result = (op_.mnemonic == "bsf" || op_.mnemonic == "bsr") && op_.size == 4 &&
                               (real.flags & mask_of(Flag::kZero)) != 0;
    for (uint8_t reg = 0; reg < kRegisterCount && !has_no_result; ++reg)
      expect_word(side, machine_.general(static_cast<Register>(reg)), real.general.at(reg),
                  "register ", reg);
    for (const Flag flag : kFlags) {
      if ((undefined_flags(side) & mask_of(flag)) == 0)
        expect_word(side, machine_.flags.get(flag), (real.flags & mask_of(flag)) != 0 ? 1 : 0,
                    "flag ", static_cast<size_t>(flag));
    }
    for (const size_t reg : vectors_) {
      for (size_t word = 0; word < 4; ++word)
        expect_word(side, word_in({&machine_.vectors.at(reg).at(word * kWord), kWord}),
                    real.vectors.at(reg).at(word), "vector word ", 4 * reg + word);
    }
    for (size_t word = 0; has_memory_ && word < real.memory.size(); ++word)
      expect_word(side, machine_.memory.read(cpu_.memory_address() + word * kWord, kWord),
                  real.memory.at(word), "memory word ", word);
  }

  RealCpu& cpu_;
  std::mt19937_64& random_;
  const Bytes& code_;
  Operation op_;
  uint64_t repeated_operand_ = awkward_number(random_);  // so that operands are sometimes equal
  Terms terms_;
  Machine machine_;
  std::array<CpuState, 2> states_;
  std::array<Input, 2> inputs_;
  std::set<size_t> vectors_;
  bool has_memory_ = false;
};

// Each --gtest_repeat draws other cases.
TEST(Semantics, EveryInstructionAgreesWithTheCpu) {
  if (!__builtin_cpu_supports("avx")) GTEST_SKIP() << "the harness needs AVX";
  static std::mt19937_64 random(1);
  static const auto kEncodings = find_encodings(random);
  RealCpu cpu;
  uint64_t total = 0;
  std::string lacking;
  for (const auto& [name, semantics] : all_semantics()) {
    ASSERT_TRUE(kEncodings.contains(&semantics)) << "no encoding of " << name;
    const std::vector<Bytes>& forms = kEncodings.at(&semantics);
    uint64_t compared = 0;
    bool is_lacking = true;
    // Instructions with many encodings get more cases.
    for (size_t tries = 0; tries < 400 && compared < std::clamp<size_t>(forms.size() / 8, 12, 120);
         ++tries) {
      const Bytes& code = forms[random() % forms.size()];
      SCOPED_TRACE(disassemble(code, 0));
      is_lacking &= InstructionTrial(cpu, random, code).run(semantics, compared) == SIGILL;
      if (is_lacking && tries == 30) break;
      ASSERT_FALSE(HasFailure());
    }
    EXPECT_TRUE(compared > 0 || is_lacking) << name << " never ran";
    if (is_lacking) lacking += ' ' + name;
    total += compared;
  }
  std::cout << all_semantics().size() << " instructions, " << total
            << " states compared; this CPU lacks:" << lacking << '\n';
}

}  // namespace
}  // namespace microflow
