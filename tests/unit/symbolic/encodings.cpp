#include "encodings.h"

#include "binary/x86/instruction.h"

namespace microflow {
namespace {

// The prefix and escape byte sequences that can come before an opcode.
std::vector<Bytes> opcode_prefixes(std::mt19937_64& random) {
  const auto byte = [](uint64_t value) { return static_cast<uint8_t>(value); };
  const std::array<Bytes, 4> legacy = {Bytes{}, {0x66}, {0xf3}, {0xf2}};
  const std::array<Bytes, 4> escapes = {Bytes{}, {0x0f}, {0x0f, 0x38}, {0x0f, 0x3a}};
  std::vector<Bytes> prefixes;
  for (unsigned form = 0; form < 32; ++form) {
    const unsigned kind = form % 4;
    const unsigned map = form / 4 % 4;
    const unsigned wide = form / 16;
    Bytes& bytes = prefixes.emplace_back(legacy.at(kind));
    if (wide != 0 || random() % 2 == 0) bytes.push_back(byte(0x40 | wide << 3 | random() % 8));
    bytes.insert(bytes.end(), escapes.at(map).begin(), escapes.at(map).end());
    // Most VEX forms take no third register, and then must have all ones in its field.
    const uint64_t last = wide << 7 | (random() % 2 == 0 ? 15 : random() % 16) << 3 | kind;
    if (map > 0)
      prefixes.push_back({0xc4, byte(random() % 8 << 5 | map), byte(last | random() % 2 << 2)});
    if (map == 1) prefixes.push_back({0x62, 0xf1, byte(last | 4), byte(random() % 2 << 5 | 8)});
  }
  return prefixes;
}

// What the manuals leave undefined, and no compiler emits.
bool is_undefined_form(const Operation& op) {
  const Operand first = op.operands.empty() ? Operand() : op.operands[0];
  if (op.mnemonic == "bswap" || op.mnemonic == "shld" || op.mnemonic == "shrd")
    return first.size == 2;
  if (op.mnemonic == "cmpxchg") return first.kind != Operand::Kind::kMemory;
  return op.is_string && op.repeat > Operation::Repeat::kAlways && op.flags_written == 0;
}

// Whether the instruction has a rep prefix with no defined effect. CPUs treat those differently.
bool has_idle_prefix(ByteView code, const Operation& op) {
  if (op.mnemonic == "pause") return code[1] != 0x90;
  const auto without = decode_operation(code.subspan(1), 0);
  return (code[0] == 0xf2 || code[0] == 0xf3) && !op.is_string && without &&
         without->mnemonic == op.mnemonic && without->is_unusual == op.is_unusual;
}

bool has_placeable_addresses(const Operation& op) {
  // The bit number is added to the address, so it must not share a register with the address.
  if (op.mnemonic.starts_with("bt") && op.operands[1].kind == Operand::Kind::kGeneral &&
      (op.operands[0].base == op.operands[1].number ||
       op.operands[0].index == op.operands[1].number))
    return false;
  return std::ranges::all_of(op.operands, [&](const Operand& each) {
    const bool shares_stack =
        each.base == kRsp && &each != &op.operands[0] && op.operands[0].base == kRsp;
    return each.kind != Operand::Kind::kMemory ||
           (each.base && each.base != each.index && !shares_stack && !each.is_thread_local);
  });
}

}  // namespace

std::map<const Semantics*, std::vector<Bytes>> find_encodings(std::mt19937_64& random) {
  std::map<const Semantics*, std::vector<Bytes>> found;
  const auto add = [&](ByteView code) {
    const auto operation = decode_operation(code, 0);
    const Semantics* semantics = operation ? semantics_of(*operation) : nullptr;
    if (semantics != nullptr && !is_undefined_form(*operation) &&
        !has_idle_prefix(code, *operation) && has_placeable_addresses(*operation))
      found[semantics].emplace_back(code.begin(), code.begin() + decode(code, 0).value().length);
  };
  // Random operands would seldom produce these encodings.
  for (const Bytes& code : {Bytes{0xf3, 0x0f, 0x1e, 0xfa},
                            {0xf3, 0x90},
                            {0xc5, 0xf8, 0x77},
                            {0x0f, 0xae, 0xe8},
                            {0x0f, 0xae, 0xf0},
                            {0x0f, 0xae, 0xf8}})
    add(code);
  // The reg field of the ModRM byte may extend the opcode, and its mod field chooses between memory
  // and a register. Try every reg value with both.
  for (unsigned pass = 0; pass < 16; ++pass) {
    for (Bytes code : opcode_prefixes(random)) {
      const size_t start = code.size();
      code.resize(start + 2 + kWord);
      for (unsigned opcode = 0; opcode < 256; ++opcode) {
        const uint64_t rest = awkward_number(random);
        code[start] = opcode;
        code[start + 1] = (pass < 8 ? 0xc0 : 0x40) | pass % 8 << 3 | random() % 8;
        std::memcpy(&code[start + 2], &rest, kWord);
        add(code);
      }
    }
  }
  return found;
}

}  // namespace microflow
