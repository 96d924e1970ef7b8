// Shifts, rotations, bit tests and scans, and BMI.
#include "symbolic/semantics/semantics.h"

namespace microflow {
namespace {

Word top_bit(Word a) { return is_negative(a); }
Word low_bit(Word a) { return bits_of(a, 0, 1); }

Word shift_count(Machine& machine, const Operand& operand, unsigned width) {
  return zero_extended(zero_extended(machine.read(operand), 8) & (width == 64 ? 63 : 31), width);
}

// A count of zero leaves the flags as they were.
void set_shift_flags(Machine& machine, Word count, const Flags& if_shifted) {
  if (count.term == nullptr) {
    if (count.bits != 0) machine.flags = if_shifted;
    if (count.bits > 1) machine.flags.forget(mask_of(Flag::kOverflow));
    return;
  }
  for (const Flag flag : kFlags) {
    const auto before = machine.flags.get(flag);
    const auto after = if_shifted.get(flag);
    machine.flags.set(flag, before && after ? choose(is_zero(count), *before, *after) : after);
  }
}

Semantics shift(Op kind) {
  return [=](Machine& machine, const Operation& op) {
    const Word a = machine.read(op.operands[0]);
    const Word count = shift_count(machine, op.operands[1], a.width);
    const Word result = combine(kind, a, count);
    const Word one_short = combine(kind, a, count - 1);
    const Word carry = kind == Op::kShiftLeft ? top_bit(one_short) : low_bit(one_short);
    Flags flags;
    flags.set_by_result(result);
    flags.set(Flag::kCarry, carry);
    if (kind != Op::kShiftRightSigned)
      flags.set(Flag::kOverflow, kind == Op::kShiftLeft ? top_bit(result) ^ carry : top_bit(a));
    set_shift_flags(machine, count, flags);
    machine.write(op.operands[0], result);
  };
}

Word rotated(Word a, Word count, bool goes_left) {
  return combine(Op::kRotateLeft, a, (goes_left ? count : count.like(0) - count) & (a.width - 1U));
}

Semantics rotate(bool goes_left) {
  return [=](Machine& machine, const Operation& op) {
    const Word a = machine.read(op.operands[0]);
    const Word count = shift_count(machine, op.operands[1], a.width);
    const Word result = rotated(a, count, goes_left);
    Flags flags = machine.flags;
    flags.set(Flag::kCarry, goes_left ? low_bit(result) : top_bit(result));
    flags.set(Flag::kOverflow, top_bit(result) ^ top_bit(a));
    set_shift_flags(machine, count, flags);
    machine.write(op.operands[0], result);
  };
}

Semantics double_shift(bool goes_left) {
  return [=](Machine& machine, const Operation& op) {
    const Word a = machine.read(op.operands[0]);
    const Word fill = machine.read(op.operands[1]);
    const Word count = shift_count(machine, op.operands[2], a.width);
    const Word rest = a.like(a.width) - count;
    const Word result = goes_left ? a << count | fill >> rest : a >> count | fill << rest;
    Flags flags;
    flags.set_by_result(result);
    flags.set(Flag::kCarry, low_bit(a >> (goes_left ? rest : count - 1)));
    flags.set(Flag::kOverflow, top_bit(result) ^ top_bit(a));
    set_shift_flags(machine, count, flags);
    machine.write(op.operands[0], result);
  };
}

// bt, bts, btr and btc. `change` takes the word and the bit's mask; it is null for bt.
Semantics bit_test(Word (*change)(Word, Word)) {
  return [=](Machine& machine, const Operation& op) {
    const Operand& target = op.operands[0];
    const Word number = machine.read(op.operands[1], target.width());
    const Word place = number & (target.width() - 1U);
    std::optional<Word> address;
    if (target.kind == Operand::Kind::kMemory && op.operands[1].kind == Operand::Kind::kGeneral) {
      const Word bytes =
          combine(Op::kShiftRightSigned, sign_extended(number - place, 64), Word(3, 64));
      address = machine.address_of(target) + bytes;
    }
    const Word a = address ? machine.load(*address, target.size) : machine.read(target);
    machine.flags.forget(op.flags_undefined);
    machine.flags.set(Flag::kCarry, low_bit(a >> place));
    if (change == nullptr) return;
    const Word result = change(a, a.like(1) << place);
    address ? machine.store(*address, result) : machine.write(target, result);
  };
}

// The place of the lowest or highest set bit, or `otherwise`.
Word find_bit(Word a, bool is_lowest, uint64_t otherwise) {
  Word place = a.like(otherwise);
  for (unsigned step = 0; step < a.width; ++step) {
    const unsigned bit = is_lowest ? a.width - 1 - step : step;
    place = choose(bits_of(a, bit, 1), a.like(bit), place);
  }
  return place;
}

Semantics bit_scan(bool is_forward) {
  return [=](Machine& machine, const Operation& op) {
    const Word a = machine.read(op.operands[1]);
    const auto target = static_cast<Register>(op.operands[0].number);
    const Word old = machine.general(target);
    machine.write(op.operands[0], find_bit(a, is_forward, 0));
    // If the source is zero, Intel and AMD CPUs both leave the whole destination unchanged, and
    // compilers rely on that.
    machine.set_general(target, choose(is_zero(a), old, machine.general(target)));
    machine.flags.forget(op.flags_undefined);
    machine.flags.set(Flag::kZero, is_zero(a));
  };
}

Word count_ones(Word a) {
  Word count(0, 8);
  for (unsigned bit = 0; bit < a.width; ++bit) count = count + zero_extended(bits_of(a, bit, 1), 8);
  return zero_extended(count, a.width);
}

Word swapped_bytes(Word a) {
  Word result = bits_of(a, 0, 8);
  for (unsigned low = 8; low < a.width; low += 8) result = joined(result, bits_of(a, low, 8));
  return result;
}

Word low_mask(Word count) { return (count.like(1) << count) - 1; }
Word byte_of(Word a, unsigned index) { return zero_extended(bits_of(a, 8 * index, 8), a.width); }

Word moved_by_mask(Word a, Word mask, bool deposits) {
  Word result = a.like(0);
  Word used = a.like(0);
  for (unsigned bit = 0; bit < a.width; ++bit) {
    const Word is_set = bits_of(mask, bit, 1);
    const Word moved =
        deposits ? ((a >> used) & 1) << a.like(bit) : ((a >> a.like(bit)) & 1) << used;
    result = choose(is_set, result | moved, result);
    used = used + zero_extended(is_set, a.width);
  }
  return result;
}

// An instruction that computes a result from one or two sources. It sets the flags only if the
// decoder says that the instruction writes any.
Semantics computes(Word (*result_of)(Word, Word), Word (*carry_of)(Word, Word) = nullptr) {
  return [=](Machine& machine, const Operation& op) {
    const Word a = machine.read(op.operands[op.visible_count > 1 ? 1 : 0]);
    const Word b = op.visible_count > 2 ? machine.read(op.operands[2], a.width) : a;
    const Word result = result_of(a, b);
    machine.write(op.operands[0], result);
    if (op.flags_written == 0) return;
    machine.flags.set_by_result(result);
    if (carry_of != nullptr) machine.flags.set(Flag::kCarry, carry_of(a, b));
    machine.flags.forget(op.flags_undefined);
  };
}

Word is_source_zero(Word a, Word /*b*/) { return is_zero(a); }
Word masked_count(Word b) { return b & (b.width - 1U); }

}  // namespace

void add_bit_semantics(SemanticsTable& table) {
  table["shl"] = shift(Op::kShiftLeft);
  table["shr"] = shift(Op::kShiftRight);
  table["sar"] = shift(Op::kShiftRightSigned);
  table["rol"] = rotate(true);
  table["ror"] = rotate(false);
  table["shld"] = double_shift(true);
  table["shrd"] = double_shift(false);
  table["bt"] = bit_test(nullptr);
  table["bts"] = bit_test([](Word a, Word bit) { return a | bit; });
  table["btr"] = bit_test([](Word a, Word bit) { return a & ~bit; });
  table["btc"] = bit_test([](Word a, Word bit) { return a ^ bit; });
  table["bsf"] = bit_scan(true);
  table["bsr"] = bit_scan(false);
  table["bswap"] = table["movbe"] = computes([](Word a, Word) { return swapped_bytes(a); });
  table["tzcnt"] =
      computes([](Word a, Word) { return find_bit(a, true, a.width); }, is_source_zero);
  table["lzcnt"] = computes(
      [](Word a, Word) { return a.like(a.width - 1) - find_bit(a, false, ~0ULL); }, is_source_zero);
  table["popcnt"] = [count = computes([](Word a, Word) { return count_ones(a); })](
                        Machine& machine, const Operation& op) {
    count(machine, op);
    machine.flags.set(Flag::kParity, truth(false));
  };
  table["andn"] = computes([](Word a, Word b) { return ~a & b; });
  table["blsi"] = computes([](Word a, Word) { return a & (a.like(0) - a); },
                           [](Word a, Word) { return ~is_zero(a); });
  table["blsr"] = computes([](Word a, Word) { return a & (a - 1); }, is_source_zero);
  table["blsmsk"] = computes([](Word a, Word) { return a ^ (a - 1); }, is_source_zero);
  table["bextr"] =
      computes([](Word a, Word b) { return (a >> byte_of(b, 0)) & low_mask(byte_of(b, 1)); });
  table["bzhi"] = computes([](Word a, Word b) { return a & low_mask(byte_of(b, 0)); },
                           [](Word a, Word b) { return ~below(byte_of(b, 0), a.like(a.width)); });
  table["shlx"] = computes([](Word a, Word b) { return a << masked_count(b); });
  table["shrx"] = computes([](Word a, Word b) { return a >> masked_count(b); });
  table["sarx"] =
      computes([](Word a, Word b) { return combine(Op::kShiftRightSigned, a, masked_count(b)); });
  table["rorx"] = computes([](Word a, Word b) { return rotated(a, b, false); });
  table["pdep"] = computes([](Word a, Word b) { return moved_by_mask(a, b, true); });
  table["pext"] = computes([](Word a, Word b) { return moved_by_mask(a, b, false); });
}

}  // namespace microflow
