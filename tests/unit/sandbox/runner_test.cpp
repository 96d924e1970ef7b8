// Machine code that tries each way of ending a call, in a real runner.
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "property.h"
#include "replay/calibration.h"
#include "replay/timing.h"
#include "snippet.h"

namespace microflow {
namespace {

void expect_ending(const Bytes& code, Status status, const std::string& detail,
                   const std::map<Register, uint64_t>& registers = {}) {
  Snippet snippet(code);
  // Twice, since whatever ended the first must not affect the next.
  for (int i = 0; i < 2; ++i) {
    const Verdict verdict = snippet.check(0, registers).verdict;
    EXPECT_EQ(verdict.status, status) << verdict.detail;
    EXPECT_NE(verdict.detail.find(detail), std::string::npos) << verdict.detail;
  }
}

TEST(Runner, LabelsEachWayOfEnding) {
  expect_ending({0x31, 0xc0, 0xc3}, Status::kVerified, "");
  expect_ending({0xb0, 0x01, 0xc3}, Status::kDiverged,
                "returned 0x1 where production returned 0x0");
  expect_ending({0xc3}, Status::kUnchecked, "");
  expect_ending({0x0f, 0x0b}, Status::kFault, "illegal instruction");
  expect_ending({0xcc}, Status::kFault, "breakpoint");
  expect_ending({0xf4}, Status::kFault, "`hlt`");
  expect_ending({0xf7, 0xf1}, Status::kFault, "arithmetic");                  // div ecx
  expect_ending({0x8b, 0x07}, Status::kFault, "missing", {{kRdi, 0x20000}});  // mov eax, [rdi]
  expect_ending({0x89, 0x07}, Status::kFault, "invalid", {{kRdi, kCode.value()}});
  expect_ending({0xeb, 0xfe}, Status::kTimeout, "still running");
  expect_ending({0x0f, 0x05}, Status::kSyscall, "execve", {{kRax, SYS_execve}});
  expect_ending({0xfd, 0x31, 0xc0, 0xc3}, Status::kVerified, "");  // std
}

TEST(Runner, StopsACallThatTouchesTooMuch) {
  // again: mov eax, [rdi]; add rdi, 4096; jmp again
  expect_ending({0x8b, 0x07, 0x48, 0x81, 0xc7, 0, 0x10, 0, 0, 0xeb, 0xf5}, Status::kNotCaptured,
                "limit of 4,096 pages", {{kRdi, 0x10000000}});
}

TEST(Runner, SurvivesCodeThatScribblesOnIt) {
  Snippet fill({0xf3, 0xaa, 0x31, 0xc0, 0xc3});  // rep stosb; xor eax, eax; ret
  for (const uint64_t byte : {0x00, 0x01, 0xff}) {
    fill.check(0, {{kRdi, runner::kSharedAddress}, {kRcx, sizeof(runner::Shared)}, {kRax, byte}});
    EXPECT_EQ(fill.check(0).verdict.status, Status::kVerified);
    EXPECT_EQ(fill.check(1).verdict.status, Status::kDiverged);
  }
}

// Recorded code can find the runner's own `syscall` instruction, and call it.
TEST(Runner, TheFilterHoldsAtTheRunnersOwnGate) {
  const Bytes code = {
      0x48, 0xff, 0xc3,                    // again: inc rbx
      0x81, 0x3b, 0x08, 0x0f, 0x05, 0xc3,  // cmp dword [rbx], the end of a mov, syscall and ret
      0x75, 0xf5,                          // jne again
      0x48, 0xff, 0xc3,                    // inc rbx
      0x48, 0x89, 0xe8,                    // mov rax, rbp
      0xff, 0xe3,                          // jmp rbx
  };
  const auto at_gate = [&](uint64_t number, uint64_t first) {
    return std::map<Register, uint64_t>{{kRbx, runner::kBase}, {kRbp, number}, {kRdi, first}};
  };
  expect_ending(code, Status::kVerified, "", at_gate(SYS_mprotect, 0));  // it is the gate
  expect_ending(code, Status::kSyscall, "getppid", at_gate(SYS_getppid, 0));
  expect_ending(code, Status::kSyscall, "openat", at_gate(SYS_openat, 0));
  expect_ending(code, Status::kSyscall, "write", at_gate(SYS_write, 1));
  expect_ending(code, Status::kSyscall, "mmap", at_gate(SYS_mmap, 0));
  expect_ending(code, Status::kFault, "brought down", at_gate(SYS_exit_group, 0));
}

TEST(Timing, RestoresMemoryBeforeEveryCall) {
  // inc qword [rdi]; mov rax, [rdi]; ret
  Snippet snippet({0x48, 0xff, 0x07, 0x48, 0x8b, 0x07, 0xc3});
  const CheckedCall call = snippet.check(1, {{kRdi, 0x10000fc0}});
  ASSERT_EQ(call.verdict.status, Status::kVerified);
  EXPECT_TRUE(call.verdict.wrote_long_lived);
  CheckedCall unrestored = call;
  for (NeededPage& page : unrestored.pages) page.changed = 0;

  TimingSession session(snippet.workload(call));
  // More than fit in one batch.
  const auto timings = session.run(std::vector<Shot>(20000, {&call, 1}));
  EXPECT_TRUE(std::ranges::none_of(timings, [](const Timing& t) { return t.failure.has_value(); }));
  EXPECT_TRUE(session.run(std::vector<Shot>(2, {&unrestored})).back().failure);
}

TEST(Timing, GaugesAroundTheShotsThatAskAndSomeOthers) {
  Snippet snippet({0xc3});
  const CheckedCall call = snippet.check(std::nullopt, {});
  TimingSession session(snippet.workload(call));
  session.run(std::vector<Shot>(64, {&call}));
  const size_t sampled = session.widths().size();
  EXPECT_GE(sampled, 4U);
  EXPECT_LT(sampled, 64U);
  // More than fit in one batch.
  const auto timings = session.run(std::vector<Shot>(12000, {.call = &call, .is_gauged = true}));
  EXPECT_GE(session.widths().size(), sampled + timings.size());
  EXPECT_GT(std::ranges::count_if(timings, [](const Timing& t) { return t.width > 0; }), 6000);
}

TEST(Timing, DeepensTheFirstScrubOfAPassAndAFewMore) {
  Snippet snippet({0xc3});
  const CheckedCall call = snippet.check(std::nullopt, {});
  std::mt19937_64 random(1);
  const Preparation scrub = plan_actions({}, {.branches = Branches::kCold}, {}, random);
  std::vector<Shot> pass(100, {.call = &call, .preparation = scrub});
  pass.front().preparation = {};
  deepen_some_scrubs(pass);
  const auto is_deep = [&](const Shot& shot) {
    return shot.preparation.actions.size() > scrub.actions.size();
  };
  EXPECT_TRUE(pass[0].preparation.actions.empty());
  EXPECT_TRUE(is_deep(pass[1]));
  EXPECT_EQ(std::ranges::count_if(pass, is_deep), 16);
  EXPECT_FALSE(TimingSession(snippet.workload(call)).run(pass).at(1).failure);
}

TEST(OwnCore, LearnsTheFullWidthFromSeveralReadingsInARow) {
  OwnCore core;
  core.learn(std::array{3.0, 9.5, 3.1, 12.0, 12.0, 3.0});
  EXPECT_TRUE(core.is_full(4));
  core.learn(std::array{3.0, 5.7, 5.9, 5.6, 5.8});
  EXPECT_TRUE(core.is_full(5.95));
  EXPECT_EQ(core.shared_share(std::array{6.05, 5.8, 4.0, 9.0}), 0.75);
}

TEST(OwnCore, MeasuresOnceWithoutPatience) {
  int count = 0;
  EXPECT_EQ(OwnCore().undisturbed([&] { return ++count; }), 1);
}

TEST(Timing, FlagsAnInterruptedCallAfterItsRetries) {
  // Far more turns than fit between two timer interrupts. again: dec rdi; jnz again; ret
  Snippet snippet({0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3});
  CheckedCall call = snippet.check(std::nullopt, {{kRdi, 1}});
  call.limit_ns = 60 * kSecond;
  TimingSession session(snippet.workload(call));
  EXPECT_FALSE(session.run(std::vector<Shot>(1, {&call})).front().is_disturbed);
  call.input.registers[kRdi] = 300'000'000;
  OwnCore own_core;
  EXPECT_EQ(session.run(std::vector<Shot>(1, {&call})).front().is_disturbed,
            calibrate(own_core).detects_interrupts);
}

PROPERTY(Timing, CoalescedRangesCoverEveryPage, (const std::set<uint16_t>& numbers)) {
  std::set<Address> pages;
  for (const uint64_t number : numbers) pages.insert(Address((16 + number * number) * kPageSize));
  const size_t limit = pick(1, 20);
  const auto ranges = coalesce(pages, limit);
  RC_ASSERT(ranges.size() <= limit);
  for (const Address page : pages) {
    RC_ASSERT(std::ranges::count_if(ranges, [&](AddressRange r) { return r.contains(page); }) == 1);
  }
}

}  // namespace
}  // namespace microflow
