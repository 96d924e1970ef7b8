#include "../property.h"
#include "../snippet.h"
#include "binary/x86/assembler.h"
#include "binary/x86/relocator.h"
#include "sandbox/call_tracer.h"
#include "sandbox/footprint.h"

namespace microflow {
namespace {

constexpr uint64_t kData = 0x1000'0000;

using Spans = std::vector<std::pair<uint64_t, uint64_t>>;

// The accesses outside the stack, as offsets from kData with their sizes.
Spans data_accesses(const Bytes& code, const std::map<Register, uint64_t>& registers) {
  Snippet snippet(code);
  const CheckedCall call = snippet.check(std::nullopt, registers);
  const Workload workload = snippet.workload(call);
  CallTracer tracer(workload);
  Spans spans;
  for (const Access& access : tracer.trace(call).accesses) {
    if (access.range.start.page() != kStackTop.page())
      spans.emplace_back(access.range.start.value() - kData, access.range.size());
  }
  return spans;
}

TEST(Tracer, SeesHiddenAndUnusualAddresses) {
  const std::map<Register, uint64_t> at = {{kRsi, kData}, {kRdi, kData + 200}, {kRcx, 5},
                                           {kRbx, kData}, {kRax, 0x1203},      {kRdx, 130}};
  EXPECT_EQ(data_accesses({0xf3, 0xa5, 0xc3}, at), (Spans{{200, 20}, {0, 20}}));    // rep movsd
  EXPECT_EQ(data_accesses({0xfd, 0xf3, 0xaa, 0xfc, 0xc3}, at), (Spans{{196, 5}}));  // backward
  EXPECT_EQ(data_accesses({0xd7, 0xc3}, at), (Spans{{3, 1}}));                      // xlat
  EXPECT_EQ(data_accesses({0x48, 0x0f, 0xa3, 0x16, 0xc3}, at), (Spans{{16, 8}}));   // bt [rsi], rdx
  EXPECT_EQ(data_accesses({0x0f, 0x1f, 0x06, 0x48, 0x8d, 0x06, 0xc3}, at), Spans{});  // nop; lea
}

TEST(Tracer, SeesOnlyTheElementsThatAMaskSelects) {
  if (!__builtin_cpu_supports("avx2")) GTEST_SKIP() << "this CPU has no AVX2";
  const Bytes set_up = {0xc4, 0xe1, 0xf9, 0x6e, 0xca,   // vmovq xmm1, rdx: the indexes
                        0xc4, 0xe1, 0xf9, 0x6e, 0xd1};  // vmovq xmm2, rcx: the mask
  const auto after_set_up = [&](const Bytes& rest) {
    Bytes code = set_up;
    code.insert(code.end(), rest.begin(), rest.end());
    return data_accesses(code,
                         {{kRsi, kData + 64}, {kRdx, 0xffff'fffe'0000'0007}, {kRcx, ~uint64_t{0}}});
  };
  // vpgatherdd ymm0, [rsi + ymm1 * 4], ymm2
  EXPECT_EQ(after_set_up({0xc4, 0xe2, 0x6d, 0x90, 0x04, 0x8e, 0xc3}), (Spans{{92, 4}, {56, 4}}));
  // vpmaskmovd ymm0, ymm2, [rsi]
  EXPECT_EQ(after_set_up({0xc4, 0xe2, 0x6d, 0x8c, 0x06, 0xc3}), (Spans{{64, 8}}));
  if (!__builtin_cpu_supports("avx512bw")) return;
  // kmovq k1, rdx; vmovdqu8 zmm0{k1}, [rsi]
  EXPECT_EQ(after_set_up({0xc4, 0xe1, 0xfb, 0x92, 0xca, 0x62, 0xf1, 0x7f, 0x49, 0x6f, 0x06, 0xc3}),
            (Spans{{64, 3}, {97, 31}}));
}

// What the test above cannot run on every CPU.
TEST(Tracer, LogsAndReadsAvx512Operands) {
  const TracedInstruction masked(Bytes{0x62, 0xf1, 0x7f, 0x49, 0x6f, 0x06},
                                 0);  // vmovdqu8 zmm0{k1}, [rsi]
  Trace trace;
  trace.add_accesses(masked, 0, std::array<uint64_t, 2>{kData, 0b1110}, 0);
  ASSERT_EQ(trace.accesses.size(), 1U);
  EXPECT_EQ(trace.accesses[0].range, (AddressRange{Address(kData + 1), Address(kData + 4)}));
  EXPECT_EQ(disassemble(Assembler().store_wide(kRax, 8, masked.wide_registers.at(0)).code(), 0),
            "kmovq [rax+0x08], k1");

  // vpgatherdd zmm0{k1}, [rsi + zmm17 * 4]
  const TracedInstruction gather(Bytes{0x62, 0xf2, 0x7d, 0x41, 0x90, 0x04, 0x8e}, 0);
  EXPECT_EQ(gather.operands.at(0).element_count, 16);
  EXPECT_EQ(disassemble(Assembler().store_wide(kRcx, 0, gather.wide_registers.at(1)).code(), 0),
            "vmovdqu64 zmmword ptr [rcx], zmm17");

  // vmovdqu64 zmm0, [rip + 0x40]
  const PortableInstruction moved =
      make_portable(Bytes{0x62, 0xf1, 0xfe, 0x48, 0x6f, 0x05, 0x40, 0, 0, 0}, 0x1000);
  EXPECT_EQ(disassemble(moved.code, 0), "vmovdqu64 zmm0, zmmword ptr [rsi]");
  EXPECT_EQ(moved.target, 0x104aU);
}

TEST(Tracer, StopsAtItsLimitAndCarriesOn) {
  Snippet snippet({0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3});  // again: dec rdi; jnz again; ret
  CheckedCall call = snippet.check(std::nullopt, {{kRdi, 2 * TraceLimit().words}});
  const Workload workload = snippet.workload(call);
  CallTracer tracer(workload);
  EXPECT_FALSE(tracer.trace(call).is_whole);
  call.input.registers[kRdi] = 10;
  EXPECT_EQ(tracer.trace(call).instruction_count, 21U);
}

// Flags, the red zone and every register must survive the logging between any two instructions.
PROPERTY(Tracer, AgreesWithSteppingOnRandomCode, ()) {
  static const std::vector<Bytes> kPieces = {
      {0x48, 0x01, 0xc8},                          // add rax, rcx
      {0x48, 0x13, 0x06},                          // adc rax, [rsi]
      {0x48, 0x89, 0x46, 0x08},                    // mov [rsi + 8], rax
      {0x48, 0x89, 0x44, 0x24, 0xf0},              // mov [rsp - 16], rax
      {0x48, 0x1b, 0x4c, 0x24, 0xf0},              // sbb rcx, [rsp - 16]
      {0x03, 0x05, 0xfa, 0xff, 0xff, 0xff},        // add eax, [rip - 6]
      {0x50, 0x59},                                // push rax; pop rcx
      {0x72, 0x03, 0x48, 0xd1, 0xc0},              // jc over; rol rax, 1
      {0xe3, 0x03, 0x48, 0xf7, 0xd8},              // jrcxz over; neg rax
      {0xe8, 0, 0, 0, 0, 0x5a},                    // call next; pop rdx
      {0x48, 0x8d, 0x15, 2, 0, 0, 0, 0xff, 0xe2},  // lea rdx, [next]; jmp rdx
      {0xe8, 2, 0, 0, 0, 0xeb, 0x01, 0xc3},        // call f; jmp next; f: ret
      {0x48, 0x11, 0xd0},                          // adc rax, rdx
  };
  Bytes code = {0x31, 0xc0};  // xor eax, eax
  for (int count = pick(1, 40); count > 0; --count) {
    const Bytes& piece = kPieces[pick<size_t>(0, kPieces.size())];
    code.insert(code.end(), piece.begin(), piece.end());
  }
  code.push_back(0xc3);
  Snippet snippet(code);
  const CheckedCall call =
      snippet.check(std::nullopt, {{kRsi, kData}, {kRcx, pick<uint64_t>(0, UINT64_MAX)}});
  const Workload workload = snippet.workload(call);
  CallTracer tracer(workload);
  const Trace copied = tracer.trace(call);
  const Trace& stepped = tracer.step(call);
  RC_ASSERT(copied.instruction_addresses() == stepped.instruction_addresses());
  RC_ASSERT(copied.accesses == stepped.accesses);
}

TEST(Footprint, FollowsAnArgumentThroughMemoryAndRegisters) {
  Snippet snippet({0x57,                            // push rdi
                   0x8b, 0x06,                      // mov eax, [rsi]
                   0x59,                            // pop rcx
                   0x8b, 0x81, 0x80, 0, 0, 0,       // mov eax, [rcx + 128]
                   0x8b, 0x44, 0x86, 0x40, 0xc3});  // mov eax, [rsi + rax * 4 + 64]; ret
  const CheckedCall call = snippet.check(std::nullopt, {{kRdi, kData}, {kRsi, kData + 1024}});
  const Workload workload = snippet.workload(call);
  CallTracer tracer(workload);
  std::map<uint64_t, int> sources;
  for (const Line& line :
       footprint_of(tracer.trace(call), call, {{.registers = mask_of(kRdi)}}).lines) {
    if (!line.is_code) sources[line.address.value() - kData] = line.source < 0 ? -1 : 0;
  }
  EXPECT_EQ(sources, (std::map<uint64_t, int>{{128, 0}, {1024, -1}, {1088, -1}}));
}

}  // namespace
}  // namespace microflow
