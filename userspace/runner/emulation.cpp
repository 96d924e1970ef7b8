#include "runner/emulation.h"

#include <linux/futex.h>
#include <sys/mman.h>

#include <cerrno>
#include <ctime>

#include "runner/protocol.h"
#include "runner/system.h"

namespace microflow::runner {
namespace {

uint64_t arena_used = 0;

bool in_arena(uint64_t address, uint64_t size) {
  return address - kArenaAddress <= arena_used && size <= kArenaAddress + arena_used - address;
}

int64_t map_anonymous(uint64_t address, uint64_t size, uint64_t protection) {
  return system_call(SYS_mmap, address, size, protection, kMapFlags, ~0ULL);
}

}  // namespace

bool emulate_system_call(int number, gregset_t& registers) {
  const uint64_t first = registers[REG_RDI];
  const uint64_t second = registers[REG_RSI];
  const uint64_t third = registers[REG_RDX];
  int64_t result = 0;
  switch (number) {
    case SYS_mmap:
      if ((registers[REG_R10] & (MAP_ANONYMOUS | MAP_FIXED)) != MAP_ANONYMOUS) return false;
      if (second > kEnd - kArenaAddress - arena_used) return false;
      result = map_anonymous(kArenaAddress + arena_used, second, third);
      arena_used += (second + kPageSize - 1) & ~(kPageSize - 1);
      break;
    case SYS_munmap:
      // Recorded memory stays: later calls need it.
      if (in_arena(first, second)) result = system_call(SYS_munmap, first, second);
      break;
    case SYS_mprotect:
      if (!in_arena(first, second)) return false;
      result = system_call(SYS_mprotect, first, second, third);
      break;
    case SYS_clock_gettime:
      // Negative clocks name other processes and devices.
      if (static_cast<int>(first) < 0) return false;
      result = system_call(SYS_clock_gettime, first, second);
      if (result == -EFAULT) return false;
      break;
    case SYS_futex:
      // A wake-up succeeds and wakes nobody, since the runner has no other threads.
      if ((second & FUTEX_CMD_MASK) != FUTEX_WAKE) return false;
      break;
    default: return false;
  }
  registers[REG_RAX] = result;
  return true;
}

void release_emulated_memory() {
  if (arena_used != 0) system_call(SYS_munmap, kArenaAddress, arena_used);
  arena_used = 0;
}

}  // namespace microflow::runner
