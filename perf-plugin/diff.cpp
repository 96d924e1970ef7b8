#include "diff/diff.h"

#include <unistd.h>

#include "base/error.h"
#include "base/units.h"
#include "commands.h"
#include "view/diff_output.h"
#include "view/html/html.h"
#include "view/terminal.h"

namespace microflow {
namespace {

void default_to_last_two_recordings(DiffOptions& settings) {
  if (!settings.b.empty()) return;
  if (!settings.a.empty()) fail("give two inputs, as in `diff old.data new.data`, or none");
  settings.b = kDefaultFile;
  settings.a = settings.b + ".old";
  if (::access(settings.a.c_str(), F_OK) != 0)
    fail("there is no {} to compare with {}; record twice, or name two inputs", settings.a,
         settings.b);
}

}  // namespace

int diff_command(Arguments arguments) {
  DiffOptions settings;
  Options options("diff", "Say whether two latency distributions differ, and how surely.");
  options.positional("A", "Before: FILE, FILE:SCENARIO or FILE:NAME (microflow.data.old)",
                     settings.a);
  options.positional("B", "After (microflow.data)", settings.b);
  options.text("-e,--function", "FUNC", "Only this function or benchmark", settings.function);
  options.value(
      "--min-effect", "2%", "A smaller change is never slower or faster",
      [&](const std::string& text) { settings.comparison.min_effect = parse_percentage(text); });
  options.value(
      "--tolerance", "10%", "For `same` at the median; it doubles with each nine",
      [&](const std::string& text) { settings.comparison.tolerance = parse_percentage(text); });
  options.value("--drift", "3%", "How far two replays of the same code may differ here",
                [&](const std::string& text) { settings.drift = parse_percentage(text); });
  declare_import_options(options, settings.import);
  GateOptions gate(options);
  std::string html;
  options.text("--html", "FILE", "Also write a self-contained page", html);
  OutputOptions output(options);
  bool is_verbose = false;
  options.flag("--verbose", is_verbose, "Also print tests of the whole distributions");
  options.footer(
      "A file is a recording, a replay's, a table of numbers, or output from k6, wrk2,\n"
      "HdrHistogram, Prometheus, criterion, Google Benchmark, hyperfine, bpftrace or bcc.");
  if (!options.parse(arguments)) return 0;

  default_to_last_two_recordings(settings);
  settings.comparison.quantiles = output.quantiles;
  settings.comparison.min_delta_ns = gate.min_delta_ns();
  settings.gate = gate.gate(output);
  settings.wants_curves = !html.empty();
  if (!html.empty()) check_html_path(html);
  gate.files.check();
  const DiffResult result = diff(settings);
  gate.files.write(result);
  TerminalProgress progress;
  for (const std::string& warning : diff_warnings(result)) progress.warn(warning);
  if (!html.empty()) write_html(html, diff_html(result));
  output.json ? print(diff_json(result)) : print_paged(diff_text(result, is_verbose));
  return result.gate ? result.gate->exit_status : 0;
}

}  // namespace microflow
