#include <array>

#include "base/error.h"
#include "base/text.h"
#include "base/version.h"
#include "commands.h"
#include "run_command.h"
#include "view/terminal.h"

namespace microflow {
namespace {

struct Command {
  std::string_view name;
  std::string_view summary;
  int (*run)(Arguments);
};

constexpr std::array kCommands = {
    Command{"why", "Find a running server's handlers, and the cause of their slow calls",
            why_command},
    Command{"record", "Time a running program's functions and capture real calls", record_command},
    Command{"watch", "Keep recording a service, across its restarts, into a folder", watch_command},
    Command{"report", "Show recordings' latencies and calls", report_command},
    Command{"replay", "Run the recorded calls again, natively, and time them", replay_command},
    Command{"diff", "Say whether two latency distributions differ, and how surely", diff_command},
    Command{"explore", "Solve for inputs that take a function's other paths",
            [](Arguments arguments) -> int { run_from_libexec("explore", arguments); }},
    Command{"explain", "Trace a call's cycles to their causes",
            [](Arguments arguments) -> int { run_from_libexec("explain", arguments); }},
    Command{"snippet", "Assemble a few instructions, and time them", snippet_command},
    Command{"query", "Run read-only SQL on recordings", query_command},
    Command{"export", "Write a recording in another format, or without its secrets",
            export_command},
    Command{"merge", "Put several recordings into one file", merge_command},
    Command{"list", "Show the functions that can be probed, and what that costs", list_command},
    Command{"doctor", "Check what this machine can do", doctor_command},
};

std::string usage() {
  std::string text = "Usage: perf microflow COMMAND [OPTIONS]\n\n";
  for (const Command& command : kCommands)
    text += fmt::format("  {:8} {}\n", command.name, command.summary);
  return text + "\n`perf microflow COMMAND -h` lists a command's options.\n";
}

int dispatch(Arguments arguments) {
  if (arguments.empty()) fail("name a command\n{}", trim(usage()));
  const std::string& name = arguments.front();
  for (const Command& command : kCommands) {
    if (command.name == name) return command.run(arguments.subspan(1));
  }
  if (name == "-h" || name == "--help" || name == "help") {
    print_fitted(usage());
  } else if (name == "--version" || name == "version") {
    print(fmt::format("perf microflow {}\n", kVersion));
  } else {
    fail("'{}' is not a command\n{}", name, trim(usage()));
  }
  return 0;
}

}  // namespace
}  // namespace microflow

int main(int argc, char** argv) { return microflow::run_command(microflow::dispatch, argc, argv); }
