#include "base/error.h"
#include "commands.h"

namespace microflow {

int merge_command(Arguments /*arguments*/) { fail("this release has no merge"); }

}  // namespace microflow
