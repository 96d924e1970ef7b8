#include "record/doctor.h"

#include "commands.h"
#include "record/tail_doctor.h"
#include "view/survey_output.h"
#include "view/terminal.h"

namespace microflow {

int doctor_command(Arguments arguments) {
  bool json = false;
  Options options("doctor", "Check what this machine can do.");
  options.flag("--json", json, "Print one JSON document");
  if (!options.parse(arguments)) return 0;

  std::vector<Finding> findings = examine_machine();
  for (Finding& finding : examine_tail_support()) findings.push_back(std::move(finding));
  json ? print(findings_json(findings)) : print_fitted(findings_text(findings));
  return 0;
}

}  // namespace microflow
