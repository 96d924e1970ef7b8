#include "replay/replay.h"

#include <climits>

#include "commands.h"
#include "view/json_output.h"
#include "view/terminal.h"
#include "view/text_output.h"

namespace microflow {

int replay_command(Arguments arguments) {
  using Text = const std::string&;
  ReplayOptions settings;
  settings.input = kDefaultFile;
  Options options("replay", "Run the recorded calls again, natively, and time them.");
  options.text("-i,--input", "FILE", "The recording (microflow.data)", settings.input);
  options.text("-o,--output", "FILE", "Write a copy of it with every timing added",
               settings.output);
  options.text("-e,--function", "FUNC", "Only this function", settings.function);
  options.value("--call", "ID", "Only this call",
                [&](Text text) { settings.call = parse_number(text, 1, INT64_MAX); });
  options.value("--scenario", "NAME,...", "recorded-order, best (both)",
                [&](Text text) { settings.scenarios = parse_scenarios(text); });
  options.value("-C,--cpu", "CPU", "The CPU to time on",
                [&](Text text) { settings.cpu = parse_number(text, 0, INT_MAX); });
  options.value("-r,--runs", "RUNS", "How many fresh processes to time in (3)",
                [&](Text text) { settings.runs = static_cast<int>(parse_number(text, 1, 1000)); });
  OutputOptions output(options);
  if (!options.parse(arguments)) return 0;

  TerminalProgress progress;
  const ReplayResult result = replay(settings, progress);
  progress.clear();
  if (output.json) {
    print(replay_json(result, output.quantiles));
  } else {
    print_paged(replay_text(result, output.quantiles));
  }
  return 0;
}

}  // namespace microflow
