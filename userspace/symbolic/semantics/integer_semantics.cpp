// Moves, the stack, and arithmetic.
#include "symbolic/semantics/semantics.h"

namespace microflow {
namespace {

Word second_of(Machine& machine, const Operation& op) {
  return machine.read(op.operands[1], op.operands[0].width());
}

bool is_with_itself(const Operation& op) {
  return op.operands[0].kind == Operand::Kind::kGeneral &&
         op.operands[1].kind == Operand::Kind::kGeneral &&
         op.operands[0].number == op.operands[1].number &&
         op.operands[0].is_high_byte == op.operands[1].is_high_byte;
}

Word add_with_flags(Machine& machine, Word a, Word b) {
  machine.flags.set_by_sum(a, b);
  return a + b;
}

Word subtract_with_flags(Machine& machine, Word a, Word b) {
  machine.flags.set_by_difference(a, b);
  return a - b;
}

Semantics arithmetic(Word (*apply)(Machine&, Word, Word)) {
  return [=](Machine& machine, const Operation& op) {
    const Word a = machine.read(op.operands[0]);
    machine.write(op.operands[0], apply(machine, a, second_of(machine, op)));
  };
}

Semantics logic(Op kind, bool keeps_result) {
  return [=](Machine& machine, const Operation& op) {
    const Word a = machine.read(op.operands[0]);
    const Word result = combine(kind, a, second_of(machine, op));
    machine.flags.set_by_result(result);
    if (keeps_result) machine.write(op.operands[0], result);
    if (!keeps_result && is_with_itself(op)) machine.note_null_test(a);
  };
}

Semantics with_carry(bool subtracts) {
  return [=](Machine& machine, const Operation& op) {
    const Word carry = machine.flag(Flag::kCarry);
    const Word a = machine.read(op.operands[0]);
    const Word b = second_of(machine, op);
    const Word wide_carry = zero_extended(carry, a.width);
    const Word result = subtracts ? a - b - wide_carry : a + b + wide_carry;
    const Word x = subtracts ? a : ~b;
    const Word y = subtracts ? b : a;
    machine.flags.set_by_result(result);
    machine.flags.set(Flag::kCarry, choose(carry, ~below(y, x), below(x, y)));
    machine.flags.set(Flag::kOverflow,
                      is_negative((a ^ result) & (subtracts ? a ^ b : b ^ result)));
    machine.write(op.operands[0], result);
  };
}

Semantics by_one(Word (*apply)(Machine&, Word, Word)) {
  return [=](Machine& machine, const Operation& op) {
    const auto carry = machine.flags.get(Flag::kCarry);
    const Word a = machine.read(op.operands[0]);
    machine.write(op.operands[0], apply(machine, a, a.like(1)));
    machine.flags.set(Flag::kCarry, carry);
  };
}

// Writes the two results of a multiplication or division to rax and rdx, or to al and ah.
void set_pair(Machine& machine, Word low, Word high) {
  if (low.width == 8) return machine.set_general(kRax, joined(high, low));
  machine.set_general(kRax, low);
  machine.set_general(kRdx, high);
}

Semantics multiply(bool is_signed) {
  return [=](Machine& machine, const Operation& op) {
    const size_t count = op.visible_count;
    const Word a = count == 1 ? machine.general(kRax, op.operands[0].width())
                              : machine.read(op.operands[count - 2]);
    const Word b = machine.read(op.operands[count - 1], a.width);
    const Word low = a * b;
    const Word high = combine(is_signed ? Op::kMultiplyHighSigned : Op::kMultiplyHigh, a, b);
    const Word overflows =
        ~equal(high, is_signed ? sign_extended(is_negative(low), low.width) : low.like(0));
    machine.flags.forget(op.flags_undefined);
    machine.flags.set(Flag::kCarry, overflows);
    machine.flags.set(Flag::kOverflow, overflows);
    count == 1 ? set_pair(machine, low, high) : machine.write(op.operands[0], low);
  };
}

Semantics divide(bool is_signed) {
  return [=](Machine& machine, const Operation& op) {
    Word divisor = machine.read(op.operands[0]);
    const unsigned width = divisor.width;
    Word dividend = machine.general(kRax, width);
    const Word high =
        width == 8 ? bits_of(machine.general(kRax, 16), 8, 8) : machine.general(kRdx, width);
    const Word is_single =
        equal(high, is_signed ? sign_extended(is_negative(dividend), width) : high.like(0));
    const auto extended = is_signed ? sign_extended : zero_extended;
    machine.flags.forget(op.flags_undefined);
    // Division by zero and overflow are decisions, so that the search finds the faults too.
    if (machine.test(is_zero(divisor))) return;
    const bool is_double =
        width < 64 ? is_single.term != nullptr || is_single.bits == 0 : !machine.test(is_single);
    if (is_double && width == 64) machine.known(std::nullopt, width);
    if (is_double && width < 64) {
      dividend = joined(high, dividend);
      divisor = extended(divisor, 2 * width);
    }
    const Word quotient = combine(is_signed ? Op::kDivideSigned : Op::kDivide, dividend, divisor);
    if (dividend.width > width) {
      machine.test(equal(quotient, extended(bits_of(quotient, 0, width), 2 * width)));
    } else if (is_signed) {
      machine.test(equal(dividend, dividend.like(sign_bit(width))) & is_zero(~divisor));
    }
    const Word rest = combine(is_signed ? Op::kRemainderSigned : Op::kRemainder, dividend, divisor);
    set_pair(machine, bits_of(quotient, 0, width), bits_of(rest, 0, width));
  };
}

void push_word(Machine& machine, Word word) {
  const Word top = machine.general(kRsp) - word.width / 8;
  machine.store(top, word);
  machine.set_general(kRsp, top);
}

Word pop_word(Machine& machine, unsigned size) {
  const Word top = machine.general(kRsp);
  machine.set_general(kRsp, top + size);
  return machine.load(top, size);
}

void exchange_if_equal(Machine& machine, const Operation& op) {
  const Word found = machine.read(op.operands[0]);
  const Word expected = machine.general(kRax, found.width);
  const Word replacement = machine.read(op.operands[1]);
  machine.flags.set_by_difference(expected, found);
  if (machine.test(equal(expected, found)) || machine.has_met_unknown())
    machine.write(op.operands[0], replacement);
  if (expected.bits != found.bits || machine.has_met_unknown()) machine.set_general(kRax, found);
}

void add_move_semantics(SemanticsTable& table) {
  using Ref = const Operation&;
  const auto move_by = [](Word (*extend)(Word, unsigned)) {
    return [=](Machine& m, Ref op) {
      m.write(op.operands[0], extend(second_of(m, op), op.operands[0].width()));
    };
  };
  table["mov"] = table["movzx"] = table["movnti"] = move_by(zero_extended);
  table["movsx"] = table["movsxd"] = move_by(sign_extended);
  table["lea"] = [](Machine& m, Ref op) {
    Operand source = op.operands[1];
    source.is_thread_local = false;
    m.write(op.operands[0], m.address_of(source, op.operands[0].width()));
  };
  table["xchg"] = [](Machine& m, Ref op) {
    const Word a = m.read(op.operands[0]);
    m.write(op.operands[0], m.read(op.operands[1]));
    m.write(op.operands[1], a);
  };
  table["cbw"] = table["cwde"] = table["cdqe"] = [](Machine& m, Ref op) {
    m.set_general(kRax, sign_extended(m.general(kRax, 4 * op.size), 8 * op.size));
  };
  table["cwd"] = table["cdq"] = table["cqo"] = [](Machine& m, Ref op) {
    m.set_general(kRdx, sign_extended(is_negative(m.general(kRax, 8 * op.size)), 8 * op.size));
  };
  table["cmovcc"] = [](Machine& m, Ref op) {
    const Word old = m.read(op.operands[0]);
    m.write(op.operands[0], choose(m.condition(op.condition.value()), second_of(m, op), old));
  };
  table["setcc"] = [](Machine& m, Ref op) {
    m.write(op.operands[0], zero_extended(m.condition(op.condition.value()), 8));
  };
  table["push"] = [](Machine& m, Ref op) { push_word(m, m.read(op.operands[0], 8 * op.size)); };
  table["pop"] = [](Machine& m, Ref op) { m.write(op.operands[0], pop_word(m, op.size)); };
  table["leave"] = [](Machine& m, Ref op) {
    m.set_general(kRsp, m.general(kRbp));
    m.set_general(kRbp, pop_word(m, op.size));
  };
  for (const char* idle : {"nop", "endbr64", "pause", "lfence", "mfence", "sfence", "prefetcht0",
                           "prefetcht1", "prefetcht2", "prefetchnta", "prefetchw"})
    table[idle] = [](Machine&, Ref) {};
}

}  // namespace

void add_integer_semantics(SemanticsTable& table) {
  using Ref = const Operation&;
  add_move_semantics(table);
  table["add"] = arithmetic(add_with_flags);
  table["sub"] = arithmetic(subtract_with_flags);
  table["adc"] = with_carry(false);
  table["sbb"] = with_carry(true);
  table["inc"] = by_one(add_with_flags);
  table["dec"] = by_one(subtract_with_flags);
  table["and"] = logic(Op::kAnd, true);
  table["or"] = logic(Op::kOr, true);
  table["xor"] = logic(Op::kXor, true);
  table["test"] = logic(Op::kAnd, false);
  table["mul"] = multiply(false);
  table["imul"] = multiply(true);
  table["div"] = divide(false);
  table["idiv"] = divide(true);
  table["cmpxchg"] = exchange_if_equal;
  table["cmp"] = [](Machine& m, Ref op) {
    const Word a = m.read(op.operands[0]);
    const Word b = second_of(m, op);
    m.flags.set_by_difference(a, b);
    if (b.term == nullptr && b.bits == 0) m.note_null_test(a);
  };
  table["not"] = [](Machine& m, Ref op) { m.write(op.operands[0], ~m.read(op.operands[0])); };
  table["neg"] = [](Machine& m, Ref op) {
    const Word a = m.read(op.operands[0]);
    m.write(op.operands[0], subtract_with_flags(m, a.like(0), a));
  };
  table["xadd"] = [](Machine& m, Ref op) {
    const Word old = m.read(op.operands[0]);
    m.write(op.operands[0], add_with_flags(m, old, m.read(op.operands[1])));
    if (!is_with_itself(op)) m.write(op.operands[1], old);
  };
  table["mulx"] = [](Machine& m, Ref op) {
    const Word b = m.read(op.operands[2]);
    const Word a = m.general(kRdx, b.width);
    m.write(op.operands[1], a * b);
    m.write(op.operands[0], combine(Op::kMultiplyHigh, a, b));
  };
  table["clc"] = [](Machine& m, Ref) { m.flags.set(Flag::kCarry, truth(false)); };
  table["stc"] = [](Machine& m, Ref) { m.flags.set(Flag::kCarry, truth(true)); };
  table["cmc"] = [](Machine& m, Ref) { m.flags.set(Flag::kCarry, ~m.flag(Flag::kCarry)); };
}

}  // namespace microflow
