#include "why/why.h"

#include "base/error.h"
#include "base/units.h"
#include "commands.h"
#include "record_options.h"
#include "view/html/html.h"
#include "view/terminal.h"
#include "view/why_output.h"

namespace microflow {

int why_command(Arguments arguments) {
  RecordOptions settings = default_why_options();
  settings.output = kDefaultFile;
  std::string html;
  bool json = false;
  Options options("why", "Find a running server's handlers, and the cause of their slow calls.");
  TargetChoice choice(options, settings);
  options.repeated("-e,--function", "FUNC", "Skip the search, and time this function",
                   [&](const std::string& name) { settings.functions.push_back(name); });
  options.value("-d,--duration", "60s", "How long it takes in all (60s)",
                [&](const std::string& text) { settings.duration_ns = parse_duration_ns(text); });
  options.value("--quantile", "p99", "Calls above this are slow (p99)",
                [&](const std::string& text) {
                  settings.tails.trigger = parse_trigger(text);
                  if (!settings.tails.trigger->quantile)
                    fail("'{}' is not a quantile such as p99.9", text);
                });
  options.text("-o,--output", "FILE", "The recording (microflow.data)", settings.output);
  options.text("--html", "FILE", "Also write a self-contained page", html);
  options.flag("--json", json, "Print one JSON document");
  options.value("--capture", "none|args|live|hold|auto", "What to keep of the culprit (auto)",
                [&](const std::string& text) { settings.capture = parse_capture_mode(text); });
  declare_cost_options(options, settings);
  if (!choice.parse(arguments)) return 0;
  if (choice.count() != 1)
    fail("give one of -p PID, --name, --cgroup, --unit, --container and -- COMMAND");
  if (!html.empty()) check_html_path(html, settings.output);
  choice.select();

  TerminalProgress progress;
  const int status = why(settings, progress, [&](const WhyResult& result) {
    progress.clear();
    json ? print(why_json(result)) : print_fitted(why_text(result));
    if (html.empty()) return;
    Recording recording(result.file);
    write_html(html, why_html(recording, result));
  });
  return exit_status_for_perf(status);
}

}  // namespace microflow
