#include "base/error.h"
#include "base/units.h"
#include "commands.h"
#include "paths/tail_report.h"
#include "recording/file_facts.h"
#include "recording/summary.h"
#include "view/html/html.h"
#include "view/imported_output.h"
#include "view/json/json_output.h"
#include "view/tail_output.h"
#include "view/terminal.h"
#include "view/text/text_output.h"

namespace microflow {
namespace {

void report_imported(const Imported& imported, const std::string& html,
                     const OutputOptions& output) {
  if (!html.empty()) write_html(html, imported_html(imported, output.quantiles));
  output.json ? print(imported_json(imported, output.quantiles))
              : print_paged(imported_text(imported, output.quantiles));
}

}  // namespace

int report_command(Arguments arguments) {
  std::string input = kDefaultFile;
  std::string function;
  bool calls = false;
  Options options("report", "Show a recording's latencies and calls.");
  options.text("-i,--input", "FILE", "The recording, or a file to import (microflow.data)", input);
  options.text("-e,--function", "FUNC", "Only this function", function);
  options.flag("--calls", calls, "List the captured calls");
  bool tails = false;
  TailQuery query;
  options.flag("--tails", tails, "List the slow calls that --tail caught, and their causes");
  options.value("--call", "ID", "Only this slow call",
                [&](const std::string& text) { query.call = parse_number(text, 1, INT64_MAX); });
  options.text("--perf-data", "FILE", "Take slow calls' paths from this Intel PT trace",
               query.perf_data);
  options.value("--before", "1ms",
                "With --perf-data, how much of the thread's history to show (none)",
                [&](const std::string& text) { query.before_ns = parse_duration_ns(text); });
  ImportOptions import_options;
  declare_import_options(options, import_options);
  std::string html;
  options.text("--html", "FILE", "Also write a self-contained page", html);
  OutputOptions output(options);
  bool is_verbose = false;
  options.flag("--verbose", is_verbose, "With --calls, do not shorten the arguments");
  if (!options.parse(arguments)) return 0;

  tails |= query.call || !query.perf_data.empty();
  if (tails && calls) fail("give one of --calls and --tails");
  if (query.before_ns != 0 && query.perf_data.empty()) fail("--before is for --perf-data");
  if (!html.empty()) check_html_path(html);

  InputName name = split_input_name(input);
  if (!calls && !tails && !looks_like_recording(name.path)) {
    if (name.part.empty()) name.part = function;
    report_imported(import_file(name, import_options), html, output);
    return 0;
  }
  if (!name.part.empty()) fail("`report` takes a whole recording; ':{}' is for `diff`", name.part);
  Recording recording(input);
  std::vector<FunctionSummary> functions = summarize(recording, function);
  const MissingPaths missing =
      tails ? prepare_tails(recording, functions, query, kTailsInFull) : MissingPaths();
  if (!html.empty()) write_html(html, report_html(recording, functions, output.quantiles));
  if (tails) {
    output.json ? print(tails_json(functions, missing, !query.call))
                : print_paged(tails_text(functions, missing, !query.call));
  } else if (output.json) {
    print(calls ? calls_json(functions) : report_json(functions, output.quantiles));
  } else {
    print_paged(calls ? calls_text(functions, is_verbose)
                      : report_text(functions, output.quantiles));
  }
  return 0;
}

}  // namespace microflow
