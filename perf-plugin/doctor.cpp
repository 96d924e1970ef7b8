#include "collect/doctor.h"

#include "commands.h"
#include "view/survey_output.h"
#include "view/terminal.h"

namespace microflow {

int doctor_command(Arguments arguments) {
  bool json = false;
  Options options("doctor", "Check what this machine can do.");
  options.flag("--json", json, "Print one JSON document");
  if (!options.parse(arguments)) return 0;

  const std::vector<Finding> findings = examine_machine();
  print(json ? findings_json(findings) : findings_text(findings));
  return 0;
}

}  // namespace microflow
