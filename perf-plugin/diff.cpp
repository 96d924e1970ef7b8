#include "base/error.h"
#include "commands.h"

namespace microflow {

int diff_command(Arguments /*arguments*/) { fail("this release has no diff"); }

}  // namespace microflow
