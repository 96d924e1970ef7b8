#include <fmt/core.h>

#include "base/address.h"
#include "base/text.h"
#include "base/units.h"
#include "view/survey_output.h"
#include "view/table.h"

namespace microflow {
namespace {

std::string probe_cost_text(std::optional<double> ns) { return ns ? format_duration(*ns) : "-"; }

std::string costs_note(const Survey& survey) {
  if (!survey.why_no_costs.empty())
    return paragraph("Costs are unavailable: " + survey.why_no_costs + ".", 0, 0);
  return paragraph(
      "Costs are added to each probed call, and were measured here just now on empty functions.", 0,
      0);
}

}  // namespace

std::string list_text(const Survey& survey) {
  std::string text;
  for (auto next = survey.functions.begin(); next != survey.functions.end();) {
    const std::string& object = next->object;
    Table table("rrll");
    table.add_row({"address", "cost", "traps", "function"});
    for (; next != survey.functions.end() && next->object == object; ++next) {
      const std::string about = !next->refusal.empty()           ? next->refusal
                                : !next->why_not_patched.empty() ? "# " + next->why_not_patched
                                                                 : next->declaration;
      table.add_row({Address(next->address).hex(), probe_cost_text(next->cost_ns),
                     next->refusal.empty() ? next->traps : "cannot be probed",
                     about.empty() ? next->name : next->name + "  " + about});
    }
    text += printable(object) + '\n' + table.render() + '\n';
  }
  if (text.empty())
    return paragraph("It has no function symbols. `record -e ADDRESS` works without them.", 0, 0);
  return text + costs_note(survey);
}

std::string dry_run_text(const Survey& survey) {
  std::string text;
  for (const SurveyedFunction& function : survey.functions) {
    text += paragraph(function.name + " in " + function.object, 0);
    if (!function.declaration.empty()) text += paragraph(function.declaration);
    Table table("rllrl");
    table.add_row({"address", "role", "trap", "cost", "instruction"});
    for (const SurveyedSite& site : function.sites) {
      table.add_row({Address(site.address).hex(), site.role, site.trap,
                     probe_cost_text(site.cost_ns), site.instruction});
    }
    text += table.render() +
            paragraph(fmt::format(
                "A call takes {}{}.", function.traps,
                function.cost_ns ? ", about " + probe_cost_text(function.cost_ns) : ""));
    for (const std::string& note : function.notes) text += paragraph(note);
    text += '\n';
  }
  return text + costs_note(survey) + "Nothing was probed.\n";
}

std::string findings_text(const std::vector<Finding>& findings) {
  constexpr size_t kIndent = 24;
  std::string text;
  for (const Finding& finding : findings) {
    text += fmt::format("{:<14}{:<10}", finding.name, name_of(finding.state)) +
            paragraph(finding.detail, kIndent, kIndent).substr(kIndent);
    if (!finding.fix.empty()) text += paragraph("Fix: " + finding.fix, kIndent, kIndent);
  }
  return text;
}

}  // namespace microflow
