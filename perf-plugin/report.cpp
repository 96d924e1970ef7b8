#include "base/error.h"
#include "base/units.h"
#include "commands.h"
#include "fleet/fleet_report.h"
#include "fleet/tally.h"
#include "paths/tail_report.h"
#include "recording/file_facts.h"
#include "recording/summary.h"
#include "view/fleet_output.h"
#include "view/html/html.h"
#include "view/imported_output.h"
#include "view/json/json_output.h"
#include "view/long_output.h"
#include "view/tail_output.h"
#include "view/terminal.h"
#include "view/text/text_output.h"

namespace microflow {
namespace {

struct ReportSettings {
  Selection selection;
  std::string function;
  bool calls = false;
  bool tails = false;
  TailQuery query;
  ImportOptions import;
  std::string html;
  bool is_verbose = false;

  bool is_about_one_file() const { return query.call || !query.perf_data.empty(); }
};

void report_imported(InputName name, const ReportSettings& settings, const OutputOptions& output) {
  if (!settings.selection.range.is_all_time() || !settings.selection.by.empty())
    fail("--since, --until and --by are for recordings, and {} is none", name.path);
  if (name.part.empty()) name.part = settings.function;
  const Imported imported = import_file(name, settings.import);
  if (!settings.html.empty()) write_html(settings.html, imported_html(imported, output.quantiles));
  output.json ? print(imported_json(imported, output.quantiles))
              : print_paged(imported_text(imported, output.quantiles));
}

void report_together(Collection& collection, const ReportSettings& settings,
                     const OutputOptions& output, TerminalProgress& progress) {
  const std::string& by = settings.selection.by;
  if (settings.tails) {
    const FleetTails tails = report_fleet_tails(collection, settings.function, by);
    progress.clear();
    return output.json ? print(fleet_tails_json(tails)) : print_paged(fleet_tails_text(tails));
  }
  const FleetReport report = report_fleet(collection, settings.function, by, output.quantiles);
  progress.clear();
  if (!settings.html.empty()) write_html(settings.html, fleet_html(report, output.quantiles));
  output.json ? print(fleet_json(report, output.quantiles))
              : print_paged(fleet_text(report, output.quantiles));
}

std::string report_of(Recording& recording, std::vector<FunctionSummary>& functions,
                      const ReportSettings& settings, const OutputOptions& output) {
  const MissingPaths missing =
      settings.tails ? prepare_tails(recording, functions, settings.query, kTailsInFull)
                     : MissingPaths();
  if (!settings.html.empty())
    write_html(settings.html, report_html(recording, functions, output.quantiles));
  if (settings.tails) {
    return (output.json ? tails_json : tails_text)(functions, missing, !settings.query.call);
  }
  if (settings.calls)
    return output.json ? calls_json(functions) : calls_text(functions, settings.is_verbose);
  return (output.json ? report_json : report_text)(functions, output.quantiles);
}

void report_each_run(Collection& collection, const ReportSettings& settings,
                     const OutputOptions& output, TerminalProgress& progress) {
  LongOutput printed(output.json);
  collection.for_each([&](Recording& recording) {
    const auto add = [&](std::vector<FunctionSummary>& functions) {
      progress.clear();
      printed.add(report_of(recording, functions, settings, output),
                  collection.is_one_file() ? "" : recording.path());
    };
    if (settings.is_about_one_file() || !settings.html.empty()) {
      std::vector<FunctionSummary> functions = summarize(recording, settings.function);
      return add(functions);
    }
    summarize_each_run(recording, settings.function, add);
    if (printed.is_empty() && collection.is_one_file())
      functions_called(recording, settings.function);
  });
  if (printed.is_empty()) fail_without_function(collection, settings.function);
  printed.finish();
}

}  // namespace

int report_command(Arguments arguments) {
  using Text = const std::string&;
  ReportSettings settings;
  TailQuery& query = settings.query;
  std::vector<std::string>& inputs = settings.selection.inputs;
  Options options("report", "Show recordings' latencies and calls.");
  options.repeated("-i,--input", "PATH...",
                   "Recordings, folders or globs, or a file to import (microflow.data)",
                   [&](Text path) { inputs.push_back(nonempty(path)); });
  declare_selection_options(options, settings.selection,
                            "A row for each value of this label, as host or build");
  options.text("-e,--function", "FUNC", "Only this function", settings.function);
  options.flag("--calls", settings.calls, "List the captured calls");
  options.flag("--tails", settings.tails,
               "List the slow calls that --tail caught, and their causes");
  options.value("--call", "ID", "Only this slow call",
                [&](Text text) { query.call = parse_number(text, 1, INT64_MAX); });
  options.text("--perf-data", "FILE", "Take slow calls' paths from this Intel PT trace",
               query.perf_data);
  options.value("--before", "1ms",
                "With --perf-data, how much of the thread's history to show (none)",
                [&](Text text) { query.before_ns = parse_duration_ns(text); });
  declare_import_options(options, settings.import);
  options.text("--html", "FILE", "Also write a self-contained page", settings.html);
  OutputOptions output(options);
  options.flag("--verbose", settings.is_verbose, "With --calls, do not shorten the arguments");
  if (!options.parse(arguments)) return 0;

  if (inputs.empty()) inputs = {kDefaultFile};
  settings.tails |= settings.is_about_one_file();
  if (settings.tails && settings.calls) fail("give one of --calls and --tails");
  if (query.before_ns != 0 && query.perf_data.empty()) fail("--before is for --perf-data");
  if (!settings.html.empty()) check_html_path(settings.html);

  const InputName name = split_input_name(inputs.front());
  const bool is_several = inputs.size() > 1 || names_several_files({name.path});
  if (!is_several && !settings.calls && !settings.tails && !looks_like_recording(name.path)) {
    report_imported(name, settings, output);
    return 0;
  }
  if (!name.part.empty()) fail("`report` takes a whole recording; ':{}' is for `diff`", name.part);
  const bool is_pooled = is_several || !settings.selection.by.empty();
  if (is_pooled && settings.is_about_one_file())
    fail("--call and --perf-data are for one file, without --by");
  if (is_pooled && (settings.calls || settings.tails) && !settings.html.empty())
    fail("the page of many recordings has only their latencies; for calls, give one file");
  if (settings.calls && !settings.selection.by.empty())
    fail("--calls lists each run apart; leave out --by");

  TerminalProgress progress;
  Collection collection(inputs, settings.selection.range, progress);
  (is_pooled && !settings.calls ? report_together : report_each_run)(collection, settings, output,
                                                                     progress);
  return 0;
}

}  // namespace microflow
