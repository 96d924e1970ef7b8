#include "base/error.h"
#include "commands.h"

namespace microflow {

int export_command(Arguments /*arguments*/) { fail("this release has no export"); }

}  // namespace microflow
