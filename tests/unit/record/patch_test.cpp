// Capstone, which shares no code with the product's decoder, checks the jumps and the stubs on the
// real code of this test's own libraries.
#include <capstone/capstone.h>
#include <unistd.h>

#include <algorithm>

#include "../property.h"
#include "base/text.h"
#include "record/patch/jump_planner.h"
#include "record/patch/stub_code.h"
#include "target/process_code.h"

namespace microflow {
namespace {

struct SecondOpinion {
  uint64_t address = 0;
  uint64_t size = 0;
  std::string mnemonic;
  std::string operands;  // with any address that is relative to rip made absolute
};

std::vector<SecondOpinion> decode_with_capstone(ByteView code, uint64_t address) {
  csh handle = 0;
  cs_open(CS_ARCH_X86, CS_MODE_64, &handle);
  cs_option(handle, CS_OPT_DETAIL, CS_OPT_ON);
  cs_insn* decoded = nullptr;
  const size_t count = cs_disasm(handle, code.data(), code.size(), address, 0, &decoded);
  std::vector<SecondOpinion> instructions;
  for (const cs_insn& each : std::span(decoded, count)) {
    std::string operands = each.op_str;
    const cs_x86& x86 = each.detail->x86;
    for (const cs_x86_op& operand : std::span(x86.operands, x86.op_count)) {
      if (operand.type != X86_OP_MEM || operand.mem.base != X86_REG_RIP) continue;
      const size_t start = operands.find("rip");
      operands.replace(start, operands.find(']', start) - start,
                       Address(each.address + each.size + operand.mem.disp).hex());
    }
    instructions.push_back({each.address, each.size, each.mnemonic, operands});
  }
  cs_free(decoded, count);
  cs_close(&handle);
  return instructions;
}

// The jump lands where a landing is planned, whichever following instructions have breakpoints.
void check_landings(const PlannedJump& jump, const std::set<uint64_t>& starts) {
  for (unsigned breakpoints = 0; breakpoints < 32; breakpoints += 2) {
    Bytes code(jump.original.begin(), jump.original.begin() + stub::kJumpSize);
    code.front() = 0xe9;
    for (size_t offset = 1; offset < code.size(); ++offset) {
      if ((breakpoints >> offset & 1) != 0 && starts.contains(jump.address.value() + offset))
        code[offset] = 0xcc;
    }
    const SecondOpinion patched = decode_with_capstone(code, jump.address.value()).at(0);
    EXPECT_EQ(patched.mnemonic, "jmp");
    EXPECT_EQ(std::ranges::count(jump.landings, patched.operands, &Address::hex), 1);
  }
}

// The stub ends with the instruction that the jump has replaced, and goes on after it.
void check_moved_instruction(const PlannedJump& jump, const StubArea& area) {
  const Address start = area.code().start + kPageSize;
  const StubCode stub = generate_stub(jump, area, start);
  std::vector<SecondOpinion> code =
      decode_with_capstone(ByteView(stub.bytes).subspan(stub.entry - start), stub.entry.value());
  ASSERT_EQ(code.back().address + code.back().size, start.value() + stub.bytes.size());
  const SecondOpinion original = decode_with_capstone(jump.original, jump.address.value()).at(0);
  if (!original.mnemonic.ends_with("ret") && original.mnemonic != "jmp") {
    EXPECT_EQ(code.back().mnemonic, "jmp");
    EXPECT_EQ(code.back().operands, (jump.address + original.size).hex());
    code.pop_back();
  }
  EXPECT_EQ(code.back().mnemonic, original.mnemonic.starts_with('j') ? "jmp" : original.mnemonic);
  EXPECT_EQ(code.back().operands, original.operands);
}

TEST(Patch, CapstoneAgreesOnEveryJumpAndStubInALibrary) {
  const auto self = std::make_shared<const Process>(::getpid());
  ObjectCache cache;
  const auto library = cache.mapped_as(*self, "libz.so.1");
  ASSERT_NE(library, nullptr);
  const uint64_t bias = load_bias(library->file(), *self).value();
  std::vector<FunctionPlan> plans;
  for (const FunctionSymbol& symbol : library->symbols())
    plans.push_back(plan_probes({library, symbol, symbol.name}, plans.size(), CaptureMode::kLive));
  JumpPlanner planner = plan_jumps(JumpPlanner(self, {}), plans);
  const std::vector<PlannedJump> jumps = planner.take_jumps();
  ASSERT_GT(jumps.size(), 20U);

  Address last_end;
  for (const PlannedJump& jump : jumps) {
    SCOPED_TRACE(Address(jump.address.value() - bias).hex());
    EXPECT_GE(jump.address, std::exchange(last_end, jump.address + stub::kJumpSize));
    const CodeRange range = library->range_holding(jump.address.value() - bias).value();
    const ByteView function = library->file().code_from(range.start);
    std::set<uint64_t> starts;
    for (const SecondOpinion& each : decode_with_capstone(
             function.first(std::min(function.size(), range.end - range.start + 32)),
             range.start + bias)) {
      starts.insert(each.address);
      const bool is_overwritten = jump.landings.empty() && each.address > jump.address.value() &&
                                  each.address < last_end.value();
      EXPECT_TRUE(!is_overwritten || each.mnemonic == "nop" || each.mnemonic == "int3");
    }
    EXPECT_TRUE(starts.contains(jump.address.value()));
    if (!jump.landings.empty()) check_landings(jump, starts);
    check_moved_instruction(jump, planner.areas().at(0));
  }
}

TEST(FreeSpace, KeepsOutOfTheWayOfTheHeapAndTheStack) {
  FreeSpace space(parse_memory_map("555500000000-555500010000 r-xp 0 0:0 1 /program\n"
                                   "555501000000-555502000000 rw-p 0 0:0 0 [heap]\n"
                                   "7ffd00000000-7ffd00020000 rw-p 0 0:0 0 [stack]\n"),
                  Address(0x5555'0100'0000), 8 << 20);
  const auto use_of = [&](uint64_t page) { return space.use_of(page_range(Address(page))); };
  EXPECT_EQ(use_of(0x5554'c000'0000), FreeSpace::Use::kFree);
  EXPECT_EQ(use_of(0x5555'0000'f000), FreeSpace::Use::kNone);
  EXPECT_EQ(use_of(0x5555'0400'0000), FreeSpace::Use::kNone);
  EXPECT_EQ(use_of(0x5555'4800'0000), FreeSpace::Use::kLastResort);
  EXPECT_EQ(use_of(0x7ffc'ff90'0000), FreeSpace::Use::kNone);
  EXPECT_EQ(use_of(0x1000), FreeSpace::Use::kNone);
  EXPECT_EQ(use_of(0xffff'ffff'c000'0000), FreeSpace::Use::kNone);

  const AddressRange first = space.take_near(Address(0x5555'0000'0000), 1 << 16).value();
  const AddressRange second = space.take_near(Address(0x5555'0000'0000), 1 << 16).value();
  EXPECT_EQ(first.size(), 1U << 16);
  EXPECT_FALSE(first.overlaps(second));
  EXPECT_EQ(space.use_of(second), FreeSpace::Use::kNone);
}

}  // namespace
}  // namespace microflow
