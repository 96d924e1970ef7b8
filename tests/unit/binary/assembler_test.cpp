#include "binary/x86/assembler.h"

#include "../property.h"
#include "binary/x86/instruction.h"
#include "binary/x86/relocator.h"

namespace microflow {
namespace {

PROPERTY(Assembler, AJumpDecodesToItsTargetOrIsRefused, ()) {
  const Address from(pick<uint64_t>(1ULL << 34, 1ULL << 46));
  const int64_t distance = pick(int64_t{-1} << 32, int64_t{1} << 32) >> pick(0, 32);
  const Address to = from + Assembler::kJumpSize + distance;
  Assembler code(from);
  const bool is_refused = !error_from([&] { code.jump(to); }).empty();
  RC_ASSERT(is_refused == (distance != static_cast<int32_t>(distance)));
  if (!is_refused) RC_ASSERT(decode(code.code(), from.value()).value().target == to.value());
}

TEST(Assembler, EachConditionIsTheOneThatWasAskedFor) {
  for (uint8_t condition = 0; condition < 16; ++condition) {
    const Bytes code = Assembler(Address(100)).short_jump_if(condition, Address(90)).code();
    EXPECT_EQ(code.size(), Assembler::kShortJumpSize);
    EXPECT_EQ(decode(code, 100).value().condition, condition);
  }
}

TEST(Assembler, LoadsTheDestinationOfEachFormOfIndirectJump) {
  const std::map<Bytes, Bytes> loads = {
      {{0x41, 0xff, 0xe3}, Assembler().emit(Mnemonic::kMov, {kRax, kR11}).code()},
      {{0x43, 0xff, 0x64, 0xec, 0x08}, {0x4b, 0x8b, 0x44, 0xec, 0x08}},  // [r12 + r13 * 8 + 8]
      {{0xff, 0x24, 0xc5, 0, 0x10, 0, 0}, {0x48, 0x8b, 0x04, 0xc5, 0, 0x10, 0, 0}},  // a jump table
      {{0x64, 0xff, 0x14, 0x25, 0x10, 0, 0, 0},
       {0x64, 0x48, 0x8b, 0x04, 0x25, 0x10, 0, 0, 0}}};  // fs:[16]
  for (const auto& [jump, load] : loads)
    EXPECT_EQ(disassemble(load_destination(jump, 0).code, 0), disassemble(load, 0));
}

}  // namespace
}  // namespace microflow
