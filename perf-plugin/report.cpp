#include "base/error.h"
#include "base/units.h"
#include "commands.h"
#include "tail/tail_report.h"
#include "view/json_output.h"
#include "view/tail_output.h"
#include "view/terminal.h"
#include "view/text_output.h"

namespace microflow {

int report_command(Arguments arguments) {
  std::string input = kDefaultFile;
  std::string function;
  bool calls = false;
  Options options("report", "Show a recording's latencies and calls.");
  options.text("-i,--input", "FILE", "The recording (microflow.data)", input);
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
  OutputOptions output(options);
  if (!options.parse(arguments)) return 0;

  tails |= query.call || !query.perf_data.empty();
  if (tails && calls) fail("give one of --calls and --tails");
  if (query.before_ns != 0 && query.perf_data.empty()) fail("--before is for --perf-data");

  Recording recording(input);
  std::vector<FunctionSummary> functions = summarize(recording, function);
  if (tails) {
    const MissingPaths missing = prepare_tails(recording, functions, query, kTailsInFull);
    output.json ? print(tails_json(functions, missing))
                : print_paged(tails_text(functions, missing));
  } else if (output.json) {
    print(calls ? calls_json(functions) : report_json(functions, output.quantiles));
  } else {
    print_paged(calls ? calls_text(functions) : report_text(functions, output.quantiles));
  }
  return 0;
}

}  // namespace microflow
