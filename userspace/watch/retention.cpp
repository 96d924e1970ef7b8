#include "watch/retention.h"

#include <algorithm>

namespace microflow {

RetentionStep next_retention_step(std::span<const RetainedFile> files, uint64_t whole_bytes) {
  using Action = RetentionStep::Action;
  size_t old_count = files.size();
  for (uint64_t bytes = 0; old_count > 0 && (bytes += files[old_count - 1].size) <= whole_bytes;)
    --old_count;
  // The recent past does not count for more than the last evidence that is left.
  if (old_count < 2) old_count = files.size();
  for (size_t index = 0; index < old_count; ++index) {
    if (!files[index].slowest_ns) return {Action::kRemove, index};
    if (!files[index].is_thinned) return {Action::kThin, index};
  }
  const auto oldest = files.first(old_count / 2 + 1);
  const auto mildest = std::ranges::min_element(oldest, {}, &RetainedFile::slowest_ns);
  return {Action::kRemove, static_cast<size_t>(mildest - oldest.begin())};
}

}  // namespace microflow
