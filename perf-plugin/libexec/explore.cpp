#include "explore/explore.h"

#include <climits>

#include "../run_command.h"
#include "base/error.h"
#include "base/units.h"
#include "view/explore_output.h"
#include "view/terminal.h"

namespace microflow {
namespace {

using Text = const std::string&;

void declare_inputs(Options& options, ExploreOptions& settings) {
  options.repeated("--global", "NAME", "Vary this variable too",
                   [&](Text text) { settings.globals.push_back(text); });
  options.repeated("--assume", "CONDITION",
                   "Only inputs that meet it, as in 'n < 100 && s[0] != 0'",
                   [&](Text text) { settings.assumptions.push_back(text); });
  options.repeated("--buffer", "[NAME=]N", "How many elements are behind a pointer (64)",
                   [&](Text text) { parse_buffer_size(text, settings); });
  options.repeated("--seed", "NAME=VALUE", "With -x, start from this: a number, text or 1,2,3",
                   [&](Text text) { settings.seed_values.push_back(text); });
}

void declare_output(Options& options, ExploreOptions& settings) {
  options.text("-o,--output", "FILE", "Write a recording with a call for each path",
               settings.output);
  options.value("--mix", "PATH=SHARE,...", "Of these paths instead, as in 1=90%,4=10%",
                [&](Text text) { parse_shares(text, settings.mix); });
  options.value("--order", "predictable|random", "The order of the mix", [&](Text text) {
    settings.mix.order =
        is_second_choice(text, "predictable", "random") ? Order::kRandom : Order::kPredictable;
  });
  options.value("--calls", "N", "How many calls the mix has (1,000)",
                [&](Text text) { settings.mix.calls = parse_number(text, 1, kMostCallsInMix); });
}

int explore_command(Arguments arguments) {
  ExploreOptions settings;
  bool is_json = false;
  Options options("explore", "Find an input for each of a function's paths, and time it.");
  options.text("-i,--input", "FILE", "Start from this recording's calls (microflow.data)",
               settings.input);
  options.text("-x,--object", "OBJECT", "Start from this program or library, freshly loaded",
               settings.object);
  options.text("-e,--function", "FUNC", "The function", settings.function);
  options.value("--call", "ID", "Start only from this recorded call",
                [&](Text text) { settings.call = parse_number(text, 1, INT64_MAX); });
  declare_inputs(options, settings);
  options.value("--time", "DURATION", "Stop searching after this long (30s)",
                [&](Text text) { settings.time_ns = parse_duration_ns(text); });
  options.flag("--slowest", settings.seeks_slowest, "Steer toward the longest paths");
  options.value(
      "--search", "solver|mutation", "Solve for new inputs, or only mutate old ones",
      [&](Text text) { settings.uses_solver = !is_second_choice(text, "solver", "mutation"); });
  declare_output(options, settings);
  options.flag("--json", is_json, "Print one JSON document");
  if (!options.parse(arguments)) return 0;
  if (settings.input.empty() && settings.object.empty()) settings.input = kDefaultFile;

  TerminalProgress progress;
  const ExploreResult result = explore(settings, progress);
  progress.clear();
  is_json ? print(explore_json(result)) : print_paged(explore_text(result));
  return 0;
}

}  // namespace
}  // namespace microflow

int main(int argc, char** argv) {
  return microflow::run_command(microflow::explore_command, argc, argv);
}
