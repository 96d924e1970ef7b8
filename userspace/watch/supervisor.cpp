#include "watch/supervisor.h"

#include <algorithm>
#include <csignal>

#include "base/units.h"

namespace microflow {
namespace {

constexpr int64_t kWatchTickNs = 50 * kMillisecond;
constexpr int64_t kFolderPeriodNs = 250 * kMillisecond;
constexpr int64_t kLongestTextfilePeriodNs = 10 * kSecond;
constexpr int64_t kLongestFinishNs = 30 * kSecond;

std::string name_of_target(const WatchOptions& options, const Process* root) {
  return options.selector ? options.selector->text : root->name();
}

}  // namespace

Supervisor::Supervisor(const WatchOptions& options, RecordOptions for_recorders,
                       std::shared_ptr<const Process> root, Progress& progress)
    : options_(options),
      for_recorders_(std::move(for_recorders)),
      root_(std::move(root)),
      progress_(progress),
      finder_(options, root_),
      folder_(options.folder, options.keep_bytes, options.record.capture),
      metrics_(options, name_of_target(options, root_.get())),
      log_(metrics_, progress) {}

size_t Supervisor::recorder_count() const {
  return std::ranges::count_if(
      programs_, [](const auto& each) { return each.second.recorder_pid().has_value(); });
}

size_t Supervisor::recording_count() const {
  return std::ranges::count_if(programs_,
                               [](const auto& each) { return each.second.is_recording(); });
}

void Supervisor::signal_recorders(int number) const {
  for (const auto& [key, program] : programs_) program.signal_recorder(number);
}

void Supervisor::assign_processes() {
  // A service that has just ended is likely to be restarting.
  constexpr int64_t kRestartNs = 30 * kSecond;
  const bool awaits_restart = std::ranges::any_of(programs_, [](const auto& each) {
    return !each.second.is_recording() &&
           monotonic_ns() - each.second.last_recorded_ns() < kRestartNs;
  });
  try {
    finder_.look_if_due(awaits_restart);
  } catch (const Error& error) {
    log_.problem(WatchProblem::kRefused, error.what());
  }
  std::map<ProgramKey, std::vector<pid_t>> found = finder_.ready_processes();
  for (const auto& [key, pids] : found)
    programs_.try_emplace(key, key,
                          WatchedProgram::Context{for_recorders_, folder_, metrics_, log_});
  std::erase_if(programs_, [&](const auto& each) {
    return !found.contains(each.first) && each.second.can_be_forgotten();
  });
  for (auto& [key, program] : programs_) {
    program.set_processes(std::move(found[key]));
    if (!program.wants_recorder()) continue;
    if (recorder_count() < options_.max_programs) {
      program.start_recorder();
    } else if (recording_count() >= options_.max_programs) {
      log_.note(
          fmt::format("warning: more programs match than the {} of --max-programs; the others wait",
                      options_.max_programs));
    }
  }
}

WatchHealth Supervisor::health() {
  WatchHealth health{.folder_bytes = folder_.size(),
                     .folder_limit_bytes = folder_.limit(),
                     .thinned_files = folder_.take_thinned_count(),
                     .removed_files = folder_.take_removed_count()};
  for (const auto& [key, program] : programs_) {
    if (program.is_recording()) health.recorded_processes += program.processes().size();
    if (!program.refusal().empty()) health.refused_processes += program.processes().size();
    if (const auto pid = program.recorder_pid()) health.recorders.push_back(*pid);
  }
  const uint64_t known = health.recorded_processes + health.refused_processes;
  health.waiting_processes = finder_.process_count() - std::min(finder_.process_count(), known);
  return health;
}

void Supervisor::write_metrics() {
  written_ns_ = monotonic_ns();
  for (auto& [key, program] : programs_) program.update_metrics();
  try {
    metrics_.write(health());
  } catch (const Error& error) {
    log_.problem(WatchProblem::kTextfile, error.what());
  }
}

void Supervisor::tick() {
  for (auto& [key, program] : programs_) program.tend();
  assign_processes();
  const int64_t now_ns = monotonic_ns();
  if (now_ns - tended_ns_ >= kFolderPeriodNs) {
    tended_ns_ = now_ns;
    try {
      folder_.tend();
    } catch (const Error& error) {
      log_.problem(WatchProblem::kDisk, error.what());
    }
    progress_.status(fmt::format("recording {}; {} in {}", count_of(recording_count(), "program"),
                                 format_bytes(folder_.size()), options_.folder));
  }
  // Somebody may be waiting to see it work, but in the long run each rewrite is wear on the disk.
  const int64_t period_ns =
      std::clamp((now_ns - began_ns_) / 20, kSecond, kLongestTextfilePeriodNs);
  if (!options_.textfile.empty() && now_ns - written_ns_ >= period_ns) write_metrics();
}

void Supervisor::finish(StopSignals& signals) {
  signal_recorders(SIGTERM);
  const int64_t deadline_ns = monotonic_ns() + kLongestFinishNs;
  while (recorder_count() > 0 && monotonic_ns() < deadline_ns) {
    signals.wait(kWatchTickNs / 5);
    for (auto& [key, program] : programs_) program.tend();
  }
  write_metrics();
}

bool Supervisor::run(StopSignals& signals) {
  progress_.note(fmt::format(
      "watching {}, with a file every {} in {}{}", name_of_target(options_, root_.get()),
      format_duration(options_.rotate_ns), options_.folder,
      options_.record.tails.trigger ? "" : "; add --tail to catch slow calls"));
  tick();
  write_metrics();
  if (finder_.process_count() == 0) progress_.note("no process matches yet");
  const auto has_recorded = [](const auto& each) { return each.second.has_recorded(); };
  const std::optional<int64_t> duration_ns = options_.record.duration_ns;
  StopSignals::Event event = StopSignals::Event::kNone;
  while (!duration_ns || monotonic_ns() - began_ns_ < *duration_ns) {
    event = signals.wait(kWatchTickNs, root_ ? root_->exit_fd() : -1);
    if (event == StopSignals::Event::kStop || event == StopSignals::Event::kOtherFd) break;
    if (event == StopSignals::Event::kSuspend) {
      signal_recorders(SIGTSTP);
      StopSignals::suspend();
      signal_recorders(SIGCONT);
    }
    tick();
    // A PID has no later build that might have the functions.
    if (options_.record.target.pid && programs_.size() == 1 && !has_recorded(*programs_.begin()) &&
        !programs_.begin()->second.refusal().empty())
      fail("process {} cannot be watched", root_->pid());
  }
  finish(signals);
  if (std::ranges::none_of(programs_, has_recorded) && folder_.newest_file().empty())
    progress_.warn("nothing has been recorded");
  return event == StopSignals::Event::kStop;
}

}  // namespace microflow
