// Joins the kinds of time that one change to the program would remove.
//
// Waits and system calls are grouped by the program's innermost function. Time on the CPU is not
// split below a function that only slow calls enter, unless one of its callees has nearly all of
// it. A thread can be preempted or interrupted anywhere, so each of those causes makes one group.
#pragma once

#include "model/results/tail_findings.h"
#include "paths/findings/excess_time.h"

namespace microflow {

struct TimeGroup {
  std::vector<size_t> kinds;
  TailFinding finding;  // all but its numbers
};

// The frames from the recorded function down to this one. Empty for frame 0.
std::vector<const StackFrame*> frames_down_to(const StackTimes& stacks, RowId frame);

std::vector<TimeGroup> group_time(const FunctionSummary& summary,
                                  const std::vector<TimeKind>& kinds,
                                  const std::vector<KindTotals>& totals);

}  // namespace microflow
