#pragma once

#include "options.h"

namespace microflow {

// Each returns the exit status.
int record_command(Arguments arguments);
int report_command(Arguments arguments);
int replay_command(Arguments arguments);
int diff_command(Arguments arguments);
int query_command(Arguments arguments);
int export_command(Arguments arguments);
int merge_command(Arguments arguments);
int list_command(Arguments arguments);
int doctor_command(Arguments arguments);

}  // namespace microflow
