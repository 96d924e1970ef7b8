#include "record/record.h"

#include "base/error.h"
#include "base/text.h"
#include "commands.h"
#include "record/survey.h"
#include "record_options.h"
#include "recording/summary.h"
#include "view/survey_output.h"
#include "view/terminal.h"
#include "view/text/text_output.h"

namespace microflow {

int record_command(Arguments arguments) {
  RecordOptions settings;
  settings.output = kDefaultFile;
  Options options("record", "Time a running program's functions and capture real calls.");
  bool is_dry_run = false;
  declare_function_options(options, settings);
  options.flag("-a,--all", settings.target.is_system_wide, "Every process");
  TargetChoice choice(options, settings);
  options.text("-o,--output", "FILE", "The recording (microflow.data)", settings.output);
  declare_capture_options(options, settings);
  declare_cost_options(options, settings);
  declare_tail_options(options, settings.tails);
  options.flag("--dry-run", is_dry_run, "Show the probes and their cost, and touch nothing");
  if (!choice.parse(arguments)) return 0;
  if (settings.functions.empty())
    fail_with_hint("name a function to record with -e", "`perf microflow why` finds one for you.");
  const TargetOptions& target = settings.target;
  if (choice.count() + (target.is_system_wide ? 1 : 0) != 1)
    fail("give one of -p PID, -a and -- COMMAND, or of --name, --cgroup, --unit and --container");
  choice.select();
  if (settings.follows_children && target.is_system_wide)
    fail("--children is for -p; -a covers every process");

  check_options(settings);

  TerminalProgress progress;
  if (is_dry_run) {
    print_fitted(dry_run_text(dry_run(settings, progress)));
    return 0;
  }
  const int status = record(settings, progress, [&](uint64_t size) {
                       Recording recording(settings.output);
                       const std::string text = recorded_text(
                           summarize(recording), recording.memory_held(), settings.output, size);
                       progress.note(std::string(trim(text)));
                     }).exit_status;
  return exit_status_for_perf(status);
}

}  // namespace microflow
