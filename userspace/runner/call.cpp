// Runs recorded code and gets control back, however it ends.
//
// A trap leaves its signal frame on the alternate stack and jumps back to the runner. No other
// signal is ever handled, so the frame stays intact while the parent supplies a missing page, and
// the call can then resume from it.
#include "runner/call.h"

#include <asm/prctl.h>
#include <linux/audit.h>

#include <csignal>
#include <cstddef>

#include "runner/emulation.h"
#include "runner/page_fetch.h"
#include "runner/sampling.h"
#include "runner/system.h"
#include "runner/tape_player.h"

using microflow::runner::CallInput;
using microflow::runner::CallOutput;
using microflow::runner::RegionInput;

extern "C" {
alignas(64) CallInput call_input;
alignas(64) CallOutput call_output;
alignas(64) RegionInput region_input;

void enter_call();
void enter_region();
void leave_region();
void leave_region_with_rax_saved();
void resume_call(ucontext_t* context);
[[noreturn]] void leave_call();
void return_from_signal();
void empty_function();
}

static_assert(offsetof(CallInput, xmm) == 128 && offsetof(CallInput, mxcsr) == 256 &&
              offsetof(CallInput, entry) == 264 && offsetof(CallInput, extra_calls) == 280);
static_assert(offsetof(CallOutput, xmm) == 16 && offsetof(CallOutput, start_ticks) == 48 &&
              offsetof(CallOutput, end_ticks) == 56 && offsetof(CallOutput, segment) == 64 &&
              offsetof(CallOutput, mxcsr) == 72 && offsetof(CallOutput, x87) == 80 &&
              offsetof(CallOutput, registers) == 112);
static_assert(offsetof(RegionInput, flags) == 768 &&
              offsetof(RegionInput, has_upper_halves) == 777);

