#include "os/clock_pairing.h"

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <atomic>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/error.h"
#include "os/counter.h"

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
  event_ = open_perf_event(attributes, 0, -1);
  if (!event_ && (errno == EACCES || errno == EPERM))
    fail("cannot read perf's clock: {}", why_perf_events_are_refused());
  if (!event_) fail_errno("cannot read perf's clock");
  // With a read-only mapping, the kernel overwrites old records instead of waiting for a reader.
  ring_ = MemoryMapping(event_.get(), 2 * kPageSize, PROT_READ);
}

// Returns the timestamp of the newest record, which is in its last eight bytes.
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
