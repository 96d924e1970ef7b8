#include "collect/record.h"

#include <sys/resource.h>

#include <algorithm>

#include "base/error.h"
#include "collect/launch.h"
#include "collect/privilege.h"
#include "collect/return_hooks.h"
#include "collect/selection.h"
#include "collect/session.h"

namespace microflow {
namespace {

std::vector<FunctionPlan> make_plans(const RecordOptions& options,
                                     const std::shared_ptr<const Process>& process,
                                     ObjectCache& cache, Progress& progress) {
  const std::string& object = options.target.object;
  const std::vector<Scope> scopes = process ? std::vector{scope_of_process(process, object, cache)}
                                            : scopes_of_system(object, cache);
  progress.status("reading symbols and types");
  std::vector<FunctionPlan> plans =
      plan_functions(options.functions, scopes, options.capture, cache, progress);
  if (process && (options.target.pid ? tolerates_hooks(*process)
                                     : !may_catch_signals(scopes.front().program))) {
    choose_hooks(plans);
  }
  return plans;
}

// Every process and library takes a descriptor, and so does each of their links.
void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

// Reading the map takes less privilege than reading the memory.
void check_memory_access(const Process& process) {
  const MemoryMap map = process.memory_map();
  if (!map.empty() && !process.read_word(map.front().range.start) && errno == EPERM) {
    fail_without_access_to(process.pid());
  }
}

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
  return status.value_or(0);
}

}  // namespace

int record(const RecordOptions& options, Progress& progress,
           const std::function<void(uint64_t)>& on_written) {
  if (options.counters && options.counters->size() > MF_MAX_COUNTERS)
    fail("--counters: at most {} events can be counted in production", MF_MAX_COUNTERS);
  if (options.widening && options.capture != CaptureMode::kLive &&
      options.capture != CaptureMode::kHold)
    fail("--widen adds to captured pages, so it needs --capture live or hold");
  std::shared_ptr<const Process> process;
  if (options.target.pid) process = std::make_shared<Process>(*options.target.pid);
  const UprobeMethod method = detect_uprobe_method();
  const bool holds = options.capture == CaptureMode::kHold;
  if (holds && process) check_can_hold(*process);
  // Before we change our signal mask, our limits and our CPUs, which it would inherit.
  std::optional<LaunchedCommand> command;
  if (!options.target.command.empty())
    process = std::make_shared<Process>(command.emplace(options.target.command).pid());
  if (process) check_memory_access(*process);
  raise_descriptor_limit();
  if (options.cpus && !try_set_affinity(0, *options.cpus)) {
    fail("none of the CPUs given with -C is online and available to this process");
  }

  std::optional<Tracer> tracer;
  if (holds) tracer.emplace(options.max_pause_ns);
  ObjectCache objects(options.target.debug_directories);
  std::vector<FunctionPlan> plans = make_plans(options, process, objects, progress);
  StopSignals signals;
  Session::Ending ending{};
  uint64_t size = 0;
  {
    Session session(options, method, process, objects, std::move(plans),
                    tracer ? &*tracer : nullptr, progress);
    session.start([&] {
      if (command) command->release();
    });
    ending = session.run(signals);
    size = session.finish();
  }
  on_written(size);
  if (!command) return 0;
  return await_command(*command, *process, signals, ending == Session::Ending::kSignal, progress);
}

}  // namespace microflow
