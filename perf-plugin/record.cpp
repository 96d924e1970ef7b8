#include "collect/record.h"

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "commands.h"
#include "view/terminal.h"
#include "view/text_output.h"

namespace microflow {
namespace {

void declare(Options& options, RecordOptions& record) {
  using Text = const std::string&;
  options.repeated("-e,--function", "FUNC...", "Functions, by symbol or demangled name",
                   [&](Text name) { record.functions.push_back(name); });
  options.text("-x,--object", "OBJECT", "The executable or library that has them", record.object);
  options.value("-p,--pid", "PID", "The process to record",
                [&](Text text) { record.pid = parse_number(text, 1, INT_MAX); });
  options.text("-o,--output", "FILE", "The recording (microflow.data)", record.output);
  options.value("-d,--duration", "10s", "Stop after this long (at Ctrl-C)",
                [&](Text text) { record.duration_ns = parse_duration_ns(text); });
  options.value("--capture", "none|live", "What to keep of sampled calls (live)", [&](Text text) {
    record.capture = parse_capture_mode(text);
    if (text != "none" && text != "live") fail("'{}' is not available; use none or live", text);
  });
  options.value(
      "--captures", "N", "How many calls to keep of each function (2000)",
      [&](Text text) { record.captures = parse_number(text, 0, RecordOptions::kMaxCaptures); });
  options.value("--budget", "off", "Probe every call", [&](Text text) {
    if (text != "off") fail("'{}' is not available; every call is probed", text);
  });
  options.value("-C,--cpus", "CPUS", "Where the recorder and its shadow runs may run",
                [&](Text text) { record.cpus = parse_cpu_list(text); });
  options.repeated("--label", "K=V", "A label to store with the run", [&](Text text) {
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos) fail("'{}' is not KEY=VALUE", text);
    record.labels[text.substr(0, equals)] = text.substr(equals + 1);
  });
  options.footer("In place of -p, end with `-- COMMAND...` to start a program and record it.");
}

}  // namespace

int record_command(Arguments arguments) {
  RecordOptions settings;
  settings.output = kDefaultFile;
  Options options("record", "Time a running program's functions and capture real calls.");
  declare(options, settings);
  const auto separator = std::ranges::find(arguments, "--");
  if (separator != arguments.end()) settings.command.assign(separator + 1, arguments.end());
  if (!options.parse({arguments.begin(), separator})) return 0;
  if (settings.functions.empty()) fail("name a function to record with -e");
  if (settings.pid.has_value() == !settings.command.empty())
    fail("give either -p PID or -- COMMAND");

  TerminalProgress progress;
  const int status = record(settings, progress, [&](uint64_t size) {
    Recording recording(settings.output);
    const std::string text =
        recorded_text(summarize(recording), recording.memory_held(), settings.output, size);
    progress.note(std::string(trim(text)));
  });
  // perf would take 127 to mean that we do not exist.
  return status == 127 ? 2 : status;
}

}  // namespace microflow
