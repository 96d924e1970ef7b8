// `diff` on many recordings: two folders, or one folder by the values of a label.
#pragma once

#include "diff/diff.h"

namespace microflow {

DiffResult diff_fleet(const DiffOptions& options, Progress& progress);

}  // namespace microflow
