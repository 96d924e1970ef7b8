// Decides what goes next when the folder of `watch` is too large.
//
// The newest files are left whole, so that there is always a recent past to compare with. Of the
// older ones, everything but the evidence of slow calls goes first. When only that is left, the
// mildest of the oldest goes, so the night's one spike outlasts weeks of ordinary slow calls.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace microflow {

struct RetainedFile {
  uint64_t size = 0;
  std::optional<int64_t> slowest_ns;  // of its slow calls and stalls, if it has any
  bool is_thinned = false;            // it has nothing else
};

struct RetentionStep {
  enum class Action : uint8_t { kThin, kRemove };

  Action action = Action::kRemove;
  size_t file = 0;

  bool operator==(const RetentionStep&) const = default;
};

// `files` has the oldest first, and is not empty. The newest are left whole as far as they fit in
// `whole_bytes`.
RetentionStep next_retention_step(std::span<const RetainedFile> files, uint64_t whole_bytes);

}  // namespace microflow
