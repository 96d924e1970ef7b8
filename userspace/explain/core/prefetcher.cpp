#include "explain/core/prefetcher.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

namespace microflow {
namespace {

constexpr int64_t kStridesAhead = 8;
constexpr double kMostLinesAhead = 128;

}  // namespace

// A stream is prefetched as far ahead as is needed to reach the measured memory bandwidth.
Prefetcher::Prefetcher(const CoreParameters& core)
    : lines_ahead_(std::lround(
          std::min(core.load_latency.back() / core.cycles_per_line.back(), kMostLinesAhead))) {}

Prefetcher::Request& Prefetcher::request_for(uint64_t line) {
  return requests_[line % requests_.size()];
}

void Prefetcher::ask_for(const Request& request) {
  Request& known = request_for(request.line);
  if (known.line != request.line) known = request;
}

void Prefetcher::see_access(uint64_t instruction, Address address, StepIndex step) {
  Stride& stride = strides_[instruction % strides_.size()];
  const auto bytes = static_cast<int64_t>(address - stride.last);
  const bool repeats = stride.instruction == instruction && bytes == stride.bytes;
  stride = {instruction, address, bytes, repeats ? stride.repeats + 1 : 0};
  const uint64_t distance = bytes < 0 ? -static_cast<uint64_t>(bytes) : bytes;
  if (stride.repeats < 2 || distance <= kLineSize || distance > kPageSize) return;
  for (int64_t ahead = 1; ahead <= std::min(stride.repeats, kStridesAhead); ++ahead)
    ask_for({(address + ahead * bytes).value() / kLineSize, step,
             static_cast<uint8_t>(distance / kLineSize)});
}

void Prefetcher::see_miss(LineMiss& miss) {
  const uint64_t number = miss.line.value() / kLineSize;
  if (Request& request = request_for(number); request.line == number) {
    miss.prefetched_by = request.step;
    miss.lines_apart = std::exchange(request, {}).lines_apart;
  }
  auto* stream = std::ranges::find_if(streams_, [&](const Stream& each) {
    return each.last_line + 1 == number || each.last_line - 1 == number;
  });
  if (stream == streams_.end()) {
    streams_[oldest_stream_++ % streams_.size()] = {number, 0};
    return;
  }
  const uint64_t direction = number - stream->last_line;
  *stream = {number, stream->length + 1};
  for (int64_t ahead = 1; ahead <= std::min(2 * stream->length, lines_ahead_); ++ahead)
    ask_for({number + ahead * direction, miss.step});
}

}  // namespace microflow
