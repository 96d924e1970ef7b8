// The options that `record` and `why` share.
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

 private:
  Options& options_;
  RecordOptions& record_;
  std::vector<ProcessSelector> selectors_;
};

// Declares --probes, --budget, --max-probed, --max-pause and --cpus.
void declare_cost_options(Options& options, RecordOptions& record);

}  // namespace microflow
