#include "symbolic/semantics/flags.h"

#include <algorithm>

namespace microflow {
namespace {

size_t place_of_flag(Flag flag) { return std::ranges::find(kFlags, flag) - kFlags.begin(); }

Word has_even_parity(Word value) {
  Word folded = bits_of(value, 0, 8);
  for (const unsigned half : {4, 2, 1}) folded = folded ^ (folded >> folded.like(half));
  return ~bits_of(folded, 0, 1);
}

}  // namespace

void Flags::reset(Source source, Word a, Word b, Word result) {
  source_ = source;
  a_ = a;
  b_ = b;
  result_ = result;
  unknown_ = overridden_ = 0;
}

void Flags::set(Flag flag, std::optional<Word> value) {
  if (!value) return forget(mask_of(flag));
  overrides_.at(place_of_flag(flag)) = *value;
  overridden_ |= mask_of(flag);
  unknown_ &= ~mask_of(flag);
}

Word Flags::derive(Flag flag) const {
  const bool is_sum = source_ == Source::kSum;
  switch (flag) {
    case Flag::kParity: return has_even_parity(result_);
    case Flag::kZero: return source_ == Source::kDifference ? equal(a_, b_) : is_zero(result_);
    case Flag::kSign: return is_negative(result_);
    default: break;
  }
  if (source_ == Source::kResult) return truth(false);
  if (flag == Flag::kCarry) return is_sum ? below(~b_, a_) : below(a_, b_);
  return is_negative((a_ ^ result_) & (is_sum ? b_ ^ result_ : a_ ^ b_));
}

std::optional<Word> Flags::get(Flag flag) const {
  if ((unknown_ & mask_of(flag)) != 0) return std::nullopt;
  return (overridden_ & mask_of(flag)) != 0 ? overrides_.at(place_of_flag(flag)) : derive(flag);
}

std::optional<Word> Flags::condition(uint8_t code) const {
  enum Test : uint8_t { kO, kB, kZ, kBe, kS, kP, kL, kLe };
  const auto either = [](std::optional<Word> x, std::optional<Word> y) {
    return x && y ? std::optional(*x | *y) : std::nullopt;
  };
  const bool is_compared = source_ == Source::kDifference && (unknown_ | overridden_) == 0;
  const bool is_tested = source_ == Source::kResult && (unknown_ | overridden_) == 0;
  std::optional<Word> holds;
  switch (code / 2) {
    case kO: holds = get(Flag::kOverflow); break;
    case kB: holds = get(Flag::kCarry); break;
    case kZ: holds = get(Flag::kZero); break;
    case kS: holds = get(Flag::kSign); break;
    case kP: holds = get(Flag::kParity); break;
    case kBe:
      holds = is_compared ? ~below(b_, a_) : either(get(Flag::kCarry), get(Flag::kZero));
      break;
    case kL:
      if (is_compared) {
        holds = less(a_, b_);
      } else if (const auto sign = get(Flag::kSign), overflow = get(Flag::kOverflow);
                 sign && overflow) {
        holds = *sign ^ *overflow;
      }
      break;
    default:
      holds = is_compared ? ~less(b_, a_)
              : is_tested ? ~less(result_.like(0), result_)
                          : either(condition(2 * kL), get(Flag::kZero));
  }
  return holds && code % 2 != 0 ? ~*holds : holds;
}

}  // namespace microflow