namespace microflow::runner {
namespace {

constexpr int kPageFaultVector = 14;
constexpr int kPresentFault = 1;
constexpr int kWriteFault = 2;
constexpr int kInstructionFault = 16;
constexpr int kCrashedStatus = 255;
constexpr std::array kEncodingOrder = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                       REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                       REG_R12, REG_R13, REG_R14, REG_R15};

// Large enough for a signal frame with AMX state.
alignas(64) std::array<uint8_t, 128 << 10> signal_stack;
alignas(64) std::array<uint64_t, 8> empty_function_stack;

bool has_wrfsbase = false;
volatile bool in_call = false;
ucontext_t* trapped_context = nullptr;
Trap trap;
uint64_t emulated_system_calls = 0;
uint64_t emulation_ticks = 0;
uint32_t played_by_trap = 0;
// The call's own, while the player runs on the signal stack; otherwise 0.
uint64_t suspended_stack_pointer = 0;

void note_step(gregset_t& registers) {
  constexpr int64_t kTrapFlag = 0x100;
  SteppedInstruction* step = (*pointer_to<SteppedInstruction*>(kToolsAddress))++;
  step->address = registers[REG_RIP];
  for (size_t index = 0; index < kEncodingOrder.size(); ++index)
    step->registers[index] = registers[kEncodingOrder[index]];
  // The call has returned.
  if (step->address - kBase < kToolsAddress - kBase) registers[REG_EFL] &= ~kTrapFlag;
}

SystemCallArguments arguments_in(const gregset_t& registers) {
  SystemCallArguments arguments{};
  constexpr std::array kOrder = {REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9};
  for (size_t index = 0; index < kOrder.size(); ++index)
    arguments[index] = registers[kOrder[index]];
  return arguments;
}

bool serve_system_call(int number, gregset_t& registers) {
  int64_t result = 0;
  suspended_stack_pointer = registers[REG_RSP];
  const bool was_played = play_system_call(number, arguments_in(registers), result);
  suspended_stack_pointer = 0;
  if (was_played) {
    registers[REG_RAX] = result;
    ++played_by_trap;
    return true;
  }
  if (call_input.is_tape_growing || !emulate_system_call(number, registers)) return false;
  ++emulated_system_calls;
  return true;
}

bool serve_machine_input(gregset_t& registers) {
  constexpr int64_t kCarry = 1;
  constexpr int64_t kArithmeticFlags = 0x8d5;
  const uint8_t* code = pointer_to<uint8_t>(registers[REG_RIP]);
  if (code[0] != kMachineInputOpcode) return false;
  std::array<uint64_t, 16> values{};
  for (size_t index = 0; index < values.size(); ++index)
    values[index] = registers[kEncodingOrder[index]];
  play_machine_input(code[1], values);
  for (size_t index = 0; index < values.size(); ++index)
    registers[kEncodingOrder[index]] = static_cast<greg_t>(values[index]);
  if (code[1] >= kRdrand32) registers[REG_EFL] = (registers[REG_EFL] & ~kArithmeticFlags) | kCarry;
  registers[REG_RIP] += 2;
  ++played_by_trap;
  return true;
}

void on_trap(int signal, siginfo_t* info, void* raw_context) {
  const uint64_t start = __builtin_ia32_rdtsc();
  auto* context = static_cast<ucontext_t*>(raw_context);
  gregset_t& registers = context->uc_mcontext.gregs;
  if (signal == SIGALRM) return note_sample(registers[REG_RIP]);
  if (!in_call) exit_with(kCrashedStatus);
  if (signal == SIGTRAP && info->si_code == TRAP_TRACE) return note_step(registers);
  const bool is_page_fault =
      (signal == SIGSEGV || signal == SIGBUS) && registers[REG_TRAPNO] == kPageFaultVector;
  if (is_page_fault && signal == SIGBUS && (registers[REG_ERR] & kInstructionFault) == 0 &&
      fetch_page(address_of(info->si_addr), call_input.fetching,
                 (registers[REG_ERR] & kWriteFault) != 0,
                 (registers[REG_ERR] & kPresentFault) != 0))
    return;
  const bool is_system_call = signal == SIGSYS && info->si_arch == AUDIT_ARCH_X86_64;
  if (is_system_call ? serve_system_call(info->si_syscall, registers)
                     : signal == SIGILL && serve_machine_input(registers)) {
    emulation_ticks += __builtin_ia32_rdtsc() - start;
    return;
  }
  trap = {
      .signal = signal,
      .system_call = is_system_call ? info->si_syscall : -1,
      .address = address_of(info->si_addr),
      .instruction = static_cast<uint64_t>(registers[REG_RIP]),
      .stack_pointer = suspended_stack_pointer != 0 ? suspended_stack_pointer : registers[REG_RSP],
      .is_page_fault = is_page_fault,
      .is_write = (registers[REG_ERR] & kWriteFault) != 0,
      .arguments = arguments_in(registers)};
  if (is_system_call) {
    // If the call is resumed, it makes the system call again.
    constexpr int64_t kSystemCallSize = 2;
    registers[REG_RIP] -= kSystemCallSize;
    registers[REG_RAX] = info->si_syscall;
  }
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
  frame.played = playback();
  frame.played.trapped = played_by_trap;
  frame.emulation_ticks = emulation_ticks + frame.played.ticks;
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
  } action{on_trap, SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART | kHasRestorer,
           return_from_signal, 0};
  for (const int signal : std::array{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS}) {
    require(system_call(SYS_rt_sigaction, signal, address_of(&action), 0, sizeof action.mask));
  }
  // On a slow machine, the timer's signals could pile up on the stack.
  auto once_at_a_time = action;
  once_at_a_time.flags &= ~uint64_t{SA_NODEFER};
  require(
      system_call(SYS_rt_sigaction, SIGALRM, address_of(&once_at_a_time), 0, sizeof action.mask));
}

RegionExit region_exit() {
  return {reinterpret_cast<uint64_t>(&leave_region),
          reinterpret_cast<uint64_t>(&leave_region_with_rax_saved),
          address_of(call_output.registers.data())};
}

bool call(CallFrame& frame, uint64_t tape_size) {
  release_emulated_memory();
  call_input = frame.input;
  if (call_input.entry == kEmptyFunction)
    call_input.entry =
        reinterpret_cast<uint64_t>(call_input.is_region ? &leave_region : &empty_function);
  // The runner's own functions come with no stack (register 4 is rsp). They need only room for a
  // return address.
  if (call_input.registers[4] == 0)
    call_input.registers[4] = address_of(empty_function_stack.data());
  trap = {};
  trapped_context = nullptr;
  emulated_system_calls = 0;
  emulation_ticks = 0;
  played_by_trap = 0;
  suspended_stack_pointer = 0;
  const auto* rest = reinterpret_cast<const RegionInput*>(&frame + 1);
  if (call_input.is_region) region_input = *rest++;
  load_tape(call_input, reinterpret_cast<const uint8_t*>(rest), tape_size);
  set_tls_base(call_input.tls_base);
  in_call = true;
  call_input.is_region ? enter_region() : enter_call();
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
