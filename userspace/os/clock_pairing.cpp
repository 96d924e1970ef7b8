#include "tail/clock_pairing.h"

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/error.h"

namespace microflow {

ClockOffset pair_clocks() { return ClockPairing().measure(); }

ClockPairing::ClockPairing() {
  perf_event_attr attributes{};
  attributes.size = sizeof attributes;
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = PERF_COUNT_SW_DUMMY;
  attributes.sample_type = PERF_SAMPLE_TIME;
  attributes.sample_id_all = attributes.comm = 1;
  attributes.exclude_kernel = attributes.exclude_hv = 1;
  event_ = UniqueFd(static_cast<int>(
      ::syscall(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC)));
  if (!event_) fail_errno("cannot read perf's clock");
  // Without write access, the kernel overwrites what is old instead of waiting for a reader.
  ring_ = MemoryMapping(event_.get(), 2 * kPageSize, PROT_READ);
}

// Each record ends with its time.
int64_t ClockPairing::last_stamp() {
  const uint64_t head =
      std::atomic_ref(ring_.as<perf_event_mmap_page>()->data_head).load(std::memory_order_acquire);
  const ByteView records(ring_.as<uint8_t>() + kPageSize, kPageSize);
  return load<int64_t>(records, (head - sizeof(int64_t)) % kPageSize).value();
}

ClockOffset ClockPairing::measure() {
  constexpr int kPairs = 9;
  std::array<char, 16> name{};
  ::prctl(PR_GET_NAME, name.data());
  ClockOffset best{.uncertainty_ns = INT64_MAX};
  for (int pair = 0; pair < kPairs; ++pair) {
    const int64_t previous = last_stamp();
    const int64_t before = monotonic_ns();
    ::prctl(PR_SET_NAME, name.data());
    const int64_t after = monotonic_ns();
    const int64_t stamp = last_stamp();
    const int64_t half = (after - before + 1) / 2;
    if (stamp != previous && half < best.uncertainty_ns) best = {stamp - (before + half), half};
  }
  if (best.uncertainty_ns == INT64_MAX)
    fail("cannot read perf's clock: the kernel sends no events");
  return best;
}

}  // namespace microflow
