#include <cmath>

#include "explain/core/operation_families.h"
#include "explain/parameters/measurements.h"
#include "explain/parameters/timed_loop.h"

// The text once for each of several registers, which it calls \r.
#define EACH_GENERAL(text) MICROFLOW_CODE(".irp r,rax,rdx,r8,r9,r10,r11; " text "; .endr")
#define EACH_VECTOR(text)                                                                        \
  MICROFLOW_CODE(".irp r,xmm2,xmm3,xmm4,xmm5,xmm6,xmm7,xmm8,xmm9,xmm10,xmm11,xmm12,xmm13; " text \
                 "; .endr")
#define VECTOR_FAMILY(name) \
  { EACH_VECTOR(name " \\r, xmm1"), MICROFLOW_CODE(name " xmm0, xmm1") }

namespace microflow {
namespace {

struct FamilyProbe {
  ByteView apart;    // independent instructions; the last is the family's example
  ByteView chained;  // one, which depends on the copy before it; empty if it has no result
  ByteView helper;   // the part of `chained` that only keeps its operand from settling
  bool is_supported = true;
};

std::vector<FamilyProbe> family_probes() {
  return {
      {EACH_GENERAL("add \\r, rcx")},
      {EACH_GENERAL("shl \\r, 3"), MICROFLOW_CODE("shl rax, 3")},
      {MICROFLOW_CODE("imul rdx, rcx, 77"), MICROFLOW_CODE("imul rax, rcx")},
      {MICROFLOW_CODE("lea rdx, [rax+rcx]"), MICROFLOW_CODE("lea rax, [rax+rcx]")},
      {MICROFLOW_CODE("lea rdx, [rax+rcx*4]"), MICROFLOW_CODE("lea rax, [rax+rax*4]")},
      {MICROFLOW_CODE("lea rdx, [rax+rcx*2+1]"), MICROFLOW_CODE("lea rax, [rax+rax*2+1]")},
      {EACH_GENERAL("cmovz \\r, rcx"), MICROFLOW_CODE("cmovz rax, rcx")},
      {MICROFLOW_CODE(".irp r,al,dl,r8b,r9b,r10b,r11b; setz \\r; .endr")},
      {EACH_GENERAL("bsf \\r, rcx"), MICROFLOW_CODE("bsf rax, rax; or rax, rcx"),
       MICROFLOW_CODE("or rax, rcx")},
      {EACH_GENERAL("popcnt \\r, rcx"),
       MICROFLOW_CODE("popcnt rax, rax"),
       {},
       __builtin_cpu_supports("popcnt") != 0},
      {EACH_GENERAL("tzcnt \\r, rcx"),
       MICROFLOW_CODE("tzcnt rax, rax"),
       {},
       __builtin_cpu_supports("bmi") != 0},
      {MICROFLOW_CODE("xor edx, edx; crc32 rdx, rcx"),
       MICROFLOW_CODE("crc32 rax, rcx"),
       {},
       __builtin_cpu_supports("sse4.2") != 0},
      // A division's time depends on its quotient, and these have half as many bits as they may.
      {MICROFLOW_CODE("mov rax, r8; xor edx, edx; div rcx"),
       MICROFLOW_CODE("or rax, r8; xor edx, edx; div rcx"), MICROFLOW_CODE("or rax, r8")},
      {MICROFLOW_CODE("mov eax, r8d; xor edx, edx; div ecx"),
       MICROFLOW_CODE("or eax, r8d; xor edx, edx; div ecx"), MICROFLOW_CODE("or rax, r8")},
      {MICROFLOW_CODE("test rsi, rsi; jz 1f; 1:")},
      {MICROFLOW_CODE(".irp n,0,8,16,24; mov rdx, [rsi+\\n]; .endr")},
      {MICROFLOW_CODE(".irp n,8,16,24,32; mov [rsi+\\n], rcx; .endr")},
      {MICROFLOW_CODE(".irp n,16,32,48; movups [rsi+\\n], xmm1; .endr")},
      {EACH_GENERAL("pmovmskb \\r, xmm1")},
      VECTOR_FAMILY("addsd"),
      VECTOR_FAMILY("mulsd"),
      VECTOR_FAMILY("maxsd"),
      VECTOR_FAMILY("divsd"),
      VECTOR_FAMILY("divss"),
      VECTOR_FAMILY("paddd"),
      VECTOR_FAMILY("pand"),
      VECTOR_FAMILY("punpcklbw"),
      {EACH_VECTOR("sqrtsd \\r, xmm1"), MICROFLOW_CODE("sqrtsd xmm0, xmm0; addsd xmm0, xmm1"),
       MICROFLOW_CODE("addsd xmm0, xmm1")},
      {EACH_VECTOR("sqrtss \\r, xmm1"), MICROFLOW_CODE("sqrtss xmm0, xmm0; addss xmm0, xmm1"),
       MICROFLOW_CODE("addss xmm0, xmm1")},
      {EACH_VECTOR("vfmadd231sd \\r, xmm1, xmm1"),
       MICROFLOW_CODE("vfmadd231sd xmm0, xmm1, xmm1"),
       {},
       __builtin_cpu_supports("fma") != 0},
  };
}

MeasuredOperation measure_family(const FamilyProbe& probe, OwnCore& own_core) {
  std::vector<TracedInstruction> code;
  for (ByteView rest = probe.apart; !rest.empty(); rest = rest.subspan(code.back().bytes.size()))
    code.emplace_back(rest, 0);
  const auto count = std::ranges::count(code, family_of(code.back()), family_of);
  MeasuredOperation measured{code.back().bytes};
  measured.cycles_each = least_cycles(probe.apart, own_core) / static_cast<double>(count);
  if (!probe.chained.empty()) measured.latency = least_cycles(probe.chained, own_core);
  if (!probe.helper.empty()) measured.latency -= least_cycles(probe.helper, own_core);
  measured.latency = std::max(measured.latency, 0.0);
  return measured;
}

}  // namespace

void measure_operations(CoreParameters& core, OwnCore& own_core) {
  core.operations.clear();
  for (const FamilyProbe& probe : family_probes()) {
    if (probe.is_supported) core.operations.push_back(measure_family(probe, own_core));
  }
  const auto whole = [&](ByteView body) {
    return static_cast<Cycle>(std::max(1L, std::lround(least_cycles(body, own_core))));
  };
  core.load_latency.front() = whole(MICROFLOW_CODE("mov rax, [rax]"));
  const Cycle apart =
      whole(MICROFLOW_CODE("addsd xmm0, xmm1")) + whole(MICROFLOW_CODE("mulsd xmm0, xmm1"));
  core.addition_bypass =
      std::max(whole(MICROFLOW_CODE("mulsd xmm0, xmm1; addsd xmm0, xmm1")), apart) - apart;
  // The load uses another base register than the store, so that the core cannot rename memory.
  core.forwarding_latency = whole(MICROFLOW_CODE("mov [rsi+8], dl; movzx edx, byte ptr [rax+8]"));
  core.renames_memory =
      whole(MICROFLOW_CODE("mov [rsi+8], rdx; mov rdx, [rsi+8]; add rdx, rcx")) <= 3;
  core.pairs_two_lines =
      least_cycles(MICROFLOW_CODE("mov [rsi+8], rcx; mov [rsi+72], rcx"), own_core) < 1.5;
  // Three chains, each of which needs an ALU in every cycle. If ports are chosen at dispatch, two
  // of them often get the same one.
  core.binds_ports =
      least_cycles(
          MICROFLOW_CODE(
              "mov rdx, [rsi]; add r8, rcx; add r9, rdx; add r10, r9; test rsi, rsi; jz 1f; 1:"),
          own_core) > 1.1;
  // The model already takes two cycles from a store's result to its write.
  core.failed_forwarding_latency =
      std::max<Cycle>(whole(MICROFLOW_CODE("mov [rsi+8], dl; mov rdx, [rsi+8]")), 3) - 2;
}

}  // namespace microflow

#undef EACH_GENERAL
#undef EACH_VECTOR
#undef VECTOR_FAMILY
