#include "../run_command.h"
#include "base/error.h"

namespace microflow {
namespace {

int explain_command(Arguments) { fail("explain is not built yet"); }

}  // namespace
}  // namespace microflow

int main(int argc, char** argv) {
  return microflow::run_command(microflow::explain_command, argc, argv);
}
