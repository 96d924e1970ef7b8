// Machine code that tries each way of ending a call, in a real runner.
#include <sys/mman.h>
#include <sys/syscall.h>

#include "../property.h"
#include "../snippet.h"
#include "base/clock.h"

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

}  // namespace
}  // namespace microflow
