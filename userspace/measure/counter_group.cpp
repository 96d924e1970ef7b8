#include "measure/counter_group.h"

#include <unistd.h>

#include "base/error.h"

namespace microflow {
namespace {

// The words of a reading.
enum : uint8_t { kTimeEnabled = 1, kTimeRunning, kFirstCount };

uint64_t word_of(ByteView reading, size_t index) {
  return load<uint64_t>(reading, index * sizeof(uint64_t)).value_or(0);
}

}  // namespace

CounterGroup::CounterGroup(CounterEvents events) : events_(std::move(events)) {
  for (const CounterEvent& event : events_) {
    const bool leads = fds_.empty();
    perf_event_attr attributes = event.attributes();
    attributes.inherit = 1;
    attributes.disabled = attributes.enable_on_exec = leads ? 1 : 0;
    attributes.read_format =
        PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    UniqueFd opened = open_perf_event(attributes, 0, -1, leads ? -1 : fd());
    if (!opened) {
      const int error = errno;
      if (!leads && open_perf_event(attributes, 0, -1))
        fail("the CPU has too few counters for {} events at once", events_.size());
      fail("{}", why_not_countable(event, error));
    }
    fds_.push_back(std::move(opened));
  }
}

size_t CounterGroup::reading_size() const {
  return (kFirstCount + events_.size()) * sizeof(uint64_t);
}

std::optional<std::vector<double>> CounterGroup::between(ByteView before, ByteView after) const {
  const auto rise = [&](size_t index) { return word_of(after, index) - word_of(before, index); };
  if (rise(kTimeRunning) == 0 || rise(kTimeRunning) != rise(kTimeEnabled)) return std::nullopt;
  std::vector<double> counts;
  counts.reserve(events_.size());
  for (size_t index = 0; index < events_.size(); ++index) {
    // Signed, since Intel's rounded top-down counts can step back.
    counts.push_back(static_cast<double>(static_cast<int64_t>(rise(kFirstCount + index))) *
                     events_[index].scale);
  }
  return counts;
}

bool CounterGroup::is_stuck(size_t event) const {
  Bytes reading(reading_size());
  return events_[event].is_hardware() && (::read(fd(), reading.data(), reading.size()) < 0 ||
                                          word_of(reading, kFirstCount + event) == 0);
}

}  // namespace microflow
