#include "recording/model.h"

#include "base/error.h"
#include "base/text.h"
#include "recording/tail.h"

namespace microflow {
namespace {

constexpr std::array kStatusNames = {"verified", "unchecked", "diverged", "needs-hold",
                                     "fault",    "timeout",   "syscall",  "not-captured"};
constexpr std::array kOriginNames = {"sampled", "tail", "held", "solved", "edited"};
constexpr std::array kCaptureNames = {"none", "args", "live", "hold"};
constexpr std::array<const char*, kCauseCount> kCauseNames = {
    "on-cpu", "blocked", "preempted", "throttled", "page-fault", "syscall", "interrupt"};
constexpr std::array kPathSourceNames = {"pt", "replayed"};

template <typename Enum, size_t N>
Enum parse(const std::array<const char*, N>& names, std::string_view name, std::string_view what) {
  for (size_t i = 0; i < N; ++i) {
    if (name == names[i]) return static_cast<Enum>(i);
  }
  fail("'{}' is not a {}; those are {}", name, what, join({names.begin(), names.end()}, ", "));
}

}  // namespace

CallCounts& CallCounts::operator+=(const CallCounts& more) {
  entries += more.entries;
  completed += more.completed;
  abandoned += more.abandoned;
  unpaired += more.unpaired;
  lost += more.lost;
  outlasted += more.outlasted;
  return *this;
}

int64_t Tail::latency_ns() const {
  int64_t total = 0;
  for (const CauseShare& share : causes) total += share.duration_ns;
  return total;
}

const char* name_of(Status status) { return kStatusNames.at(static_cast<size_t>(status)); }
const char* name_of(Origin origin) { return kOriginNames.at(static_cast<size_t>(origin)); }
const char* name_of(CaptureMode mode) { return kCaptureNames.at(static_cast<size_t>(mode)); }
const char* name_of(Cause cause) { return kCauseNames.at(static_cast<size_t>(cause)); }
const char* name_of(PathSource source) { return kPathSourceNames.at(static_cast<size_t>(source)); }

Status parse_status(std::string_view name) { return parse<Status>(kStatusNames, name, "status"); }

Origin parse_origin(std::string_view name) {
  return parse<Origin>(kOriginNames, name, "call's origin");
}

Cause parse_cause(std::string_view name) { return parse<Cause>(kCauseNames, name, "cause"); }

PathSource parse_path_source(std::string_view name) {
  return parse<PathSource>(kPathSourceNames, name, "path's source");
}

CaptureMode parse_capture_mode(std::string_view name) {
  return parse<CaptureMode>(kCaptureNames, name, "capture mode");
}

}  // namespace microflow
