#include "record/record.h"

#include <bit>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "commands.h"
#include "record/survey.h"
#include "record_options.h"
#include "recording/summary.h"
#include "view/survey_output.h"
#include "view/terminal.h"
#include "view/text/text_output.h"

namespace microflow {
namespace {

using Text = const std::string&;

void declare_target(Options& options, RecordOptions& record) {
  TargetOptions& target = record.target;
  options.repeated("-e,--function", "FUNC...",
                   "Names, FILE:NAME, globs, addresses, or regions FROM..TO",
                   [&](Text name) { record.functions.push_back(name); });
  options.text("-x,--object", "OBJECT", "The executable or library that has them", target.object);
  options.flag("--children", record.follows_children, "With -p, its descendants too");
  options.flag("-a,--all", target.is_system_wide, "Every process");
}

void declare_run(Options& options, RecordOptions& record) {
  options.text("-o,--output", "FILE", "The recording (microflow.data)", record.output);
  options.value("-d,--duration", "10s", "Stop after this long (at Ctrl-C)",
                [&](Text text) { record.duration_ns = parse_duration_ns(text); });
  options.value("--capture", "none|args|live|hold|auto", "What to keep of sampled calls (live)",
                [&](Text text) { record.capture = parse_capture_mode(text); });
  options.text("--when", "EXPR", "Record only calls like `size > 100 && caller == on_timer`",
               record.when);
  options.value(
      "--captures", "N", "How many calls to keep of each function (2000)",
      [&](Text text) { record.captures = parse_number(text, 0, RecordOptions::kMaxCaptures); });
  options.value("--widen", "N|SIZE",
                "Also keep N pages around those touched, or mappings up to SIZE",
                [&](Text text) { record.widening = parse_widening(text); });
  options.value("--ring-pages", "N", "The size of the buffer for samples, in 4 KiB pages (2048)",
                [&](Text text) {
                  record.ring_size = std::bit_ceil(parse_number(text, 1, 65536)) * kPageSize;
                });
  options.value("--counters", "EVENT,...|none",
                "What to count in sampled calls (cache and branch misses)",
                [&](Text text) { record.counters = parse_counter_events(text); });
  options.value("--profile", "on|off", "Sample where the calls' time falls, for the fit (on)",
                [&](Text text) { record.takes_profile = !is_second_choice(text, "on", "off"); });
  options.repeated("--label", "K=V", "A label to store with the run", [&](Text text) {
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos) fail("'{}' is not KEY=VALUE", text);
    record.labels[text.substr(0, equals)] = text.substr(equals + 1);
  });
}

void declare_tails(Options& options, TailOptions& tails) {
  options.value("--tail", "500us|p99.9",
                "Catch the calls that are slower than this, with their causes",
                [&](Text text) { tails.trigger = parse_trigger(text); });
  options.value(
      "--max-tails", "N", "How many of the slowest to keep of each function (1000)",
      [&](Text text) { tails.max_tails = parse_number(text, 1, TailOptions::kMostTails); });
  options.value("--pt", "auto|on|off", "Trace slow calls with Intel PT",
                [&](Text text) { tails.pt = parse_pt_mode(text); });
  options.value("--before", "1ms", "With Intel PT, how much of the thread's history to keep (none)",
                [&](Text text) { tails.before_ns = parse_duration_ns(text); });
}

}  // namespace

int record_command(Arguments arguments) {
  RecordOptions settings;
  settings.output = kDefaultFile;
  Options options("record", "Time a running program's functions and capture real calls.");
  bool is_dry_run = false;
  declare_target(options, settings);
  TargetChoice choice(options, settings);
  declare_run(options, settings);
  declare_cost_options(options, settings);
  declare_tails(options, settings.tails);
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
  // The status may be that of a launched command. perf would take 127 to mean that this subcommand
  // does not exist.
  return status == 127 ? 2 : status;
}

}  // namespace microflow
