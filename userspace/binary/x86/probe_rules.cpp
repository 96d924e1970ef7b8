#include "binary/x86/probe_rules.h"

#include <algorithm>
#include <initializer_list>

#include "base/text.h"
#include "binary/x86/zydis.h"
#include "os/host.h"

namespace microflow {
namespace {

bool is_among(uint8_t byte, std::initializer_list<uint8_t> bytes) {
  return std::ranges::find(bytes, byte) != bytes.end();
}

bool has_any_prefix(const ZydisDecodedInstruction& info, std::initializer_list<uint8_t> bytes) {
  return std::any_of(info.raw.prefixes, info.raw.prefixes + info.raw.prefix_count,
                     [&](const auto& prefix) { return is_among(prefix.value, bytes); });
}

bool has_one_byte_opcode(const ZydisDecodedInstruction& info, std::initializer_list<uint8_t> any) {
  return info.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && is_among(info.opcode, any);
}

// Attaching to one of these fails with ENOTSUPP. Traps and system calls are dealt with elsewhere.
bool is_refused_by_kernel(const zydis::Decoded& decoded, const Instruction& instruction) {
  const ZydisDecodedInstruction& info = decoded.info;
  // The prefixes for lock and for the segments es, cs, ss and ds.
  if (has_any_prefix(info, {0xf0, 0x26, 0x2e, 0x36, 0x3e})) return true;
  // An operand-size prefix on a branch, as in the padded call of __tls_get_addr.
  if (instruction.has_target() && has_any_prefix(info, {0x66})) return true;
  // ins, outs, iret, cli and sti.
  if (has_one_byte_opcode(info, {0x6c, 0x6d, 0x6e, 0x6f, 0xcf, 0xfa, 0xfb})) return true;
  // A move to ss delays the trap that ends a single step.
  if (has_one_byte_opcode(info, {0x8e}) && decoded.operands[0].reg.value == ZYDIS_REGISTER_SS)
    return true;
  // The groups that hold rdtscp, xgetbv, the fences and stmxcsr, and some privileged opcodes. The
  // kernel's table forbids them, though most versions fail to consult it.
  return info.opcode_map == ZYDIS_OPCODE_MAP_0F &&
         is_among(info.opcode, {0x00, 0x01, 0x06, 0x08, 0x09, 0x30, 0x37, 0x78, 0x79, 0xae});
}

// The kernel accepts a probe on these instructions, but then breaks the program or fires the probe
// more than once.
bool is_mishandled_by_kernel(const ZydisDecodedInstruction& info, const Instruction& instruction) {
  // Some kernels look only at the opcode byte of a VEX or EVEX instruction, and then emulate it as
  // if it were a jump or a push.
  if (info.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY) return true;
  // Newer kernels turn a probe on a long nop into a call to a trampoline page that they map. Older
  // kernels treat everything with opcode 0x90 as a nop, even `xchg rax, r8`.
  if (info.length > 1 && (info.mnemonic == ZYDIS_MNEMONIC_NOP || has_one_byte_opcode(info, {0x90})))
    return true;
  // A stepped pushf saves the trap flag, and the program dies of SIGTRAP once it restores that.
  if (has_one_byte_opcode(info, {0x9c})) return true;
  // A single step runs one round of a repeated string instruction, and the probe then fires again.
  if ((info.attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE)) !=
      0) {
    return true;
  }
  // The single step would abort every transaction.
  if (info.mnemonic == ZYDIS_MNEMONIC_XBEGIN) return true;
  return instruction.is_call() && host_offers_shadow_stacks();
}

}  // namespace

bool host_offers_shadow_stacks() {
  static const bool kOffers = [] {
    const std::string features = this_host().cpu_features;
    // If /proc/cpuinfo cannot be read, assume that shadow stacks are offered.
    return features.empty() || std::ranges::count(split(features, ' '), "user_shstk") > 0;
  }();
  return kOffers;
}

ProbeKind zydis::probe_kind_of(const Decoded& decoded, const Instruction& instruction) {
  const ZydisDecodedInstruction& info = decoded.info;
  if (instruction.flow == Flow::kStop || instruction.enters_kernel ||
      is_refused_by_kernel(decoded, instruction) || is_mishandled_by_kernel(info, instruction)) {
    return ProbeKind::kUnprobeable;
  }
  if (instruction.condition) return ProbeKind::kBranch;
  if (instruction.flow == Flow::kJump) return ProbeKind::kJump;
  if (instruction.flow == Flow::kCall) return ProbeKind::kCall;
  if (info.mnemonic == ZYDIS_MNEMONIC_NOP) return ProbeKind::kNop;
  const bool plain = info.length == 1 || (info.length == 2 && info.raw.prefixes[0].value == 0x41);
  if (info.mnemonic == ZYDIS_MNEMONIC_PUSH && (info.opcode & 0xf8) == 0x50 && plain) {
    return ProbeKind::kPush;
  }
  return ProbeKind::kStepped;
}

}  // namespace microflow
