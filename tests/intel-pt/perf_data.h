#pragma once

#include "binary/elf/elf_file.h"

namespace microflow {

// The CPU's clock ratio, and the ratio at which the TSC ticks: a cycle is a tick.
inline constexpr uint8_t kBusRatio = 10;

// Where the kernel steps a probed instruction. It tells perf of this page, which has no file.
inline constexpr uint64_t kSteppingPage = 0x7fff'ffff'e000;

// A perf.data with one thread's trace of `program`, in which a TSC tick is a nanosecond.
Bytes wrap_in_perf_data(ByteView packets, const ElfFile& program, uint32_t thread,
                        uint64_t first_ns, uint64_t last_ns);

}  // namespace microflow
