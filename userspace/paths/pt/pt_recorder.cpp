#include "tail/pt_recorder.h"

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

namespace microflow {
namespace {

// perf first lists the mappings of every process that it traces.
constexpr int64_t kPerfPatienceNs = 60 * kSecond;

uint64_t pt_capability(const std::string& device, const char* name) {
  const std::string text = try_read_text(fmt::format("{}/caps/{}", device, name)).value_or("");
  return parse_unsigned(trim(text), 16).value_or(0);
}

// Not in /tmp, which is often memory.
UniqueFd create_nameless_file() {
  const char* chosen = std::getenv("TMPDIR");
  const std::string directory = chosen != nullptr && *chosen != 0 ? chosen : "/var/tmp";
  std::string path = directory + "/microflow-pt.XXXXXX";
  UniqueFd fd(::mkostemp(path.data(), O_CLOEXEC));
  if (!fd) fail_errno("cannot create a file for the trace in {} (set TMPDIR)", directory);
  ::unlink(path.c_str());
  return fd;
}

std::vector<std::string> record_arguments(const PtOptions& options, int file, int control) {
  const std::string event = options.event.empty() ? pt_event() : options.event;
  std::vector<std::string> arguments = {"record",
                                        "--event=" + event,
                                        "--timestamp",
                                        "--buildid-mmap",
                                        "--no-bpf-event",
                                        "--output=" + own_path_of(file),
                                        fmt::format("--max-size={}B", options.max_bytes),
                                        fmt::format("--control=fd:{0},{0}", control)};
  if (event.starts_with("intel_pt")) arguments.emplace_back("--snapshot");
  arguments.push_back(options.pid ? fmt::format("--pid={}", *options.pid) : "--all-cpus");
  // A perf with file capabilities gets no signal at our death. But it ends with its command, and
  // `cat` ends with our end of its input.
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

PtRecorder::PtRecorder(const PtOptions& options) : options_(options) {
  if (const auto reason = why_pt_is_unavailable(); reason && options.event.empty()) {
    fail("Intel PT is unavailable: {}", *reason);
  }
  file_ = create_nameless_file();
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail_errno("cannot create a channel to perf");
  }
  control_ = UniqueFd(ends[0]);
  UniqueFd theirs(ends[1]);
  Pipe lifeline;
  lifeline_ = std::move(lifeline.write_end);
  perf_.emplace(record_arguments(options, file_.get(), theirs.get()),
                PerfProcess::Descriptors{.input = lifeline.read_end.get(),
                                         .inherited = {file_.get(), theirs.get()}});
  theirs.reset();
  if (send("ping\n") && wait_readable(control_.get(), kPerfPatienceNs)) count_replies();
  if (std::exchange(replies_, 0) > 0) return;

  lifeline_.reset();
  if (!perf_->wait(kSecond)) fail("`perf record` does not answer: {}", perf_->complaint());
  const std::string complaint = perf_->complaint();
  const bool is_busy = complaint.find("busy") != std::string::npos;
  fail("`perf record` could not start: {}{}", complaint,
       is_busy ? " Intel PT cannot run beside another trace, or a profiler that uses LBR." : "");
}

bool PtRecorder::send(std::string_view command) {
  return ::send(control_.get(), command.data(), command.size(), MSG_DONTWAIT | MSG_NOSIGNAL) ==
         std::ssize(command);
}

void PtRecorder::count_replies() {
  std::array<char, 256> text{};
  for (ssize_t size = 0;
       (size = ::recv(control_.get(), text.data(), text.size(), MSG_DONTWAIT)) > 0;) {
    replies_ += std::count(text.begin(), text.begin() + size, '\n');
  }
}

uint64_t PtRecorder::snapshots_taken() {
  count_replies();
  // perf also confirms that it stops.
  return std::min(replies_, requested_);
}

bool PtRecorder::snapshot() {
  const bool is_running = !perf_->wait(0);
  // perf replies before it copies, so a request without a reply is still to be served.
  if (is_running && snapshots_taken() < requested_) return true;
  if (is_running && requested_ == options_.max_snapshots) {
    ++over_limit_;
    return false;
  }
  const bool is_sent = is_running && send("snapshot\n");
  ++(is_sent ? requested_ : after_end_);
  return is_sent;
}

std::string PtRecorder::finish() {
  // It reads commands in order, so the last snapshot comes first.
  send("stop\n");
  if (!perf_->wait(kPerfPatienceNs)) fail("`perf record` does not stop: {}", perf_->complaint());
  lifeline_.reset();
  // Its exit status is that of `cat`, which it may have killed. It writes this field last.
  constexpr uint64_t kDataSizeOffset = 48;
  std::array<uint8_t, sizeof(uint64_t)> data_size{};
  read_at(file_.get(), kDataSizeOffset, data_size);
  if (data_size == decltype(data_size){}) {
    fail("`perf record` did not finish its file: {}", perf_->complaint());
  }
  return own_path_of(file_.get());
}

std::vector<std::string> PtRecorder::warnings() const {
  std::vector<std::string> warnings;
  if (over_limit_ > 0) {
    warnings.push_back(fmt::format(
        "{} came after the limit of {}; raise --tail to save them for slower calls",
        count_of(over_limit_, "slow call"), count_of(options_.max_snapshots, "Intel PT snapshot")));
  }
  if (after_end_ > 0) {
    warnings.push_back(
        fmt::format("{} came after perf had stopped tracing: {}", count_of(after_end_, "slow call"),
                    file_size(file_.get()) >= options_.max_bytes
                        ? "its file had reached the limit of " + format_bytes(options_.max_bytes)
                        : perf_->complaint()));
  }
  return warnings;
}

}  // namespace microflow
