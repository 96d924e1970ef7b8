#include "view/query/named_queries.h"

#include <array>

#include "base/error.h"
#include "view/table.h"

namespace microflow {
namespace {

struct NamedQuery {
  std::string_view name;
  std::string_view question;
  std::string_view sql;
};

constexpr std::array kNamedQueries = {
    NamedQuery{"branch-roots", "What do mispredicted branches wait for?", R"(
SELECT branch.source AS branch, root.source AS root, root.variable, branch.root_wait, count(*) AS n
FROM mfir_steps AS branch JOIN mfir_steps AS root USING (graph_id)
WHERE root.step = branch.root_step AND branch.events LIKE '%mispredict%'
GROUP BY 1, 2, 3, 4 ORDER BY n DESC)"},
    NamedQuery{"resource-holders", "Who held the resources that the critical path waited for?", R"(
SELECT waiter.source AS waiter, holder.source AS holder, resource,
       waiter.iteration - holder.iteration AS iterations_apart, sum(edge.cycles) AS cycles
FROM mfir_edges AS edge JOIN mfir_steps AS waiter USING (graph_id, step)
JOIN mfir_steps AS holder ON holder.graph_id = edge.graph_id AND holder.step = culprit_step
WHERE critical AND resource NOT NULL GROUP BY 1, 2, 3, 4 ORDER BY 5 DESC)"},
    NamedQuery{"longest-stall", "Why did the step that stalled longest finish no sooner?", R"(
WITH RECURSIVE walk AS (
  SELECT * FROM mfir_edges WHERE stage = 'complete'
    AND (graph_id, step) = (SELECT graph_id, step FROM mfir_steps ORDER BY stalled DESC LIMIT 1)
  UNION ALL
  SELECT edge.* FROM walk JOIN mfir_edges AS edge
    ON (edge.graph_id, edge.step, edge.stage) = (walk.graph_id, walk.from_step, walk.from_stage)
  LIMIT 200)
SELECT cycle, step, source, text, wait, walk.cycles, culprit_step
FROM walk JOIN mfir_steps USING (graph_id, step)
WHERE walk.cycles > 0 ORDER BY cycle DESC LIMIT 10)"},
    NamedQuery{"wrong-paths", "What does the wrong path of each branch take, on average?", R"(
SELECT source, count(*) AS n, round(avg(resolved - began)) AS cycles,
       round(avg(instructions)) AS instructions, round(avg(lines), 1) AS lines,
       round(avg(useful_lines), 1) AS useful_lines
FROM mfir_wrong_paths JOIN mfir_steps USING (graph_id, step)
GROUP BY address ORDER BY sum(resolved - began) DESC)"},
    NamedQuery{"occupancy", "How full are the window and its queues?", R"(
SELECT role, structure, capacity, round(avg(entries), 1) AS mean, round(max(entries), 1) AS peak,
       round(avg(entries > 0.9 * capacity), 2) AS share_of_time_full
FROM mfir_occupancy JOIN mfir_graphs USING (graph_id) GROUP BY graph_id, structure)"},
};

}  // namespace

std::string sql_named(const std::string& name) {
  std::string names;
  for (const NamedQuery& query : kNamedQueries) {
    if (query.name == name) return std::string(query.sql.substr(1));
    names += fmt::format("{}{}", names.empty() ? "" : ", ", query.name);
  }
  fail("no query is named '{}'; there are {}", name, names);
}

std::string named_queries_text() {
  Table table("l");
  for (const NamedQuery& query : kNamedQueries)
    table.add_row({std::string(query.name), std::string(query.question)});
  return table.render();
}

}  // namespace microflow
