#include "collect/record.h"

#include <algorithm>

#include "base/error.h"
#include "collect/launch.h"
#include "collect/privilege.h"
#include "collect/session.h"

namespace microflow {
namespace {

std::vector<FunctionPlan> plan_functions(const RecordOptions& options, const Process& process,
                                         ObjectCache& cache) {
  const auto objects = options.object.empty() ? cache.mapped_in(process)
                                              : std::vector{cache.named(process, options.object)};
  std::vector<FunctionPlan> plans;
  for (const std::string& name : options.functions) {
    const FoundFunction found = find_function(objects, name);
    const bool is_repeated = std::ranges::any_of(plans, [&](const FunctionPlan& plan) {
      return plan.found.object == found.object && plan.found.symbol.address == found.symbol.address;
    });
    if (!is_repeated) plans.push_back(plan_probes(found, plans.size(), options.capture));
  }
  return plans;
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
  if (signals.wait(kSecond / 2, process.exit_fd()) == StopSignals::Event::kNone &&
      !was_interrupted) {
    progress.note("waiting for the command to end");
    while (signals.wait(kSecond, process.exit_fd()) == StopSignals::Event::kNone) {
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
  std::shared_ptr<const Process> process;
  if (options.pid) process = std::make_shared<Process>(*options.pid);
  const UprobeMethod method = detect_uprobe_method();
  // Before we change our signal mask and our CPUs, which it would inherit.
  std::optional<LaunchedCommand> command;
  if (!process) process = std::make_shared<Process>(command.emplace(options.command).pid());
  check_memory_access(*process);
  if (options.cpus && !try_set_affinity(0, *options.cpus)) {
    fail("none of the CPUs given with -C is online and available to this process");
  }

  ObjectCache objects;
  std::vector<FunctionPlan> plans = plan_functions(options, *process, objects);
  StopSignals signals;
  Session::Ending ending{};
  uint64_t size = 0;
  {
    Session session(options, method, process, objects, std::move(plans), progress);
    if (command) command->release();
    ending = session.run(signals);
    size = session.finish();
  }
  on_written(size);
  if (!command) return 0;
  return await_command(*command, *process, signals, ending == Session::Ending::kSignal, progress);
}

}  // namespace microflow
