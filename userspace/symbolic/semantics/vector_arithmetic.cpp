// The integer SSE and AVX instructions that vectorised loops are made of.
#include "symbolic/semantics/vector_operands.h"

namespace microflow {
namespace {

using Lanes = Machine::VectorCells;
using ElementFunction = std::function<Word(Word, Word)>;

// Applies `apply` to each pair of elements. `ignores_repeated_operand` is for idioms such as pxor
// x, x, whose result is known even if the register's value is not.
Semantics element_wise(size_t size, const ElementFunction& apply,
                       bool ignores_repeated_operand = false) {
  return fills_vector(
      [=](Machine& machine, const Operation& op, const VectorSources& in, Lanes& out) {
        const Operand& a = op.operands[op.visible_count - 2];
        const Operand& b = op.operands[op.visible_count - 1];
        const bool is_idiom = ignores_repeated_operand && a.kind == b.kind && a.number == b.number;
        for (size_t at = 0; at < in.size; at += size) {
          const auto element = [&](const Lanes& cells) {
            return is_idiom ? Word(0, 8 * size) : element_of(machine, cells, at, size);
          };
          set_element(out, at, apply(element(in.a), element(in.b)));
        }
      });
}

ElementFunction by_op(Op op) {
  return [=](Word a, Word b) { return sign_extended(combine(op, a, b), a.width); };
}

ElementFunction by_order(Op order, bool takes_least) {
  return [=](Word a, Word b) {
    return choose(combine(order, a, b), takes_least ? a : b, takes_least ? b : a);
  };
}

Semantics shift_elements(Op kind, size_t size) {
  return fills_vector([=](Machine& machine, const Operation& op, const VectorSources& in,
                          Lanes& out) {
    const bool is_immediate = op.operands[op.visible_count - 1].kind == Operand::Kind::kImmediate;
    const Word count = is_immediate ? Word(in.immediate, 64) : element_of(machine, in.b, 0, kWord);
    const Word limit = count.like(8 * size);
    const Word capped = bits_of(choose(below(count, limit), count, limit), 0, 8 * size);
    for (size_t at = 0; at < in.size; at += size)
      set_element(out, at,
                  combine(kind, element_of(machine, is_immediate ? in.b : in.a, at, size), capped));
  });
}

Semantics widen(size_t from, size_t to, Word (*extend)(Word, unsigned)) {
  return fills_vector([=](Machine& machine, const Operation&, const VectorSources& in, Lanes& out) {
    for (size_t at = 0; at < in.size; at += to)
      set_element(out, at, extend(element_of(machine, in.b, at / to * from, from), 8 * to));
  });
}

// Narrows signed elements of twice `size` to `size` bytes, with saturation.
Semantics pack(size_t size, bool is_signed) {
  return fills_vector([=](Machine& machine, const Operation&, const VectorSources& in, Lanes& out) {
    for (size_t at = 0; at < in.size; at += size) {
      const Word wide = element_of(machine, at % kLaneSize < kWord ? in.a : in.b,
                                   at / kLaneSize * kLaneSize + at % kWord * 2, 2 * size);
      const Word most = wide.like(ones(8 * size - (is_signed ? 1 : 0)));
      const Word least = is_signed ? ~most : wide.like(0);
      set_element(out, at,
                  bits_of(choose(less(wide, least), least, choose(less(most, wide), most, wide)), 0,
                          8 * size));
    }
  });
}

Semantics gather_signs(size_t size) {
  return [=](Machine& machine, const Operation& op) {
    const Lanes cells = machine.read_cells(op.operands[1]);
    Word signs = is_negative(element_of(machine, cells, 0, size));
    for (size_t at = size; at < op.operands[1].size; at += size)
      signs = joined(is_negative(element_of(machine, cells, at, size)), signs);
    machine.write(op.operands[0], zero_extended(signs, 32));
  };
}

Word sum_of_distances(Word a, Word b) {
  Word sum(0, 16);
  for (unsigned low = 0; low < 64; low += 8) {
    const Word x = bits_of(a, low, 8);
    const Word y = bits_of(b, low, 8);
    sum = sum + zero_extended(choose(below(x, y), y - x, x - y), 16);
  }
  return zero_extended(sum, 64);
}

Word product_of_halves(Word a, Word b, unsigned low, Word (*extend)(Word, unsigned)) {
  return extend(bits_of(a, low, a.width / 2), a.width) *
         extend(bits_of(b, low, a.width / 2), a.width);
}

void test_vectors(Machine& machine, const Operation& op) {
  const VectorSources in(machine, op);
  Word has_none = truth(true);
  Word has_all = truth(true);
  for (size_t at = 0; at < in.size; at += kWord) {
    const Word a = element_of(machine, in.a, at, kWord);
    const Word b = element_of(machine, in.b, at, kWord);
    has_none = has_none & is_zero(a & b);
    has_all = has_all & is_zero(~a & b);
  }
  machine.flags.set_by_result(Word(1, 8));
  machine.flags.set(Flag::kZero, has_none);
  machine.flags.set(Flag::kCarry, has_all);
}

void add_by_element_size(SemanticsTable& table, char letter, size_t size) {
  const auto entry = [&](const char* stem) -> Semantics& {
    return table[std::string(stem) + letter];
  };
  entry("padd") = element_wise(size, by_op(Op::kAdd));
  entry("psub") = element_wise(size, by_op(Op::kSubtract), true);
  entry("pcmpeq") = element_wise(size, by_op(Op::kEqual), true);
  entry("pcmpgt") = element_wise(
      size, [](Word a, Word b) { return sign_extended(less(b, a), a.width); }, true);
  if (size > 1) entry("psll") = shift_elements(Op::kShiftLeft, size);
  if (size > 1) entry("psrl") = shift_elements(Op::kShiftRight, size);
  if (size == 2 || size == 4) entry("psra") = shift_elements(Op::kShiftRightSigned, size);
  if (size == 2 || size == 4) entry("pmull") = element_wise(size, by_op(Op::kMultiply));
  if (size == kWord) return;
  entry("pminu") = element_wise(size, by_order(Op::kBelow, true));
  entry("pmaxu") = element_wise(size, by_order(Op::kBelow, false));
  entry("pmins") = element_wise(size, by_order(Op::kLess, true));
  entry("pmaxs") = element_wise(size, by_order(Op::kLess, false));
}

}  // namespace

void add_vector_arithmetic(SemanticsTable& table) {
  constexpr std::array<std::pair<char, size_t>, 4> kSizes = {
      {{'b', 1}, {'w', 2}, {'d', 4}, {'q', 8}}};
  for (const auto& [letter, size] : kSizes) {
    add_by_element_size(table, letter, size);
    for (const auto& [wider_letter, wider] : kSizes) {
      if (wider <= size) continue;
      table[std::string("pmovzx") + letter + wider_letter] = widen(size, wider, zero_extended);
      table[std::string("pmovsx") + letter + wider_letter] = widen(size, wider, sign_extended);
    }
  }
  // Bitwise operations have no element size. Four bytes keeps most elements in separate terms.
  table["pand"] = table["andps"] = table["andpd"] = element_wise(4, by_op(Op::kAnd));
  table["por"] = table["orps"] = table["orpd"] = element_wise(4, by_op(Op::kOr));
  table["pxor"] = table["xorps"] = table["xorpd"] = element_wise(4, by_op(Op::kXor), true);
  table["pandn"] = table["andnps"] = table["andnpd"] = element_wise(
      4, [](Word a, Word b) { return ~a & b; }, true);
  table["pmulhuw"] = element_wise(2, by_op(Op::kMultiplyHigh));
  table["pmulhw"] = element_wise(2, by_op(Op::kMultiplyHighSigned));
  table["pmuludq"] =
      element_wise(kWord, [](Word a, Word b) { return product_of_halves(a, b, 0, zero_extended); });
  table["pmaddwd"] = element_wise(4, [](Word a, Word b) {
    return product_of_halves(a, b, 0, sign_extended) + product_of_halves(a, b, 16, sign_extended);
  });
  table["psadbw"] = element_wise(kWord, sum_of_distances);
  table["packsswb"] = pack(1, true);
  table["packuswb"] = pack(1, false);
  table["packssdw"] = pack(2, true);
  table["packusdw"] = pack(2, false);
  table["pmovmskb"] = gather_signs(1);
  table["movmskps"] = gather_signs(4);
  table["movmskpd"] = gather_signs(8);
  table["ptest"] = test_vectors;
}

}  // namespace microflow
