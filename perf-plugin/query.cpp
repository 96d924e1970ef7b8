#include "base/error.h"
#include "commands.h"

namespace microflow {

int query_command(Arguments /*arguments*/) { fail("this release has no query"); }

}  // namespace microflow
