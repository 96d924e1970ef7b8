#include "record/patch/stub_timer.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/memory_file.h"
#include "binary/x86/assembler.h"
#include "os/tick_rate.h"
#include "record/patch/stub_code.h"

namespace microflow {
namespace {

constexpr uint64_t kAreaBytes = 8 * kPageSize;

UniqueFd zeroed_file(uint64_t size) {
  return memory_file("microflow-stubs", std::string(size, '\0'));
}

}  // namespace

StubTimer::StubTimer()
    : memory_(zeroed_file(StubMemory::size_for(1)), 1, ns_per_tick()),
      area_(zeroed_file(kAreaBytes).get(), kAreaBytes, PROT_READ | PROT_WRITE) {
  const Address start(reinterpret_cast<uint64_t>(area_.as<void>()));
  const StubArea area{{start, start + kAreaBytes}};
  const auto write = [&](Address address, ByteView bytes) {
    std::ranges::copy(bytes, area_.as<uint8_t>() + (address - start));
  };
  // As in a real function, the entry's jump goes by way of a landing.
  const Address entry = area.range.end - kPageSize;
  const Address landing = entry - kPageSize;
  const Bytes first = Assembler().emit(Mnemonic::kMov, {kRax, 0}).code();
  const Address exit = entry + first.size();
  const std::vector<stub::Action> actions = {{.entry = entry.value()}};
  const Address stubs = landing - kPageSize;
  const StubCode enter = generate_stub({entry, first, {}, actions}, area, stubs);
  const StubCode leave = generate_stub({exit, Assembler().emit(Mnemonic::kRet).code(), actions},
                                       area, stubs + kPageSize / 2);
  write(area.code().start, common_stub_code());
  write(stubs, enter.bytes);
  write(stubs + kPageSize / 2, leave.bytes);
  write(landing, jump_bytes(landing, enter.entry));
  write(entry, jump_bytes(entry, landing));
  write(exit, jump_bytes(exit, leave.entry));
  write(area.gate(), bytes_of(reinterpret_cast<uint64_t>(&memory_.ledger())));
  if (::mprotect(area_.as<uint8_t>() + kPageSize, area.code().size(), PROT_READ | PROT_EXEC) != 0)
    fail_errno("cannot make code to measure the stubs");
  memory_.settings().is_admitting = 1;
  memory_.settings().deadline_ticks = UINT64_MAX;
  function_ = reinterpret_cast<void (*)()>(entry.value());
}

StubTimer::Cost StubTimer::measure() {
  constexpr int kCalls = 64;
  const int64_t began_ns = monotonic_ns();
  for (int call = 0; call < kCalls; ++call) function_();
  Cost cost{.total_ns = static_cast<double>(monotonic_ns() - began_ns) / kCalls};
  // A mean and not a median, because some counters advance in steps of 10 ns.
  double count = 0;
  for (const CpuHistogram& histogram : memory_.drain(0, 0)) {
    for (const auto& [bucket, calls] : histogram.raw.buckets()) {
      if (Histogram::lowest_in(bucket) > 3 * histogram.raw.min() + 20) break;
      cost.floor_ns += static_cast<double>(Histogram::lowest_in(bucket) * calls);
      count += static_cast<double>(calls);
    }
  }
  cost.floor_ns /= std::max(count, 1.0);
  return cost;
}

}  // namespace microflow
