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

void check_diff_inputs(DiffOptions& settings) {
  std::vector<std::string>& inputs = settings.selection.inputs;
  if (!settings.selection.by.empty()) {
    if (inputs.empty()) fail("name the recordings to compare by {}", settings.selection.by);
    return;
  }
  if (!settings.baseline.empty() || !settings.candidate.empty())
    fail("--baseline and --candidate are values of the label that --by names");
  if (inputs.size() == 2) return;
  if (!inputs.empty())
    fail("give two inputs, as in `diff old.data new.data`, or none; or a folder and --by LABEL");
  inputs = {std::string(kDefaultFile) + ".old", kDefaultFile};
  if (::access(inputs.front().c_str(), F_OK) != 0)
    fail("there is no {} to compare with {}; record twice, or name two inputs", inputs.front(),
         inputs.back());
}

}  // namespace

int diff_command(Arguments arguments) {
  DiffOptions settings;
  Options options("diff", "Say whether two latency distributions differ, and how surely.");
  const auto add_input = [&](const std::string& input) {
    settings.selection.inputs.push_back(nonempty(input));
  };
  options.repeated("INPUT", "...", "Before, then after (microflow.data.old microflow.data)",
                   add_input);
  options.repeated("-i,--input", "PATH...", "Another way to give those", add_input);
  declare_selection_options(options, settings.selection,
                            "Compare the inputs' hosts, builds or other labels");
  options.text("--baseline", "VALUE", "With --by, the value that is A (the one before B)",
               settings.baseline);
  options.text("--candidate", "VALUE", "With --by, the value that is B (the latest, or each)",
               settings.candidate);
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
      "An input is FILE, FILE:SCENARIO, FILE:NAME, or a folder or glob of recordings.\n"
      "A file is a recording, a replay's, a table of numbers, or output from k6, wrk2,\n"
      "HdrHistogram, Prometheus, criterion, Google Benchmark, hyperfine, bpftrace or bcc.");
  if (!options.parse(arguments)) return 0;

  check_diff_inputs(settings);
  settings.comparison.quantiles = output.quantiles;
  settings.comparison.min_delta_ns = gate.min_delta_ns();
  settings.gate = gate.gate(output);
  settings.wants_curves = !html.empty();
  if (!html.empty()) check_html_path(html);
  gate.files.check();
  TerminalProgress progress;
  const DiffResult result = diff(settings, progress);
  progress.clear();
  gate.files.write(result);
  for (const std::string& warning : diff_warnings(result)) progress.warn(warning);
  if (!html.empty()) write_html(html, diff_html(result));
  output.json ? print(diff_json(result)) : print_paged(diff_text(result, is_verbose));
  return result.gate ? result.gate->exit_status : 0;
}

}  // namespace microflow
