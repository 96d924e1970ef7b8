// Runs recorded code and gets control back, however it ends.
//
// A trap leaves its signal frame on the alternate stack and jumps back to the runner. No other
// signal is ever handled, so the frame stays intact while the parent supplies a missing page, and
// the call can then go on from it.
#include "runner/call.h"

#include <asm/prctl.h>
#include <linux/audit.h>

#include <csignal>
#include <cstddef>

#include "runner/emulation.h"
#include "runner/system.h"

using microflow::runner::CallInput;
using microflow::runner::CallOutput;

extern "C" {
alignas(64) CallInput call_input;
alignas(64) CallOutput call_output;

void enter_call();
void resume_call(ucontext_t* context);
[[noreturn]] void leave_call();
void return_from_signal();
void empty_function();
}

static_assert(offsetof(CallInput, xmm) == 128 && offsetof(CallInput, mxcsr) == 256 &&
              offsetof(CallInput, entry) == 264 && offsetof(CallInput, extra_calls) == 280);
static_assert(offsetof(CallOutput, xmm) == 16 && offsetof(CallOutput, start_ticks) == 48 &&
              offsetof(CallOutput, end_ticks) == 56 && offsetof(CallOutput, segment) == 64);

namespace microflow::runner {
namespace {

constexpr int kPageFaultVector = 14;
constexpr int kWriteFault = 2;
constexpr int kCrashedStatus = 255;

// Large enough for a signal frame with AMX state.
alignas(64) std::array<uint8_t, 128 << 10> signal_stack;
alignas(64) std::array<uint64_t, 8> empty_function_stack;

bool has_wrfsbase = false;
volatile bool in_call = false;
ucontext_t* trapped_context = nullptr;
Trap trap;
uint64_t emulated_system_calls = 0;
uint64_t emulation_ticks = 0;

void note_step(gregset_t& registers) {
  constexpr int64_t kTrapFlag = 0x100;
  constexpr std::array kOrder = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                 REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                 REG_R12, REG_R13, REG_R14, REG_R15};
  SteppedInstruction* step = (*pointer_to<SteppedInstruction*>(kToolsAddress))++;
  step->address = registers[REG_RIP];
  for (size_t index = 0; index < kOrder.size(); ++index)
    step->registers[index] = registers[kOrder[index]];
  // The call has returned.
  if (step->address - kBase < kToolsAddress - kBase) registers[REG_EFL] &= ~kTrapFlag;
}

void on_trap(int signal, siginfo_t* info, void* raw_context) {
  const uint64_t start = __builtin_ia32_rdtsc();
  if (!in_call) exit_with(kCrashedStatus);
  auto* context = static_cast<ucontext_t*>(raw_context);
  gregset_t& registers = context->uc_mcontext.gregs;
  if (signal == SIGTRAP && info->si_code == TRAP_TRACE) return note_step(registers);
  const bool is_system_call = signal == SIGSYS && info->si_arch == AUDIT_ARCH_X86_64;
  if (is_system_call && emulate_system_call(info->si_syscall, registers)) {
    ++emulated_system_calls;
    emulation_ticks += __builtin_ia32_rdtsc() - start;
    return;
  }
  trap = {.signal = signal,
          .system_call = is_system_call ? info->si_syscall : -1,
          .address = address_of(info->si_addr),
          .instruction = static_cast<uint64_t>(registers[REG_RIP]),
          .is_page_fault = signal == SIGSEGV && registers[REG_TRAPNO] == kPageFaultVector,
          .is_write = (registers[REG_ERR] & kWriteFault) != 0};
  trapped_context = context;
  leave_call();
}

void set_tls_base(uint64_t base) {
  if (has_wrfsbase) {
    asm volatile("wrfsbase %0" : : "r"(base));
  } else {
    system_call(SYS_arch_prctl, ARCH_SET_FS, base);
  }
}

bool report(CallFrame& frame) {
  in_call = false;
  frame.output = call_output;
  frame.trap = trap;
  frame.emulated_system_calls = emulated_system_calls;
  frame.emulation_ticks = emulation_ticks;
  return trap.signal == 0;
}

}  // namespace

void prepare_for_calls(bool can_write_fs_base) {
  has_wrfsbase = can_write_fs_base;
  const stack_t stack{.ss_sp = signal_stack.data(), .ss_flags = 0, .ss_size = signal_stack.size()};
  require(system_call(SYS_sigaltstack, address_of(&stack)));

  constexpr uint64_t kHasRestorer = 0x04000000;
  const struct {
    void (*handler)(int, siginfo_t*, void*);
    uint64_t flags;
    void (*restorer)();
    uint64_t mask;
  } action{on_trap, SA_SIGINFO | SA_ONSTACK | SA_NODEFER | kHasRestorer, return_from_signal, 0};
  for (const int signal : std::array{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS}) {
    require(system_call(SYS_rt_sigaction, signal, address_of(&action), 0, sizeof action.mask));
  }
}

bool call(CallFrame& frame) {
  release_emulated_memory();
  call_input = frame.input;
  if (call_input.entry == kEmptyFunction)
    call_input.entry = reinterpret_cast<uint64_t>(&empty_function);
  // Our own functions need only room for a return address.
  if (call_input.registers[4] == 0)
    call_input.registers[4] = address_of(empty_function_stack.data());
  trap = {};
  trapped_context = nullptr;
  emulated_system_calls = 0;
  emulation_ticks = 0;
  set_tls_base(call_input.tls_base);
  in_call = true;
  enter_call();
  return report(frame);
}

bool resume(CallFrame& frame) {
  ucontext_t* context = trapped_context;
  if (context == nullptr) exit_with(kCrashedStatus);
  trap = {};
  trapped_context = nullptr;
  in_call = true;
  resume_call(context);
  return report(frame);
}

}  // namespace microflow::runner
