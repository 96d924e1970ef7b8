#include <climits>

#include "base/error.h"
#include "commands.h"
#include "record/survey.h"
#include "view/survey_output.h"
#include "view/terminal.h"

namespace microflow {

int list_command(Arguments arguments) {
  using Text = const std::string&;
  TargetOptions target;
  std::string pattern;
  bool json = false;
  ProbeMethod probes = ProbeMethod::kKernel;
  Options options("list", "Show the functions that can be probed, and what that costs.");
  options.positional("PATTERN", "Part of a name, or a glob", pattern);
  options.text("-x,--object", "OBJECT", "An executable or library", target.object);
  options.value("-p,--pid", "PID", "A process, with all its libraries",
                [&](Text text) { target.pid = parse_number(text, 1, INT_MAX); });
  options.value("--debug-dir", "DIR", "Where else to look for debug files",
                [&](Text text) { target.debug_directories = {text}; });
  options.value("--probes", "kernel|patch", "Which kind of probe to plan for (kernel)",
                [&](Text text) { probes = parse_probe_method(text); });
  options.flag("--json", json, "Print one JSON document");
  if (!options.parse(arguments)) return 0;
  if (!target.pid && target.object.empty()) fail("give -x OBJECT or -p PID");

  const Survey survey = list_functions(target, pattern, probes, json);
  json ? print(survey_json(survey)) : print_paged(list_text(survey));
  return 0;
}

}  // namespace microflow
