// Reading clocks and sleeping. All times are in nanoseconds.
#pragma once

#include <cstdint>
#include <ctime>

namespace microflow {

inline constexpr int64_t kMicrosecond = 1000;
inline constexpr int64_t kMillisecond = 1000 * kMicrosecond;
inline constexpr int64_t kSecond = 1000 * kMillisecond;

inline int64_t clock_ns(clockid_t clock) {
  timespec now{};
  ::clock_gettime(clock, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

// Reads CLOCK_MONOTONIC, which is also the clock that the BPF programs read.
inline int64_t monotonic_ns() { return clock_ns(CLOCK_MONOTONIC); }

inline timespec to_timespec(int64_t ns) {
  return {.tv_sec = ns / kSecond, .tv_nsec = ns % kSecond};
}

inline void sleep_ns(int64_t ns) {
  timespec left = to_timespec(ns);
  while (ns > 0 && ::nanosleep(&left, &left) != 0) {
  }
}

}  // namespace microflow
