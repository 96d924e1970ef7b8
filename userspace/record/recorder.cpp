#include "record/recorder.h"

#include "base/error.h"
#include "base/units.h"
#include "os/privilege.h"
#include "record/plan/command_line.h"
#include "record/plan/selection.h"
#include "record/plan/uretprobe_safety.h"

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

Recorder::Recorder(RecordOptions options, Progress& progress)
    : options_(std::move(options)),
      progress_(progress),
      objects_(options_.target.debug_directories) {
  if (options_.target.pid) process_ = std::make_shared<Process>(*options_.target.pid);
  method_ = detect_uprobe_method();
  try {
    if (options_.capture >= CaptureMode::kHold && process_) check_can_hold(*process_);
  } catch (const Error& error) {
    if (options_.capture == CaptureMode::kHold) throw;
    progress.warn(error.cause() + "; so --capture auto captures them live");
    options_.capture = CaptureMode::kLive;
  }
  // The command is launched before we change our signal mask, limits and CPUs, which it would
  // inherit.
  if (!options_.target.command.empty())
    process_ = std::make_shared<Process>(command_.emplace(options_.target.command).pid());
  if (process_) check_memory_access(*process_);
  if (options_.cpus && !try_set_affinity(0, *options_.cpus)) {
    fail("none of the CPUs given with -C is online and available to this process");
  }

  if (options_.capture >= CaptureMode::kHold) tracer_.emplace(options_.max_pause_ns);
  if (command_) run_past_dynamic_linker(*command_, process_, objects_);
  if (process_) remove_leftover_jumps(*process_, options_.follows_children, progress);
  plans_ = make_plans(options_, process_, objects_, progress);
}

Recorder::Result Recorder::record(StopSignals& signals,
                                  const std::function<bool(Session&)>& goes_on) {
  if (!patches_) patches_.emplace(options_, process_, plans_, objects_, command());
  Session session(options_, method_, process_, objects_, plans_, *patches_,
                  tracer_ ? &*tracer_ : nullptr, progress_);
  session.start([&] {
    if (command_) command_->release();
  });
  const Session::Ending ending = session.run(signals, [&] { return !goes_on || goes_on(session); });
  return {ending, session.finish()};
}

void Recorder::finish() {
  patches_.reset();
  if (process_) warn_of_changed_code(plans_, process_, objects_, progress_);
}

}  // namespace microflow
