#include "record/record.h"

#include <csignal>

#include "base/error.h"
#include "record/recorder.h"

namespace microflow {

int await_command(LaunchedCommand& command, const Process& process, StopSignals& signals,
                  bool was_interrupted, Progress& progress) {
  // Ctrl-C has reached the command too, and it may need a moment to end.
  StopSignals::Event event = signals.wait(kSecond / 2, process.exit_fd());
  if (event == StopSignals::Event::kNone && !was_interrupted) {
    progress.note("waiting for the command to end");
    while (event == StopSignals::Event::kNone || event == StopSignals::Event::kSuspend) {
      if (event == StopSignals::Event::kSuspend) StopSignals::suspend();
      event = signals.wait(kSecond, process.exit_fd());
    }
  }
  const auto status = command.exit_status();
  if (!status)
    progress.note(fmt::format("the command is still running, as process {}", process.pid()));
  constexpr int kEndedByTrap = 128 + SIGTRAP;
  if (status == kEndedByTrap) {
    progress.warn(
        "the command seems to have died of SIGTRAP. A program that copies its own code, as to huge "
        "pages, copies the probes' breakpoints too, and they are fatal there. Start it yourself, "
        "and record it with -p once it has done that.");
  }
  return status.value_or(0);
}

void check_options(const RecordOptions& options) {
  if (options.counters && options.counters->size() > MF_MAX_COUNTERS)
    fail("--counters: at most {} events can be counted in production", MF_MAX_COUNTERS);
  if (options.widening && options.capture < CaptureMode::kLive)
    fail("--widen adds to captured pages, so it needs --capture live or hold, or auto");
  if (options.probes == ProbeMethod::kPatch && options.target.is_system_wide)
    fail("--probes patch changes each process that it records, so it needs -p or a command");
  const TailOptions& tails = options.tails;
  if (!tails.trigger) {
    if (tails.pt == PtMode::kOn || tails.before_ns != 0)
      fail("--pt on and --before are for slow calls: say which those are with --tail");
    return;
  }
  if (const auto obstacle = tails.pt == PtMode::kOn ? why_pt_is_unavailable() : std::nullopt)
    fail("--pt on: {}", *obstacle);
}

RecordOutcome record(RecordOptions options, Progress& progress,
                     const std::function<void(uint64_t)>& on_written) {
  Recorder recorder(std::move(options), progress);
  StopSignals signals;
  const auto [ending, size] = recorder.record(signals);
  recorder.finish();
  on_written(size);
  const bool was_interrupted = ending == Session::Ending::kSignal;
  LaunchedCommand* command = recorder.command();
  return {command != nullptr
              ? await_command(*command, *recorder.process(), signals, was_interrupted, progress)
              : 0,
          was_interrupted};
}

}  // namespace microflow
