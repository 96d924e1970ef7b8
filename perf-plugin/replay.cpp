#include "replay/replay.h"

#include <climits>

#include "base/error.h"
#include "base/units.h"
#include "commands.h"
#include "view/html/html.h"
#include "view/json/json_output.h"
#include "view/terminal.h"
#include "view/text/replay_text.h"

namespace microflow {
namespace {

using Text = const std::string&;

void declare_conditions(Options& options, ReplayOptions& settings) {
  declare_state_options(options, settings);
  options.value("--align", "SPEC", "Layouts to try: code, stack, callees, or code=0..48:16",
                [&](Text text) {
                  settings.alignments = parse_alignments(text);
                  settings.conditions();
                });
  options.repeated("--set", "ARG=SPEC", "Replace an argument: 5, 1,2,4, 0..100:10 or uniform(1,9)",
                   [&](Text text) { settings.settings.push_back(text); });
  options.value(
      "--mode", "latency|throughput", "Time calls alone, or back to back", [&](Text text) {
        settings.conditions().is_throughput = is_second_choice(text, "latency", "throughput");
      });
}

}  // namespace

int replay_command(Arguments arguments) {
  ReplayOptions settings;
  settings.input = kDefaultFile;
  Options options("replay", "Run the recorded calls again, natively, and time them.");
  options.text("-i,--input", "FILE", "The recording (microflow.data)", settings.input);
  options.text("-o,--output", "FILE", "Write a copy of it with every timing added",
               settings.output);
  options.text("-e,--function", "FUNC", "Only this function", settings.function);
  options.value("--call", "ID", "Only this call",
                [&](Text text) { settings.call = parse_number(text, 1, INT64_MAX); });
  options.value("--scenario", "NAME,...", "best, recorded-order, fitted, adverse (all four)",
                [&](Text text) { settings.scenarios = parse_scenarios(text); });
  options.text("--fit-to", "FILE", "Fit to these imported latencies, in place of the recorded ones",
               settings.fit_to);
  declare_import_options(options, settings.fit_to_format);
  declare_conditions(options, settings);
  options.value("--counters", "EVENT,...|none",
                "What to count in each call (the usual, and top-down)",
                [&](Text text) { settings.counters = parse_counter_events(text); });
  options.value("-C,--cpu", "CPU", "The CPU to time on",
                [&](Text text) { settings.cpu = parse_number(text, 0, INT_MAX); });
  options.value("-r,--runs", "RUNS", "How many fresh processes to time in (3)",
                [&](Text text) { settings.runs = static_cast<int>(parse_number(text, 1, 1000)); });
  declare_build_options(options, settings);
  options.value("--min-verified", "95%",
                "The least share of the calls that a gate must have checked",
                [&](Text text) { settings.min_verified = parse_percentage(text); });
  GateOptions gate(options);
  options.value("--gate-time", "TIME", "For how long an undecided gate may go on measuring (50s)",
                [&](Text text) { settings.gate_time_ns = parse_duration_ns(text); });
  std::string html;
  options.text("--html", "FILE", "Also write a self-contained page", html);
  OutputOptions output(options);
  bool is_verbose = false;
  options.flag("--verbose", is_verbose, "Also print the states that were tried for `fitted`");
  if (!options.parse(arguments)) return 0;

  settings.comparison.quantiles = output.quantiles;
  settings.comparison.min_delta_ns = gate.min_delta_ns();
  settings.gate = gate.gate(output);
  if (!html.empty() && !settings.binary.empty())
    fail(
        "--binary has no page of its own: write -o FILE, then `diff FILE:fitted-baseline "
        "FILE:fitted --html`");

  if (!html.empty()) check_html_path(html, settings.output);
  if (gate.files.is_wanted() && settings.binary.empty())
    fail("--markdown and --bencher are for --binary");
  gate.files.check();
  TerminalProgress progress;
  const ReplayResult result = replay(settings, progress);
  progress.clear();
  gate.files.write(result);
  if (!html.empty()) {
    Recording recording(settings.input);
    write_html(html, replay_html(recording, result, settings.settings, output.quantiles));
  }
  if (output.json) {
    print(replay_json(result, output.quantiles));
  } else {
    print_paged(replay_text(result, output.quantiles, is_verbose));
  }
  return result.exit_status;
}

}  // namespace microflow
