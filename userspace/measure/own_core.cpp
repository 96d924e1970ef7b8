#include "measure/own_core.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "runner/core_width.h"

namespace microflow {
namespace {

void load_and_store() {
  alignas(64) std::array<uint64_t, 16> lines{};
  uint64_t rounds = 2000;
  asm volatile(
      "1: .rept 4; mov %0, (%1); mov 64(%1), %%rax; mov 72(%1), %%rax; .endr; dec %0; jnz 1b"
      : "+r"(rounds)
      : "r"(lines.data())
      : "rax", "cc", "memory");
}

}  // namespace

// Even a busy sibling thread stalls often enough for the full width to show. An interrupt during a
// reading can make it too high, but not several times in a row.
void OwnCore::learn(std::span<const double> widths) {
  constexpr size_t kInARow = 4;
  for (; widths.size() >= kInARow; widths = widths.subspan(1))
    full_width_ = std::max(full_width_, std::round(std::ranges::min(widths.first(kInARow))));
}

// The tolerance is tight: a sibling that takes 3% of the slots already costs other code a third of
// its speed.
bool OwnCore::is_full(double width) const { return std::abs(width / full_width_ - 1) < 0.02; }

double OwnCore::shared_share(std::span<const double> widths) const {
  const auto shared = std::ranges::count_if(widths, [&](double each) { return !is_full(each); });
  return widths.empty() ? 0 : static_cast<double>(shared) / static_cast<double>(widths.size());
}

bool OwnCore::is_free() {
  std::array<double, 8> widths{};
  for (double& width : widths)
    width = static_cast<double>(runner::gauge_core_width()) / runner::kWidthScale;
  learn(widths);
  return shared_share(widths) < 0.2;
}

void OwnCore::wait() {
  const int64_t began_ns = monotonic_ns();
  while (monotonic_ns() - began_ns < patience_ns_ && !is_free()) {
    // Sleep, because a hypervisor tends to wake a virtual CPU on a core that is idle.
    sleep_ns(100 * kMicrosecond);
    load_and_store();
  }
  patience_ns_ -= monotonic_ns() - began_ns;
}

void OwnCore::bring_up_to_speed() {
  for (const int64_t end = monotonic_ns() + 5 * kMillisecond; monotonic_ns() < end; is_free())
    load_and_store();
}

}  // namespace microflow
