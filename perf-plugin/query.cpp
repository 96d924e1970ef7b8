#include "commands.h"
#include "recording/summary.h"
#include "view/query/named_queries.h"
#include "view/query/query_output.h"
#include "view/query/query_views.h"
#include "view/terminal.h"

namespace microflow {

int query_command(Arguments arguments) {
  std::string input = kDefaultFile;
  std::string sql;
  bool json = false;
  bool csv = false;
  Options options("query", "Run read-only SQL on a recording.");
  options.positional("SQL", "One SELECT, in SQLite's dialect", sql);
  options.text("-i,--input", "FILE", "The recording (microflow.data)", input);
  std::string named;
  options.value("--name", "NAME", "Run one of the queries below, on a file from `explain -o`",
                [&](const std::string& name) { named = sql_named(name); });
  bool shows_sql = false;
  options.flag("--sql", shows_sql, "Print that query in place of running it");
  options.flag("--json", json, "Print one JSON document");
  options.flag("--csv", csv, "Print CSV");
  options.footer("Queries:\n" + named_queries_text() + "\nViews:\n" + query_views_text());
  if (!options.parse(arguments)) return 0;
  if (!sql.empty() && !named.empty()) fail("give either a query or --name");
  if (shows_sql && named.empty()) fail("--sql prints a query that --name has chosen");
  sql += named;
  if (shows_sql) {
    print(sql + '\n');
    return 0;
  }
  if (sql.empty()) fail("give a query, such as 'SELECT * FROM functions'; -h lists the views");
  if (json && csv) fail("give one of --json and --csv");

  Recording recording(input);
  const std::vector<FunctionSummary> functions = summarize(recording);
  const SqlResult result = run_query(sql, query_views(recording, functions));
  if (json || csv) {
    print(json ? query_json(result) : query_csv(result));
  } else {
    print_paged(query_text(result));
  }
  return 0;
}

}  // namespace microflow
