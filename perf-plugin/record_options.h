// The options that `record`, `watch` and `why` share.
#pragma once

#include "options.h"
#include "record/plan/options.h"
#include "target/process_selection.h"

namespace microflow {

// The ways to say which processes are meant, apart from -a.
class TargetChoice {
 public:
  TargetChoice(Options& options, RecordOptions& record);

  // Like Options::parse(), but takes what follows `--` for a command.
  bool parse(Arguments arguments);
  // How many of the ways the user has taken.
  size_t count() const;
  // Finds the processes that a name or a group stands for.
  void select();
  std::optional<ProcessSelector> selector() const;

 private:
  Options& options_;
  RecordOptions& record_;
  std::vector<ProcessSelector> selectors_;
};

// Declares -e, -x and --children.
void declare_function_options(Options& options, RecordOptions& record);
// Declares -d, --label, and the options that say what is captured.
void declare_capture_options(Options& options, RecordOptions& record);
// Declares --tail, and the options that go with it.
void declare_tail_options(Options& options, TailOptions& tails);
// Declares --probes, --budget, --max-probed, --max-pause and --cpus.
void declare_cost_options(Options& options, RecordOptions& record);

// perf would take a launched command's status 127 to mean that this subcommand does not exist.
inline int exit_status_for_perf(int status) { return status == 127 ? 2 : status; }

}  // namespace microflow
