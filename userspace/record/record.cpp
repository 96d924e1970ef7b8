#include "record/record.h"

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/units.h"
#include "os/launch.h"
#include "os/privilege.h"
#include "record/plan/command_line.h"
#include "record/plan/selection.h"
#include "record/plan/uretprobe_safety.h"
#include "record/session.h"

namespace microflow {
namespace {

std::vector<FunctionPlan> make_plans(const RecordOptions& options,
                                     const std::shared_ptr<const Process>& process,
                                     ObjectCache& cache, Progress& progress) {
  const std::vector<Scope> scopes = scopes_to_record(options, process, cache, progress);
  progress.status("reading symbols and types");
  std::vector<FunctionPlan> plans = plan_functions(options, scopes, cache, progress);
  if (process && (options.target.pid ? tolerates_uretprobes(*process)
                                     : !may_catch_signals(scopes.front().program))) {
    choose_uretprobes(plans);
  }
  return plans;
}

void remove_leftover_jumps(const Process& process, bool with_descendants, Progress& progress) {
  size_t count = try_remove_jumps(process);
  for (const pid_t pid : with_descendants ? descendants_of(process.pid()) : std::vector<pid_t>()) {
    if (const auto child = Process::try_open(pid)) count += try_remove_jumps(*child);
  }
  if (count > 0)
    progress.note(fmt::format("removed {} that an earlier recorder left", count_of(count, "jump")));
}

// A process can move or patch its code after the probes have been planned.
void warn_of_changed_code(const std::vector<FunctionPlan>& plans,
                          const std::shared_ptr<const Process>& process, ObjectCache& cache,
                          Progress& progress) {
  ProcessCodes code;
  try {
    code.push_back(std::make_shared<ProcessCode>(process, cache));
  } catch (const Error&) {
    return;  // It has ended.
  }
  for (const FunctionPlan& plan : plans) {
    try {
      check_code_in_memory(plan, code);
    } catch (const Error& error) {
      if (process->has_exited()) return;
      progress.warn(
          fmt::format("calls may have been missed, since the code changed during the recording: {}",
                      error.what()));
    }
  }
}

// Reading the map takes less privilege than reading the memory.
void check_memory_access(const Process& process) {
  const MemoryMap map = process.memory_map();
  if (!map.empty() && !process.read_word(map.front().range.start) && errno == EPERM) {
    fail_without_access_to(process.pid());
  }
}

}  // namespace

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
  std::shared_ptr<const Process> process;
  if (options.target.pid) process = std::make_shared<Process>(*options.target.pid);
  const UprobeMethod method = detect_uprobe_method();
  try {
    if (options.capture >= CaptureMode::kHold && process) check_can_hold(*process);
  } catch (const Error& error) {
    if (options.capture == CaptureMode::kHold) throw;
    progress.warn(error.cause() + "; so --capture auto captures them live");
    options.capture = CaptureMode::kLive;
  }
  // The command is launched before we change our signal mask, limits and CPUs, which it would
  // inherit.
  std::optional<LaunchedCommand> command;
  if (!options.target.command.empty())
    process = std::make_shared<Process>(command.emplace(options.target.command).pid());
  if (process) check_memory_access(*process);
  if (options.cpus && !try_set_affinity(0, *options.cpus)) {
    fail("none of the CPUs given with -C is online and available to this process");
  }

  std::optional<Tracer> tracer;
  if (options.capture >= CaptureMode::kHold) tracer.emplace(options.max_pause_ns);
  ObjectCache objects(options.target.debug_directories);
  if (command) run_past_dynamic_linker(*command, process, objects);
  if (process) remove_leftover_jumps(*process, options.follows_children, progress);
  std::vector<FunctionPlan> plans = make_plans(options, process, objects, progress);
  StopSignals signals;
  Session::Ending ending{};
  uint64_t size = 0;
  {
    PatchSet patches(options, process, plans, objects, command ? &*command : nullptr);
    Session session(options, method, process, objects, plans, patches, tracer ? &*tracer : nullptr,
                    progress);
    session.start([&] {
      if (command) command->release();
    });
    ending = session.run(signals);
    size = session.finish();
  }
  if (process) warn_of_changed_code(plans, process, objects, progress);
  on_written(size);
  const bool was_interrupted = ending == Session::Ending::kSignal;
  return {command ? await_command(*command, *process, signals, was_interrupted, progress) : 0,
          was_interrupted};
}

}  // namespace microflow
