#include "../run_command.h"
#include "base/error.h"

namespace microflow {
namespace {

int explore_command(Arguments) { fail("explore is not built yet"); }

}  // namespace
}  // namespace microflow

int main(int argc, char** argv) {
  return microflow::run_command(microflow::explore_command, argc, argv);
}
