// The arithmetic flags, worked out only when they are read. That way a cmp and a jl make the one
// term `a < b`.
#pragma once

#include <array>
#include <optional>

#include "explore/word.h"

namespace microflow {

// Each is its bit in RFLAGS. The adjust flag is left out: no compiler reads it.
enum class Flag : uint8_t { kCarry = 0, kParity = 2, kZero = 6, kSign = 7, kOverflow = 11 };
inline constexpr std::array kFlags = {Flag::kCarry, Flag::kParity, Flag::kZero, Flag::kSign,
                                      Flag::kOverflow};

constexpr uint32_t mask_of(Flag flag) { return 1U << static_cast<unsigned>(flag); }

class Flags {
 public:
  // These three set them all.
  void set_by_sum(Word a, Word b) { reset(Source::kSum, a, b, a + b); }
  void set_by_difference(Word a, Word b) { reset(Source::kDifference, a, b, a - b); }
  // With carry and overflow clear.
  void set_by_result(Word result) { reset(Source::kResult, {}, {}, result); }

  void set(Flag flag, std::optional<Word> value);
  void forget(uint32_t mask) { unknown_ |= mask; }

  std::optional<Word> get(Flag flag) const;
  // By its number in the opcode of a jcc.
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
