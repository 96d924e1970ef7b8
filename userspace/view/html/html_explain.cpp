#include <algorithm>

#include "base/units.h"
#include "view/explain_answer.h"
#include "view/explain_output.h"
#include "view/html/html_curves.h"
#include "view/html/html_page.h"
#include "view/html/html_pipeline.h"
#include "view/text/explain_tables.h"

namespace microflow {
namespace {

Html explain_table_card(const ExplainTable& table, const char* classes) {
  Html rows;
  for (const std::vector<std::string>& row : table.rows) {
    Html cells;
    for (size_t column = 0; column < row.size(); ++column) {
      const bool is_left = table.alignment[std::min(column, table.alignment.size() - 1)] == 'l';
      cells += styled(rows.empty() ? "th" : "td", is_left ? "left" : "right", row[column]);
    }
    rows += element("tr", cells);
  }
  return card(table.title, styled("div", "scroll", styled("table", classes, rows)) +
                               footnote(join(table.remarks, " ")));
}

Html explanation_tiles(const ExplainResult& result) {
  const auto cycles_tile = [&](const char* name, std::optional<double> cycles) {
    return cycles ? tile(name, format_mean(*cycles) + " cycles",
                         format_duration(*cycles * result.ns_per_cycle))
                  : tile(name, "unavailable", "too short to time");
  };
  Html tiles = cycles_tile("measured", result.measured_cycles) +
               cycles_tile("modelled", result.cycles.total());
  if (!result.causes.empty()) {
    const RankedCause& cause = result.causes.front();
    tiles += tile("largest cause", cause.kind, result.lines[cause.line].place);
    tiles += tile(
        "time saved without it",
        cause.measured_gain ? format_measured_gain(*cause.measured_gain) + " measured"
                            : format_gain(cause.predicted_gain) + " modelled",
        cause.measured_gain ? format_gain(cause.predicted_gain) + " modelled" : "not measured");
  }
  return styled("div", "tiles", tiles);
}

}  // namespace

std::string explain_html(const ExplainResult& result, const std::vector<Quantile>& quantiles,
                         bool shows_all) {
  Html answer;
  for (const std::string& sentence : answer_sentences(result)) answer += element("p", sentence);
  Html body = styled("p", "muted", explained_calls_text(result) + " · " + result.host.cpu_model) +
              styled("div", "card verdict hue-blue", answer);
  for (const std::string& warning : result.warnings)
    body += warning_box("Caution: " + warning + '.');
  body += explanation_tiles(result);
  Html others;
  for (const ExplainTable& table : finding_tables(result))
    (table.rows.front().size() > 4 ? body : others) += explain_table_card(table, "findings");
  for (const ExplainTable& table : pipeline_tables(result))
    others += explain_table_card(table, "findings");
  body += side_by_side(others);
  for (const CallGraph& graph : result.graphs)
    body += pipeline_card(result, graph) + occupancy_card(graph);
  for (const ExplainTable& table : code_tables(result, shows_all))
    body += explain_table_card(table, "listing");
  return whole_page("explain", {{result.function, body}},
                    explain_text(result, quantiles, shows_all),
                    "It holds code, and source text, but no argument values.");
}

}  // namespace microflow
