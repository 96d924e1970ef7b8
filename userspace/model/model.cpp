#include "model/model.h"

#include "base/error.h"
#include "base/text.h"
#include "model/stack_times.h"

namespace microflow {
namespace {

constexpr std::array kStatusNames = {"verified", "unchecked",  "raced",
                                     "diverged", "needs-hold", "fault",
                                     "timeout",  "syscall",    "not-captured"};
constexpr std::array kOriginNames = {"sampled", "tail", "solved", "edited"};
constexpr std::array kStripNames = {"", "memory", "memory,args"};
constexpr std::array kProbeMethodNames = {"kernel", "patch"};
constexpr std::array kCaptureNames = {"none", "args", "live", "hold", "auto"};
constexpr std::array<const char*, kCauseCount> kCauseNames = {
    "on-cpu", "blocked", "preempted", "throttled", "page-fault", "syscall", "interrupt"};
constexpr std::array kPathSourceNames = {"pt", "replayed"};
constexpr std::array kFrameKindNames = {"named", "unnamed", "runtime", "kernel"};
constexpr std::array kEvidenceNames = {"slow-call", "stall", "typical"};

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
  untimed += more.untimed;
  slow += more.slow;
  return *this;
}

std::map<std::string, std::string> Run::shown_labels() const {
  std::map<std::string, std::string> shown = labels;
  if (stripped != Strip::kNothing) shown["stripped"] = name_of(stripped);
  if (cpu) shown["cpu"] = std::to_string(*cpu);
  if (clock.ns_per_cycle) shown["ns_per_cycle"] = fmt::format("{:.4g}", *clock.ns_per_cycle);
  if (clock.uncertainty_ns)
    shown["timer_uncertainty_ns"] = fmt::format("{:.4g}", *clock.uncertainty_ns);
  if (clock.shared_core_share)
    shown["shared_core_share"] = fmt::format("{:.2f}", *clock.shared_core_share);
  return shown;
}

const std::string& Run::host_name() const {
  const auto label = labels.find("host");
  return label != labels.end() ? label->second : host.name;
}

const char* Call::shown_origin() const {
  return origin == Origin::kSampled && !is_live() ? "held" : name_of(origin);
}

size_t call_frame_of(const CallPath& path) {
  for (size_t index = path.frames.size(); index-- > 0;) {
    if (path.frames[index].depth == 0) return index;
  }
  return 0;
}

int64_t Tail::latency_ns() const {
  int64_t total = 0;
  for (const CauseShare& share : causes) total += share.duration_ns;
  return total;
}

const char* name_of(ProbeMethod method) {
  return kProbeMethodNames.at(static_cast<size_t>(method));
}
const char* name_of(Status status) { return kStatusNames.at(static_cast<size_t>(status)); }
const char* name_of(Origin origin) { return kOriginNames.at(static_cast<size_t>(origin)); }
const char* name_of(CaptureMode mode) { return kCaptureNames.at(static_cast<size_t>(mode)); }
const char* name_of(Strip level) { return kStripNames.at(static_cast<size_t>(level)); }
const char* name_of(Cause cause) { return kCauseNames.at(static_cast<size_t>(cause)); }
const char* name_of(PathSource source) { return kPathSourceNames.at(static_cast<size_t>(source)); }

Status parse_status(std::string_view name) { return parse<Status>(kStatusNames, name, "status"); }

ProbeMethod parse_probe_method(std::string_view name) {
  return parse<ProbeMethod>(kProbeMethodNames, name, "kind of probe");
}

Origin parse_origin(std::string_view name) {
  return parse<Origin>(kOriginNames, name, "call's origin");
}

const char* name_of(FrameKind kind) { return kFrameKindNames.at(static_cast<size_t>(kind)); }
const char* name_of(Evidence evidence) { return kEvidenceNames.at(static_cast<size_t>(evidence)); }
FrameKind parse_frame_kind(std::string_view name) {
  return parse<FrameKind>(kFrameKindNames, name, "kind of frame");
}
Evidence parse_evidence(std::string_view name) {
  return parse<Evidence>(kEvidenceNames, name, "kind of evidence");
}
Cause parse_cause(std::string_view name) { return parse<Cause>(kCauseNames, name, "cause"); }

PathSource parse_path_source(std::string_view name) {
  return parse<PathSource>(kPathSourceNames, name, "path's source");
}

CaptureMode parse_capture_mode(std::string_view name) {
  return parse<CaptureMode>(kCaptureNames, name, "capture mode");
}

void Page::complete_from(const Page& other) {
  const LineMask gained = absent & ~other.absent;
  if (gained == 0) return;
  const auto both = std::make_shared<PageBytes>(*bytes);
  for (LineMask rest = gained; rest != 0; rest &= rest - 1) {
    const uint64_t offset = std::countr_zero(rest) * kLineSize;
    std::memcpy(&both->at(offset), &other.bytes->at(offset), kLineSize);
  }
  bytes = both;
  absent &= ~gained;
}

}  // namespace microflow
