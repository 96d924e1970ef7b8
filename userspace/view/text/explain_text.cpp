#include <algorithm>
#include <cmath>

#include "base/units.h"
#include "view/explain_answer.h"
#include "view/explain_output.h"
#include "view/table.h"
#include "view/text/explain_tables.h"
#include "view/text/latency_text.h"

namespace microflow {
namespace {

std::string rendered_tables(const std::vector<ExplainTable>& tables) {
  std::string text;
  for (const ExplainTable& each : tables) {
    Table table(each.alignment);
    for (const auto& row : each.rows) table.add_row(row);
    text += fmt::format("\n{}\n{}", each.title, table.render());
    for (const std::string& remark : each.remarks) text += paragraph(remark);
  }
  return text;
}

std::string explained_times(const ExplainResult& result, const std::vector<Quantile>& quantiles) {
  if (result.chosen_call) return "";
  const Distribution measured = explained_latency(result, &ExplainedCall::measured_cycles);
  const Distribution modelled = explained_latency(result, &ExplainedCall::model_cycles);
  std::vector<LatencyRow> rows = {{result.scenario, &measured, "measured"},
                                  {"model", &modelled, "modelled"}};
  if (result.production.count() > 0 && !result.shift)
    rows.insert(rows.begin(), {"production", &result.production, "measured"});
  return "\nTime\n" + percentile_table(rows, quantiles);
}

std::string explanation_notes(const ExplainResult& result) {
  std::string text =
      paragraph(fmt::format("The model has this CPU's measured sizes, on a table for {}. Cycles "
                            "are estimated, at {:.3f} ns each. "
                            "Measurements are from {}, and ± gives 95% intervals, in points.",
                            result.core, result.ns_per_cycle, count_of(result.runs, "run")));
  for (const auto& [status, count] : result.checked.counts()) {
    if (can_be_timed(status)) continue;
    text += paragraph(fmt::format("Left out: {} of {}, as {} ({}).", format_count(count),
                                  count_of(result.checked.total(), "call"), name_of(status),
                                  result.checked.reasons(status)));
  }
  for (const std::string& note : result.notes) text += paragraph(note);
  return "\nNotes\n" + text;
}

}  // namespace

std::string explain_text(const ExplainResult& result, const std::vector<Quantile>& quantiles,
                         bool shows_all) {
  std::string text =
      paragraph(fmt::format("{}, {}", result.function, explained_calls_text(result)), 0);
  text += '\n' + paragraph(join(answer_sentences(result), " "), 2, 2);
  for (const std::string& warning : result.warnings)
    text += paragraph("Caution: " + warning + '.', 2, 2);
  return text + rendered_tables(finding_tables(result)) + rendered_tables(pipeline_tables(result)) +
         explained_times(result, quantiles) + rendered_tables(code_tables(result, shows_all)) +
         explanation_notes(result);
}

}  // namespace microflow
