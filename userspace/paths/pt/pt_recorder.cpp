#include "paths/pt/pt_recorder.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "os/capability.h"

namespace microflow {
namespace {

// The time-out is long because perf starts by listing the mappings of every traced process.
constexpr int64_t kPerfTimeoutNs = 60 * kSecond;

uint64_t pt_capability(const std::string& device, const char* name) {
  const std::string text = try_read_text(fmt::format("{}/caps/{}", device, name)).value_or("");
  return parse_unsigned(trim(text), 16).value_or(0);
}

UniqueFd create_nameless_file() {
  const std::string directory = pt_directory();
  std::string path = directory + "/microflow-pt.XXXXXX";
  UniqueFd fd(::mkostemp(path.data(), O_CLOEXEC));
  if (!fd) fail_errno("cannot create a file for the trace in {} (set TMPDIR)", directory);
  ::unlink(path.c_str());
  return fd;
}

std::vector<std::string> record_arguments(const PtOptions& options, uint64_t ring_size, int file,
                                          int control) {
  const std::string event = options.event.empty() ? pt_event() : options.event;
  std::vector<std::string> arguments = {"record",
                                        "--event=" + event,
                                        "--timestamp",
                                        "--buildid-mmap",
                                        "--no-bpf-event",
                                        "--output=" + own_path_of(file),
                                        fmt::format("--max-size={}B", options.max_bytes),
                                        fmt::format("--control=fd:{0},{0}", control)};
  if (event.starts_with("intel_pt")) arguments.push_back(fmt::format("--snapshot={}", ring_size));
  arguments.push_back(options.pid ? fmt::format("--pid={}", *options.pid) : "--all-cpus");
  // A perf with file capabilities does not get the parent-death signal. But perf exits when its
  // command does, and `cat` exits when our end of its input pipe closes.
  arguments.insert(arguments.end(), {"--", "cat"});
  return arguments;
}

}  // namespace

std::optional<std::string> why_pt_is_unavailable(const std::string& device) {
  if (::access((device + "/type").c_str(), F_OK) == 0) return std::nullopt;
  const std::string cpu = try_read_text("/proc/cpuinfo").value_or("");
  const std::string flags = fmt::format(" {} ", field_value(cpu, "flags"));
  if (field_value(cpu, "vendor_id") != "GenuineIntel") return "the CPU is not Intel's";
  if (flags.find(" intel_pt ") != std::string::npos) return "the kernel has no intel_pt driver";
  if (flags.find(" hypervisor ") != std::string::npos) {
    return "this is a virtual machine, and its hypervisor does not offer Intel PT";
  }
  return "this CPU does not have Intel PT";
}

std::string pt_event(const std::string& device) {
  std::vector<std::string> terms;
  if (pt_capability(device, "psb_cyc") != 0) {
    terms.emplace_back("cyc=1");
    // Bit N allows threshold N. Threshold 0 makes so many packets that the trace overflows.
    const uint64_t thresholds = pt_capability(device, "cycle_thresholds") & ~uint64_t{1};
    if (thresholds != 0)
      terms.push_back(fmt::format("cyc_thresh={}", std::countr_zero(thresholds)));
  }
  const uint64_t periods = pt_capability(device, "mtc_periods");
  if (pt_capability(device, "mtc") != 0 && periods != 0) {
    terms.push_back(fmt::format("mtc=1,mtc_period={}", std::countr_zero(periods)));
  }
  return fmt::format("intel_pt/{}/u", join(terms, ","));
}

uint64_t pt_ring_size(uint64_t max_bytes, uint64_t cpu_count) {
  constexpr uint64_t kFewestSnapshots = 16;
  // A smaller ring would often be overwritten before perf has been told to copy it.
  constexpr uint64_t kSmallest = 512 << 10;
  constexpr uint64_t kLargest = 4 << 20;
  return std::clamp(std::bit_floor(max_bytes / kFewestSnapshots / cpu_count), kSmallest, kLargest);
}

std::optional<std::string> why_pt_rings_cannot_be_locked(uint64_t max_bytes) {
  const uint64_t cpu_count = ::sysconf(_SC_NPROCESSORS_ONLN);
  // The kernel's own allowance, kernel.perf_event_mlock_kb, is used up by perf's other buffers.
  const uint64_t needed = cpu_count * pt_ring_size(max_bytes, cpu_count);
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  if (needed <= limit.rlim_cur || has_capability(Capability::kIpcLock) ||
      trim(try_read_text("/proc/sys/kernel/perf_event_paranoid").value_or("")) == "-1") {
    return std::nullopt;
  }
  return fmt::format("its rings lock {} of memory, and without CAP_IPC_LOCK the limit is {}",
                     format_bytes(needed), format_bytes(limit.rlim_cur));
}

// The default is not /tmp, because that is often a tmpfs and would use memory.
std::string pt_directory() {
  const char* chosen = std::getenv("TMPDIR");
  return chosen != nullptr && *chosen != 0 ? chosen : "/var/tmp";
}

PtRecorder::PtRecorder(const PtOptions& options, uint64_t ring_size) {
  file_ = create_nameless_file();
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail_errno("cannot create a channel to perf");
  }
  control_ = UniqueFd(ends[0]);
  UniqueFd theirs(ends[1]);
  Pipe lifeline;
  lifeline_ = std::move(lifeline.write_end);
  perf_.emplace(record_arguments(options, ring_size, file_.get(), theirs.get()),
                PerfProcess::Descriptors{.input = lifeline.read_end.get(),
                                         .inherited = {file_.get(), theirs.get()}});
  theirs.reset();
  if (send("ping\n") && wait_readable(control_.get(), kPerfTimeoutNs)) {
    count_replies();
    if (replies_awaited_ == 0) return;
  }

