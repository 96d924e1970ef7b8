// `record --dry-run` and the listing of functions. Neither attaches to, stops or starts any process
// but our own.
#pragma once

#include "model/results/survey.h"
#include "record/record.h"

namespace microflow {

// What `record` would probe.
Survey dry_run(const RecordOptions& options, Progress& progress);

// The functions whose names hold `pattern`, or match it if it is a glob.
Survey list_functions(const TargetOptions& target, const std::string& pattern, ProbeMethod probes,
                      bool wants_sites);

}  // namespace microflow
