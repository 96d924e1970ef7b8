// `record --tail`.
#pragma once

#include "collect/record.h"
#include "tail/trigger.h"

namespace microflow {

enum class PtMode : uint8_t { kAuto, kOn, kOff };

PtMode parse_pt_mode(std::string_view text);

struct TailOptions {
  static constexpr size_t kMostTails = 100000;

  std::optional<Trigger> trigger;
  size_t max_tails = 1000;   // of each function
  std::optional<PtMode> pt;  // unless it is given, tracing must not break a budget
  int64_t before_ns = 0;
};

// Makes a recording catch slow calls, if there is a trigger. Fails if the options cannot be met.
void add_tail_watch(const TailOptions& tails, RecordOptions& record);

}  // namespace microflow