  lifeline_.reset();
  if (!perf_->wait(kSecond)) fail("`perf record` does not answer: {}", perf_->error_text());
  const std::string error_text = perf_->error_text();
  const bool is_busy = error_text.find("busy") != std::string::npos;
  fail("`perf record` could not start: {}{}", error_text,
       is_busy ? " Intel PT cannot run beside another trace, or a profiler that uses LBR." : "");
}

// perf acknowledges each command line with one line of its own.
bool PtRecorder::send(std::string_view commands) {
  const bool is_sent = ::send(control_.get(), commands.data(), commands.size(),
                              MSG_DONTWAIT | MSG_NOSIGNAL) == std::ssize(commands);
  if (is_sent) replies_awaited_ += std::ranges::count(commands, '\n');
  return is_sent;
}

void PtRecorder::count_replies() {
  std::array<char, 256> text{};
  for (ssize_t size = 0;
       (size = ::recv(control_.get(), text.data(), text.size(), MSG_DONTWAIT)) > 0;) {
    replies_awaited_ -= std::count(text.begin(), text.begin() + size, '\n');
  }
}

// perf acknowledges "snapshot" before it copies the rings. The reply to the following "ping" shows
// that the copy is complete.
bool PtRecorder::request_snapshot() { return is_running() && send("snapshot\nping\n"); }

bool PtRecorder::is_copying() {
  count_replies();
  return replies_awaited_ > 0 && is_running();
}

UniqueFd PtRecorder::finish() {
  // perf handles commands in order, so it completes any pending snapshot before it stops.
  send("stop\n");
  if (!perf_->wait(kPerfTimeoutNs)) fail("`perf record` does not stop: {}", perf_->error_text());
  lifeline_.reset();
  // perf's exit status is that of `cat`, which perf may have killed, so it does not show success.
  // Check the header's data size instead, which perf writes last.
  constexpr uint64_t kDataSizeOffset = 48;
  std::array<uint8_t, sizeof(uint64_t)> data_size{};
  read_at(file_.get(), kDataSizeOffset, data_size);
  if (data_size == decltype(data_size){}) {
    fail("`perf record` did not finish its file: {}", perf_->error_text());
  }
  return std::move(file_);
}

}  // namespace microflow
