#include "recording/model.h"

#include "base/error.h"
#include "base/text.h"

namespace microflow {
namespace {

constexpr std::array kStatusNames = {"verified", "unchecked", "diverged", "needs-hold",
                                     "fault",    "timeout",   "syscall",  "not-captured"};
constexpr std::array kOriginNames = {"sampled", "tail", "held", "solved", "edited"};
constexpr std::array kCaptureNames = {"none", "args", "live", "hold"};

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

const char* name_of(Status status) { return kStatusNames.at(static_cast<size_t>(status)); }
const char* name_of(Origin origin) { return kOriginNames.at(static_cast<size_t>(origin)); }
const char* name_of(CaptureMode mode) { return kCaptureNames.at(static_cast<size_t>(mode)); }

Status parse_status(std::string_view name) { return parse<Status>(kStatusNames, name, "status"); }

Origin parse_origin(std::string_view name) {
  return parse<Origin>(kOriginNames, name, "call's origin");
}

CaptureMode parse_capture_mode(std::string_view name) {
  return parse<CaptureMode>(kCaptureNames, name, "capture mode");
}

}  // namespace microflow
