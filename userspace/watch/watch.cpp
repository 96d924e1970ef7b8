#include "watch/watch.h"

#include "base/units.h"
#include "os/launch.h"
#include "record/record.h"
#include "record/uprobes/uprobe.h"
#include "watch/supervisor.h"

namespace microflow {
namespace {

void check_watch_options(const WatchOptions& options) {
  check_options(options.record);
  if (options.rotate_ns < kSecond) fail("--rotate: a file must last at least 1s");
  const uint64_t least = least_folder_size(options.record.capture);
  if (options.keep_bytes < least) {
    fail("--keep: with --capture {}, the folder needs at least {}M",
         name_of(options.record.capture), least >> 20);
  }
  if (options.record.cpus && !try_set_affinity(0, *options.record.cpus))
    fail("none of the CPUs given with -C is online and available to this process");
}

RecordOptions options_for_recorders(const WatchOptions& options) {
  RecordOptions record = options.record;
  record.target = {.object = record.target.object,
                   .debug_directories = record.target.debug_directories};
  record.follows_children |= !options.record.target.pid;
  record.duration_ns = options.rotate_ns;
  record.is_continuous = true;
  record.room_for_shared_objects = options.keep_bytes / 2;
  return record;
}

}  // namespace

int watch(WatchOptions options, Progress& progress) {
  // Intel PT's cost is outside the budget, so it is never turned on unasked.
  if (!options.record.tails.pt) options.record.tails.pt = PtMode::kOff;
  const TargetOptions& target = options.record.target;
  std::shared_ptr<const Process> root;
  if (target.pid) root = std::make_shared<Process>(*target.pid);
  // These two fail for a lack of privilege, and for a bad selector.
  detect_uprobe_method();
  if (options.selector) matching_processes(*options.selector);
  // The command is launched before we change our signal mask and CPUs, which it would inherit. It
  // is held until nothing more can fail.
  std::optional<LaunchedCommand> command;
  if (!target.command.empty())
    root = std::make_shared<Process>(command.emplace(target.command).pid());
  check_watch_options(options);

  StopSignals signals;
  Supervisor supervisor(options, options_for_recorders(options), root, progress);
  if (command) command->release();
  const bool was_interrupted = supervisor.run(signals);
  return command ? await_command(*command, *root, signals, was_interrupted, progress) : 0;
}

}  // namespace microflow
