#include "real_cpu.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <csignal>

#include "base/error.h"

namespace microflow {

struct RealCpu::Area {
  alignas(kPageSize) std::array<uint64_t, 32> memory;
  alignas(kPageSize) CpuState guest;
  std::array<uint64_t, kRegisterCount> host;
  std::array<uint8_t, 64 << 10> signal_stack;
  alignas(kPageSize) std::array<uint8_t, kPageSize> code;
};

namespace {

constexpr std::array kCpuSignals = {SIGILL, SIGFPE, SIGSEGV, SIGBUS};
// Addresses end up in operands, and a seeded test should have the same ones each time.
constexpr uint64_t kUsualPlace = 0x2000'0000'0000;
volatile sig_atomic_t raised_signal = 0;
const uint8_t* after_instruction = nullptr;

void skip_instruction(int signal, siginfo_t* /*info*/, void* context) {
  raised_signal = signal;
  static_cast<ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP] =
      reinterpret_cast<greg_t>(after_instruction);
}

// Emits the code around the instruction under test. It addresses everything relative to rip, since
// no register is free.
class HarnessWriter {
 public:
  explicit HarnessWriter(uint8_t* start) : next(start) {}

  void put(ByteView bytes) { next = std::copy(bytes.begin(), bytes.end(), next); }
  void put_with_address(const Bytes& opcode, unsigned reg, const void* address) {
    put(opcode);
    *next++ = (reg % 8) << 3 | 5;
    put(bytes_of(static_cast<int32_t>(static_cast<const uint8_t*>(address) - next - 4)));
  }
  void move_general(bool loads, const std::array<uint64_t, kRegisterCount>& values) {
    for (unsigned reg = 0; reg < kRegisterCount; ++reg)
      put_with_address(
          {static_cast<uint8_t>(reg < 8 ? 0x48 : 0x4c), static_cast<uint8_t>(loads ? 0x8b : 0x89)},
          reg, &values.at(reg));
  }
  void move_vectors(bool loads, const CpuState& state) {
    for (unsigned reg = 0; reg < kRegisterCount; ++reg)
      put_with_address({0xc5, static_cast<uint8_t>(reg < 8 ? 0xfe : 0x7e),
                        static_cast<uint8_t>(loads ? 0x6f : 0x7f)},
                       reg, &state.vectors.at(reg));
  }

  uint8_t* next;
};

}  // namespace

RealCpu::RealCpu()
    : area_(static_cast<Area*>(::mmap(reinterpret_cast<void*>(kUsualPlace), sizeof(Area),
                                      PROT_READ | PROT_WRITE | PROT_EXEC,
                                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
  if (area_ == MAP_FAILED) fail_errno("cannot map code");
}

RealCpu::~RealCpu() { ::munmap(area_, sizeof(Area)); }

Address RealCpu::memory_address() const {
  return Address(reinterpret_cast<uint64_t>(&area_->memory));
}

int RealCpu::run(ByteView instruction, CpuState& state) {
  HarnessWriter code(area_->code.data());
  code.move_general(false, area_->host);
  code.move_vectors(true, area_->guest);
  code.put_with_address({0xff}, 6, &area_->guest.flags);  // push
  code.put(Bytes{0x9d});                                  // popf
  code.move_general(true, area_->guest.general);
  code.put(instruction);
  after_instruction = code.next;
  code.move_general(false, area_->guest.general);
  code.move_general(true, area_->host);
  code.put(Bytes{0x9c});                                  // pushf
  code.put_with_address({0x8f}, 0, &area_->guest.flags);  // pop
  code.move_vectors(false, area_->guest);
  code.put(Bytes{0xc5, 0xf8, 0x77, 0xc3});  // vzeroupper, ret

  const stack_t stack{area_->signal_stack.data(), 0, area_->signal_stack.size()};
  stack_t old_stack{};
  struct sigaction action {};
  action.sa_sigaction = skip_instruction;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  std::array<struct sigaction, kCpuSignals.size()> old_actions{};
  ::sigaltstack(&stack, &old_stack);
  for (size_t index = 0; index < kCpuSignals.size(); ++index)
    ::sigaction(kCpuSignals.at(index), &action, &old_actions.at(index));

  area_->guest = state;
  area_->memory = state.memory;
  raised_signal = 0;
  reinterpret_cast<void (*)()>(area_->code.data())();
  state = area_->guest;
  state.memory = area_->memory;

  for (size_t index = 0; index < kCpuSignals.size(); ++index)
    ::sigaction(kCpuSignals.at(index), &old_actions.at(index), nullptr);
  ::sigaltstack(&old_stack, nullptr);
  return raised_signal;
}

}  // namespace microflow
