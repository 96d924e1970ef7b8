#include "sandbox/process/trap.h"

#include <csignal>
#include <system_error>

#include "base/units.h"
#include "binary/x86/instruction.h"
#include "os/system_call.h"

namespace microflow {
namespace {

ByteView code_from(MemorySource& memory, Address address) {
  const auto image = memory.code_at(address);
  if (!image || address - image->range.start >= image->bytes.size()) return {};
  return image->bytes.subspan(address - image->range.start);
}

Verdict fault(std::string detail) { return {Status::kFault, std::move(detail)}; }

}  // namespace

Verdict describe_trap(const runner::Trap& trap, MemorySource& memory) {
  if (trap.signal == SIGSYS) {
    return {Status::kSyscall, "makes the system call " + system_call_name(trap.system_call)};
  }
  const Address instruction(trap.instruction);
  const ByteView code = code_from(memory, instruction);
  const std::string where = code.empty() ? instruction.hex()
                                         : fmt::format("{} (`{}`)", instruction.hex(),
                                                       disassemble(code, trap.instruction));
  switch (trap.signal) {
    case SIGILL:
      if (const std::string extension = instruction_set_of(code); !extension.empty()) {
        return fault(fmt::format("this CPU lacks {}, needed at {}", extension, where));
      }
      return fault("an illegal instruction at " + where);
    case SIGFPE: return fault("an arithmetic error at " + where);
    case SIGTRAP: return fault("a breakpoint at " + where);
    default: return fault("an invalid memory access at " + where);
  }
}

Verdict describe_failed_batch(const RunnerProcess::BatchResult& result, int64_t limit_ns) {
  switch (result.ending) {
    case RunnerProcess::Ending::kTimedOut:
      return {Status::kTimeout,
              fmt::format("still running after {}; it may be waiting for another thread",
                          format_duration(static_cast<double>(limit_ns)))};
    case RunnerProcess::Ending::kRefused:
      return {Status::kNotCaptured,
              "its memory cannot be mapped here: " + std::generic_category().message(result.error)};
    default: return fault("it brought down the runner");
  }
}

}  // namespace microflow
