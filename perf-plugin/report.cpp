#include "commands.h"
#include "view/json_output.h"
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
  OutputOptions output(options);
  if (!options.parse(arguments)) return 0;

  Recording recording(input);
  const std::vector<FunctionSummary> functions = summarize(recording, function);
  if (output.json) {
    print(calls ? calls_json(functions) : report_json(functions, output.quantiles));
  } else {
    print_paged(calls ? calls_text(functions) : report_text(functions, output.quantiles));
  }
  return 0;
}

}  // namespace microflow
