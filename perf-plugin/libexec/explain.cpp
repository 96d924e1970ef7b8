#include "explain/explain.h"

#include <climits>
#include <filesystem>

#include "../run_command.h"
#include "base/error.h"
#include "base/units.h"
#include "view/explain_output.h"
#include "view/html/html.h"
#include "view/terminal.h"

namespace microflow {
namespace {

using Text = const std::string&;

void declare_explain_options(Options& options, ExplainOptions& settings) {
  ReplayOptions& replay = settings.replay;
  options.text("-i,--input", "FILE", "The recording (microflow.data)", replay.input);
  options.text("-o,--output", "FILE", "Write a copy of it with the graph added, for `query`",
               replay.output);
  options.text("-e,--function", "FUNC", "This function (the one with the most time)",
               replay.function);
  options.value("--call", "ID", "Only this call, beside typical ones",
                [&](Text text) { replay.call = parse_number(text, 1, INT64_MAX); });
  options.value("--scenario", "NAME",
                "best, recorded-order, fitted or adverse (fitted, if it can be)",
                [&](Text text) { replay.scenarios = parse_scenarios(text); });
  options.text("--fit-to", "FILE", "Fit to these imported latencies, in place of the recorded ones",
               replay.fit_to);
  declare_import_options(options, replay.fit_to_format);
  declare_state_options(options, replay);
  declare_build_options(options, replay);
  options.value("-C,--cpu", "CPU", "The CPU to time on",
                [&](Text text) { replay.cpu = parse_number(text, 0, INT_MAX); });
  options.value("-r,--runs", "RUNS", "How many fresh processes to time in (10; 25 for few calls)",
                [&](Text text) { replay.runs = static_cast<int>(parse_number(text, 1, 1000)); });
  options.value("--wait", "DURATION",
                "How long to wait for the core's other thread to idle (5s), or off",
                [&](Text text) { settings.wait_ns = text == "off" ? 0 : parse_duration_ns(text); });
  options.value("--source", "DIR", "Where the source files are now", [&](Text text) {
    if (std::error_code error; !std::filesystem::is_directory(text, error))
      fail("{} is not a directory", text);
    settings.source_directory = text;
  });
  options.value("--steps", "N", "The most steps of a call that -o stores (20000)",
                [&](Text text) { settings.graph_steps = parse_number(text, 1, 500'000); });
}

int explain_command(Arguments arguments) {
  ExplainOptions settings;
  settings.replay.input = kDefaultFile;
  Options options("explain", "Say where the cycles of recorded calls go, and test each cause.");
  declare_explain_options(options, settings);
  bool shows_all = false;
  options.flag("--all,--verbose", shows_all, "List every line and instruction, however cheap");
  options.flag("--folded", settings.wants_stacks, "Print folded stacks, for a flame graph");
  std::string html;
  options.text("--html", "FILE", "Also write a self-contained page, with the pipeline", html);
  OutputOptions output(options);
  if (!options.parse(arguments)) return 0;
  if (output.json && settings.wants_stacks) fail("give one of --json and --folded");
  if (!html.empty()) check_html_path(html, settings.replay.output);
  settings.wants_graphs = !html.empty();

  TerminalProgress progress;
  const ExplainResult result = explain(settings, progress);
  progress.clear();
  if (!html.empty()) write_html(html, explain_html(result, output.quantiles, shows_all));
  if (output.json || settings.wants_stacks) {
    print(output.json ? explain_json(result, output.quantiles) : explain_folded(result));
  } else {
    print_paged(explain_text(result, output.quantiles, shows_all));
  }
  return 0;
}

}  // namespace
}  // namespace microflow

int main(int argc, char** argv) {
  return microflow::run_command(microflow::explain_command, argc, argv);
}
