#include "mfir/prefetcher.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace microflow {
namespace {

constexpr int64_t kStridesAhead = 8;
constexpr int64_t kLinesAhead = 20;

}  // namespace

Prefetcher::Request& Prefetcher::request_for(uint64_t line) {
  return requests_[line % requests_.size()];
}

void Prefetcher::ask_for(uint64_t line, StepIndex step) {
  Request& request = request_for(line);
  if (request.line != line) request = {line, step};
}

void Prefetcher::see_access(uint64_t instruction, Address address, StepIndex step) {
  Stride& stride = strides_[instruction % strides_.size()];
  const auto bytes = static_cast<int64_t>(address - stride.last);
  const bool repeats = stride.instruction == instruction && bytes == stride.bytes;
  stride = {instruction, address, bytes, repeats ? stride.repeats + 1 : 0};
  const uint64_t distance = bytes < 0 ? -static_cast<uint64_t>(bytes) : bytes;
  if (stride.repeats < 2 || distance <= kLineSize || distance > kPageSize) return;
  for (int64_t ahead = 1; ahead <= std::min(stride.repeats, kStridesAhead); ++ahead)
    ask_for((address + ahead * bytes).value() / kLineSize, step);
}

StepIndex Prefetcher::see_miss(Address line, StepIndex step) {
  const uint64_t number = line.value() / kLineSize;
  Request& request = request_for(number);
  const StepIndex asked_by =
      request.line == number ? std::exchange(request, {}).step : LineMiss::kOnDemand;
  auto* stream = std::ranges::find_if(streams_, [&](const Stream& each) {
    return each.last_line + 1 == number || each.last_line - 1 == number;
  });
  if (stream == streams_.end()) {
    streams_[oldest_stream_++ % streams_.size()] = {number, 0};
    return asked_by;
  }
  const uint64_t direction = number - stream->last_line;
  *stream = {number, stream->length + 1};
  for (int64_t ahead = 1; ahead <= std::min(2 * stream->length, kLinesAhead); ++ahead)
    ask_for(number + ahead * direction, step);
  return asked_by;
}

}  // namespace microflow
