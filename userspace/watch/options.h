// What the user has asked `watch` to do.
#pragma once

#include <optional>
#include <string>

#include "record/plan/options.h"
#include "target/process_selection.h"

namespace microflow {

// The latencies between which the textfile's histogram has buckets.
struct BucketRange {
  int64_t least_ns = 100;
  int64_t most_ns = 10 * kSecond;
};

struct WatchOptions {
  // Its target is a PID or a command, unless there is a selector. Its duration is that of the whole
  // watch.
  RecordOptions record = {.capture = CaptureMode::kNone};
  std::optional<ProcessSelector> selector;
  std::string folder;
  int64_t rotate_ns = 600 * kSecond;
  uint64_t keep_bytes = uint64_t{1} << 30;
  std::string textfile;  // empty for none
  BucketRange buckets;
  // A program that copies its own code as it starts would copy the probes too, and die of them.
  int64_t start_delay_ns = kSecond / 2;
  size_t max_programs = 4;
};

}  // namespace microflow
