#include <cmath>

#include "base/address.h"
#include "view/json_document.h"
#include "view/survey_output.h"

namespace microflow {
namespace {

Json cost_json(std::optional<double> ns) { return ns ? Json(std::llround(*ns)) : Json(); }

}  // namespace

std::string survey_json(const Survey& survey) {
  Json functions = Json::array();
  for (const SurveyedFunction& function : survey.functions) {
    Json sites = Json::array();
    for (const SurveyedSite& site : function.sites) {
      sites.push_back({{"address", Address(site.address).hex()},
                       {"role", site.role},
                       {"trap", site.trap},
                       {"cost_ns", cost_json(site.cost_ns)},
                       {"instruction", site.instruction}});
    }
    functions.push_back(
        {{"name", function.name},
         {"object", function.object},
         {"address", Address(function.address).hex()},
         {"signature", function.declaration.empty() ? Json() : Json(function.declaration)},
         {"refusal", function.refusal.empty() ? Json() : Json(function.refusal)},
         {"probes", function.probes.empty() ? Json() : Json(function.probes)},
         {"why_not_patched",
          function.why_not_patched.empty() ? Json() : Json(function.why_not_patched)},
         {"cost_ns", cost_json(function.cost_ns)},
         {"sites", sites},
         {"notes", function.notes}});
  }
  return json_document({{"functions", functions}});
}

std::string findings_json(const std::vector<Finding>& findings) {
  Json checks = Json::array();
  for (const Finding& finding : findings) {
    checks.push_back({{"name", finding.name},
                      {"status", name_of(finding.state)},
                      {"detail", finding.detail},
                      {"fix", finding.fix.empty() ? Json() : Json(finding.fix)}});
  }
  return json_document({{"checks", checks}});
}

}  // namespace microflow
