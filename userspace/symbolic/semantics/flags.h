// The arithmetic flags, evaluated lazily. Because the operands are kept, a cmp followed by a jl
// gives the simple term `a < b`.
#pragma once

#include <array>
#include <optional>

#include "symbolic/terms/word.h"

namespace microflow {

// Each value is the flag's bit number in RFLAGS. The adjust flag is left out, since compiled code
// does not read it.
enum class Flag : uint8_t { kCarry = 0, kParity = 2, kZero = 6, kSign = 7, kOverflow = 11 };
inline constexpr std::array kFlags = {Flag::kCarry, Flag::kParity, Flag::kZero, Flag::kSign,
                                      Flag::kOverflow};

constexpr uint32_t mask_of(Flag flag) { return 1U << static_cast<unsigned>(flag); }

class Flags {
 public:
  // The three set_by functions set every flag.
  void set_by_sum(Word a, Word b) { reset(Source::kSum, a, b, a + b); }
  void set_by_difference(Word a, Word b) { reset(Source::kDifference, a, b, a - b); }
  // Clears the carry and overflow flags.
  void set_by_result(Word result) { reset(Source::kResult, {}, {}, result); }

  void set(Flag flag, std::optional<Word> value);
  void forget(uint32_t mask) { unknown_ |= mask; }

  std::optional<Word> get(Flag flag) const;
  // Evaluates a condition code, numbered as in the opcode of a jcc. Returns nullopt if it is
  // unknown.
  std::optional<Word> condition(uint8_t code) const;

 private:
  enum class Source : uint8_t { kResult, kSum, kDifference };

  void reset(Source source, Word a, Word b, Word result);
  Word derive(Flag flag) const;

  Source source_ = Source::kResult;
  Word a_;
  Word b_;
  Word result_;
  uint32_t unknown_ = ~0U;
  uint32_t overridden_ = 0;
  std::array<Word, kFlags.size()> overrides_;
};

}  // namespace microflow
