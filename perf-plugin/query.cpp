#include <unistd.h>

#include "commands.h"
#include "view/query/named_queries.h"
#include "view/query/query_output.h"
#include "view/query/query_views.h"
#include "view/terminal.h"

namespace microflow {

int query_command(Arguments arguments) {
  Selection selection;
  std::vector<std::string>& inputs = selection.inputs;
  std::string sql;
  bool json = false;
  bool csv = false;
  Options options("query", "Run read-only SQL on recordings.");
  options.positional("SQL", "One SELECT, in SQLite's dialect", sql);
  options.repeated("-i,--input", "PATH...", "Recordings, folders or globs (microflow.data)",
                   [&](const std::string& path) { inputs.push_back(nonempty(path)); });
  declare_selection_options(options, selection, "Run the query once for each value of this label");
  std::string named;
  options.value("--name", "NAME", "Run one of the queries below, on a file from `explain -o`",
                [&](const std::string& name) { named = sql_named(name); });
  bool shows_sql = false;
  options.flag("--sql", shows_sql, "Print that query in place of running it");
  options.flag("--json", json, "Print one JSON document");
  options.flag("--csv", csv, "Print CSV");
  options.footer("Queries:\n" + named_queries_text() + "\nViews:\n" + query_views_text());
  if (!options.parse(arguments)) return 0;
  // -i takes all the words that follow it, and so the query too if that comes next.
  if (sql.empty() && inputs.size() > 1 &&
      (named.empty() || ::access(inputs.back().c_str(), F_OK) != 0)) {
    sql = inputs.back();
    inputs.pop_back();
  }
  if (inputs.empty()) inputs = {kDefaultFile};
  if (!sql.empty() && !named.empty()) fail("give either a query or --name");
  if (shows_sql && named.empty()) fail("--sql prints a query that --name has chosen");
  sql += named;
  if (shows_sql) {
    print(sql + '\n');
    return 0;
  }
  if (sql.empty()) fail("give a query, such as 'SELECT * FROM functions'; -h lists the views");
  if (json && csv) fail("give one of --json and --csv");

  TerminalProgress progress;
  Collection collection(inputs, selection.range, progress);
  const SqlResult result = query_recordings(collection, sql, selection.by);
  progress.clear();
  if (json || csv) {
    print(json ? query_json(result) : query_csv(result));
  } else {
    print_paged(query_text(result));
  }
  return 0;
}

}  // namespace microflow
