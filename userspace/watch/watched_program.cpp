#include "watch/watched_program.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cctype>
#include <csignal>
#include <cstring>

#include "base/text.h"
#include "os/host.h"
#include "record/backend/process_table.h"

namespace microflow {
namespace {

// Reading the symbols of a huge program may take minutes.
constexpr int64_t kLongestSilenceNs = 300 * kSecond;
constexpr int64_t kFirstRetryNs = kSecond / 4;
// The pause doubles this many times: up to a minute, or to 8 s for a disk, which is cheap to ask.
constexpr int kMostDoublings = 8;
constexpr int kMostDoublingsForDisk = 5;

}  // namespace

void WatchLog::note(const std::string& text) {
  constexpr int64_t kRepeatNs = 3600 * kSecond;
  if (text.starts_with("warning: ")) {
    const int64_t now_ns = monotonic_ns();
    std::erase_if(warned_ns_, [&](const auto& each) { return now_ns - each.second > kRepeatNs; });
    std::string words = text;
    std::erase_if(words, [](unsigned char each) { return std::isdigit(each) != 0; });
    if (!warned_ns_.try_emplace(words, now_ns).second) return;
  }
  progress_.note(text);
}

void WatchLog::problem(WatchProblem kind, const std::string& text) {
  metrics_.count(kind);
  note("warning: " + text);
}

void WatchedProgram::set_processes(std::vector<pid_t> pids) {
  if (!pids.empty()) seen_ns_ = monotonic_ns();
  pids.resize(std::min<size_t>(pids.size(), 2 * ProcessTable::kMaxProcesses));
  if (pids == pids_) return;
  pids_ = std::move(pids);
  if (recorder_)
    recorder_->channel().send(WatchMessage::Kind::kProcesses,
                              fmt::format("{}", fmt::join(pids_, " ")));
}

bool WatchedProgram::wants_recorder() const {
  return !recorder_ && !pids_.empty() && monotonic_ns() >= retry_ns_;
}

bool WatchedProgram::can_be_forgotten() const {
  return !recorder_ && monotonic_ns() - seen_ns_ > 600 * kSecond;
}

std::optional<pid_t> WatchedProgram::recorder_pid() const {
  return recorder_ ? std::optional(recorder_->pid()) : std::nullopt;
}

void WatchedProgram::signal_recorder(int number) const {
  if (recorder_) recorder_->signal(number);
}

void WatchedProgram::start_recorder() {
  // The list may be a moment old.
  std::erase_if(pids_, [&](pid_t pid) { return program_file_of(pid) != key_.file; });
  if (pids_.empty()) return;
  // After a failure another process gets its turn, in case the fault was the first one's.
  first_pid_ = pids_[failures_ % pids_.size()];
  name_ = trim(try_read_text(fmt::format("/proc/{}/comm", first_pid_)).value_or("a process"));
  RecordOptions options = context_.options;
  options.target.pid = first_pid_;
  options.target.other_pids = pids_;
  options.output = context_.folder.newest_file();
  if (!key_.container.empty())
    options.labels.try_emplace("container", abbreviated_id(key_.container));
  silence_ns_ = 0;
  has_planned_ = is_being_ended_ = false;
  error_.clear();
  try {
    recorder_.emplace(options, key_.file);
  } catch (const Error& error) {
    on_failure(WatchProblem::kRecording, error.what());
  }
}

void WatchedProgram::give_file() {
  end_file();
  has_planned_ = true;
  refusal_.clear();
  try {
    const Run run{.host = this_host(), .labels = context_.options.labels};
    const WatchFolder::NewFile file = context_.folder.begin_file(run.host_name(), first_pid_);
    file_.emplace(file.path);
    file_began_ns_ = monotonic_ns();
    recorder_->channel().send(WatchMessage::Kind::kFile,
                              fmt::format("{} {}", file.size_limit, file.path));
  } catch (const Error& error) {
    is_being_ended_ = true;
    recorder_->signal(SIGTERM);
    on_failure(WatchProblem::kDisk, error.what());
  }
}

void WatchedProgram::update_metrics(bool is_last) {
  if (!file_ || ::access(file_->path().c_str(), F_OK) != 0) return;
  last_recorded_ns_ = monotonic_ns();
  try {
    context_.metrics.add(file_->look(is_last));
  } catch (const Error& error) {
    context_.log.problem(WatchProblem::kRecording, error.what());
  }
}

void WatchedProgram::end_file() {
  if (!file_) return;
  update_metrics(true);
  context_.folder.end_file(file_->path());
  file_.reset();
  // A recorder that fails as soon as it has begun must not be started again at once each time.
  if (error_.empty() || monotonic_ns() - file_began_ns_ > 10 * kSecond) failures_ = 0;
}

void WatchedProgram::on_failure(WatchProblem kind, const std::string& text) {
  const int most = kind == WatchProblem::kDisk ? kMostDoublingsForDisk : kMostDoublings;
  retry_ns_ = monotonic_ns() + (kFirstRetryNs << std::min(failures_++, most));
  if (kind == WatchProblem::kRefused) refusal_ = text;
  context_.log.problem(
      kind, fmt::format("{} (PID {}) is not being recorded: {}", name_, first_pid_, text));
}

void WatchedProgram::on_recorder_end(int wait_status) {
  if (WIFSIGNALED(wait_status) && error_.empty())
    error_ = fmt::format("its recorder died: {}", ::strsignal(WTERMSIG(wait_status)));
  end_file();
  recorder_.reset();
  const bool has_target_gone = program_file_of(first_pid_) != key_.file;
  if (has_target_gone && has_planned_)
    context_.log.note(fmt::format("{} (PID {}) has ended", name_, first_pid_));
  if (WIFSIGNALED(wait_status)) return on_failure(WatchProblem::kCrash, error_);
  if (error_.empty() || has_target_gone || is_being_ended_) return;
  on_failure(has_planned_ ? WatchProblem::kRecording : WatchProblem::kRefused, error_);
}

void WatchedProgram::tend() {
  if (!recorder_) return;
  // Its last messages are read after it has ended, or some could be missed.
  const std::optional<int> wait_status = recorder_->wait_status();
  for (std::optional<WatchMessage> message; (message = recorder_->channel().receive()) &&
                                            message->kind != WatchMessage::Kind::kClosed;) {
    silence_ns_ = 0;
    if (message->kind == WatchMessage::Kind::kNote) context_.log.note(message->text);
    if (message->kind == WatchMessage::Kind::kFailed) error_ = message->text;
    if (message->kind == WatchMessage::Kind::kWantsFile && !wait_status) give_file();
  }
  if (wait_status) return on_recorder_end(*wait_status);
  // Time for which we were both suspended does not count.
  const int64_t now_ns = monotonic_ns();
  silence_ns_ += std::min(now_ns - std::exchange(tended_ns_, now_ns), kSecond);
  if (silence_ns_ < kLongestSilenceNs) return;
  error_ = "its recorder hung";
  recorder_->signal(SIGKILL);
}

}  // namespace microflow
