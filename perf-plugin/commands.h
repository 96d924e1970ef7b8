// The entry points of the subcommands that are linked into the main program.
#pragma once

#include "options.h"

namespace microflow {

// Each function parses its arguments, runs the subcommand and returns the exit status.
int why_command(Arguments arguments);
int record_command(Arguments arguments);
int watch_command(Arguments arguments);
int report_command(Arguments arguments);
int replay_command(Arguments arguments);
int diff_command(Arguments arguments);
int snippet_command(Arguments arguments);
int query_command(Arguments arguments);
int export_command(Arguments arguments);
int merge_command(Arguments arguments);
int list_command(Arguments arguments);
int doctor_command(Arguments arguments);

}  // namespace microflow
