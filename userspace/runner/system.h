// The runner has no C library, so it makes its system calls through these functions.
#pragma once

#include <sys/mman.h>
#include <sys/syscall.h>

#include <cstdint>

extern "C" {
// The only `syscall` instruction that the seccomp filter lets through is in here.
int64_t system_call_gate(uint64_t number, uint64_t a, uint64_t b, uint64_t c, uint64_t d,
                         uint64_t e, uint64_t f);
extern const char after_gate_instruction[];
}

namespace microflow::runner {

inline constexpr uint64_t kPageSize = 4096;
// The only kind of mapping that the seccomp filter allows.
inline constexpr uint32_t kMapFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE;

// Returns minus errno on failure.
inline int64_t system_call(uint64_t number, uint64_t a = 0, uint64_t b = 0, uint64_t c = 0,
                           uint64_t d = 0, uint64_t e = 0, uint64_t f = 0) {
  return system_call_gate(number, a, b, c, d, e, f);
}

inline uint64_t address_of(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

template <typename T = void>
T* pointer_to(uint64_t address) {
  return reinterpret_cast<T*>(address);
}

[[noreturn]] inline void exit_with(int status) {
  system_call(SYS_exit_group, status);
  __builtin_trap();
}

// For set-up steps. The exit status is the errno.
inline void require(int64_t result) {
  if (result < 0) exit_with(static_cast<int>(-result));
}

}  // namespace microflow::runner
