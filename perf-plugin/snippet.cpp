#include "snippet/snippet.h"

#include <climits>

#include "base/error.h"
#include "commands.h"
#include "replay/scenarios/options.h"
#include "view/snippet_output.h"
#include "view/terminal.h"

namespace microflow {

int snippet_command(Arguments arguments) {
  using Text = const std::string&;
  SnippetOptions settings;
  ReplayOptions state;
  bool json = false;
  Options options("snippet", "Assemble a few instructions, and time them.");
  options.positional("TEXT", "The instructions, such as 'imul rax, rax; add rax, 1'",
                     settings.text);
  options.text("-f,--file", "FILE.s", "Read them from this file", settings.file);
  options.text("--setup", "TEXT", "Instructions to run first, which are not timed", settings.setup);
  options.value("--mode", "latency|throughput", "Let copies depend on each other, or not (latency)",
                [&](Text text) {
                  state.conditions().is_throughput =
                      is_second_choice(text, "latency", "throughput");
                });
  declare_state_options(options, state);
  options.value("-C,--cpu", "CPU", "The CPU to time on",
                [&](Text text) { settings.cpu = parse_number(text, 0, INT_MAX); });
  options.flag("--json", json, "Print one JSON document");
  if (!options.parse(arguments)) return 0;
  if (settings.text.empty() == settings.file.empty()) fail("give either TEXT or -f FILE");
  settings.conditions = state.conditions();

  const SnippetResult result = time_snippet(settings);
  json ? print(snippet_json(result)) : print_fitted(snippet_text(result));
  return 0;
}

}  // namespace microflow
