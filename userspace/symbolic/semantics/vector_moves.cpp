// SSE and AVX instructions that only move bytes. Compilers use them for copies of any type.
#include <algorithm>

#include "symbolic/semantics/vector_operands.h"

namespace microflow {
namespace {

using Cells = Machine::VectorCells;
using Sources = const VectorSources&;

// An instruction for which `pick` returns each byte of the result, given its offset.
template <typename Pick>
Semantics picks(Pick pick) {
  return fills_vector([=](Machine&, const Operation&, Sources in, Cells& out) {
    for (size_t at = 0; at < in.size; ++at) out.at(at) = pick(in, at);
  });
}

size_t lane_of(size_t at) { return at / kLaneSize * kLaneSize; }

Semantics unpack(size_t size, bool is_high) {
  return picks([=](Sources in, size_t at) {
    const size_t element = at % kLaneSize / size;
    const size_t from =
        lane_of(at) + (is_high ? kLaneSize / 2 : 0) + element / 2 * size + at % size;
    return element % 2 == 0 ? in.a.at(from) : in.b.at(from);
  });
}

// In each group of `period` bytes, shuffles the four elements that begin at offset `start`.
Semantics shuffle(size_t size, size_t start, size_t period, bool takes_low_half_from_a = false) {
  return picks([=](Sources in, size_t at) {
    const size_t element = (at % period - start) / size;
    if (at % period < start || element > 3) return in.b.at(at);
    const size_t from =
        at / period * period + start + (in.immediate >> 2 * element & 3) * size + at % size;
    return takes_low_half_from_a && element < 2 ? in.a.at(from) : in.b.at(from);
  });
}

// movd, movq, movss and movsd. Only the last two keep the rest of the destination, and only when
// the source is a register.
Semantics move_scalar(size_t size, bool merges) {
  return fills_vector([=](Machine&, const Operation& op, Sources in, Cells& out) {
    if (merges && op.operands[1].kind == Operand::Kind::kVector) out = in.a;
    std::copy_n(in.b.begin(), size, out.begin());
  });
}

// Moves eight bytes from offset `from` of the source to offset `to` of a register. The store form
// writes the register's half at `to` to memory.
Semantics move_half(size_t from, size_t to) {
  return fills_vector([=](Machine&, const Operation& op, Sources in, Cells& out) {
    const bool is_store = op.operands[0].kind == Operand::Kind::kMemory;
    out = in.a;
    std::copy_n(&in.b.at(is_store ? to : from), kWord, &out.at(is_store ? 0 : to));
  });
}

Semantics insert_element(size_t size) {
  return picks([=](Sources in, size_t at) {
    return at / size == in.immediate % (in.size / size) ? in.b.at(at % size) : in.a.at(at);
  });
}

Semantics extract_element(size_t size, size_t count) {
  return picks([=](Sources in, size_t at) {
    return at < size ? in.b.at(in.immediate % count * size + at) : kZeroCell;
  });
}

Semantics blend(size_t size) {
  return picks([=](Sources in, size_t at) {
    return (in.immediate >> at / size % 8 & 1) != 0 ? in.b.at(at) : in.a.at(at);
  });
}

Semantics broadcast(size_t size) {
  return picks([=](Sources in, size_t at) { return in.b.at(at % size); });
}

void shuffle_bytes(Machine& machine, const Operation& /*op*/, Sources in, Cells& out) {
  for (size_t at = 0; at < in.size; ++at) {
    const Word selector = element_of(machine, in.b, at, 1);
    if (selector.term == nullptr) {
      if (selector.bits < 0x80) out.at(at) = in.a.at(lane_of(at) + selector.bits % kLaneSize);
      continue;
    }
    Word picked = selector.like(0);
    for (size_t from = 0; from < kLaneSize; ++from) {
      picked = choose(equal(selector & 0x8f, selector.like(from)),
                      element_of(machine, in.a, lane_of(at) + from, 1), picked);
    }
    set_element(out, at, picked);
  }
}

void add_shuffles(SemanticsTable& table) {
  for (const bool is_high : {false, true}) {
    const std::string half = is_high ? "unpckh" : "unpckl";
    table['p' + half + "bw"] = unpack(1, is_high);
    table['p' + half + "wd"] = unpack(2, is_high);
    table['p' + half + "dq"] = table[half + "ps"] = unpack(4, is_high);
    table['p' + half + "qdq"] = table[half + "pd"] = unpack(8, is_high);
  }
  table["pshufd"] = shuffle(4, 0, kLaneSize);
  table["pshuflw"] = shuffle(2, 0, kLaneSize);
  table["pshufhw"] = shuffle(2, kWord, kLaneSize);
  table["shufps"] = shuffle(4, 0, kLaneSize, true);
  table["shufpd"] = picks([](Sources in, size_t at) {
    const size_t from = lane_of(at) + (in.immediate >> at / kWord & 1) * kWord + at % kWord;
    return at % kLaneSize < kWord ? in.a.at(from) : in.b.at(from);
  });
  table["pshufb"] = fills_vector(shuffle_bytes);
  table["pslldq"] = picks([](Sources in, size_t at) {
    return at % kLaneSize < in.immediate ? kZeroCell : in.b.at(at - in.immediate);
  });
  table["psrldq"] = picks([](Sources in, size_t at) {
    return at % kLaneSize + in.immediate < kLaneSize ? in.b.at(at + in.immediate) : kZeroCell;
  });
  table["palignr"] = picks([](Sources in, size_t at) {
    const size_t from = at % kLaneSize + in.immediate;
    if (from >= 2 * kLaneSize) return kZeroCell;
    return (from < kLaneSize ? in.b : in.a).at(lane_of(at) + from % kLaneSize);
  });
  table["pblendw"] = blend(2);
  table["pblendd"] = table["blendps"] = blend(4);
}

}  // namespace

void add_vector_moves(SemanticsTable& table) {
  add_shuffles(table);
  for (const char* name : {"movaps", "movups", "movapd", "movupd", "movdqa", "movdqu", "lddqu",
                           "movdqa32", "movdqa64", "movdqu8", "movdqu16", "movdqu32", "movdqu64"})
    table[name] = picks([](Sources in, size_t at) { return in.b.at(at); });
  table["movd"] = move_scalar(4, false);
  table["movq"] = move_scalar(8, false);
  table["movss"] = move_scalar(4, true);
  table["movsd"] = move_scalar(8, true);
  table["movlps"] = table["movlpd"] = move_half(0, 0);
  table["movhps"] = table["movhpd"] = table["movlhps"] = move_half(0, kWord);
  table["movhlps"] = move_half(kWord, 0);
  for (const auto& [letter, size] : {std::pair('b', 1), {'w', 2}, {'d', 4}, {'q', 8}}) {
    table[std::string("pinsr") + letter] = insert_element(size);
    table[std::string("pextr") + letter] = extract_element(size, kLaneSize / size);
    table[std::string("pbroadcast") + letter] = broadcast(size);
  }
  table["broadcastss"] = broadcast(4);
  table["inserti128"] = table["insertf128"] = insert_element(kLaneSize);
  table["extracti128"] = table["extractf128"] = extract_element(kLaneSize, 2);
  table["zeroupper"] = [](Machine& machine, const Operation&) {
    for (size_t reg = 0; reg < kRegisterCount; ++reg)
      std::fill(machine.vectors.at(reg).begin() + kLaneSize, machine.vectors.at(reg).end(),
                kZeroCell);
  };
}

}  // namespace microflow
