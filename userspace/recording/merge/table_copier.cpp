#include "recording/merge/table_copier.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace microflow {
namespace {

struct CopiedColumn {
  std::string name;
  std::string parent;  // the table that it refers to, if any
};

// The first column of a table that others refer to is its key.
using CopiedTables = std::map<std::string, std::vector<CopiedColumn>>;

CopiedTables tables_of(Database& database) {
  CopiedTables tables;
  for (Rows row = database.query(
           "SELECT t.name, c.name, coalesce(k.\"table\", '') FROM main.sqlite_schema AS t "
           "JOIN pragma_table_info(t.name, 'main') AS c "
           "LEFT JOIN pragma_foreign_key_list(t.name, 'main') AS k ON k.\"from\" = c.name "
           "WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%' ORDER BY t.name, c.cid");
       row.next();) {
    std::vector<CopiedColumn>& columns = tables[row.text()];
    columns.push_back({row.text(), row.text()});
  }
  return tables;
}

CopiedTables tables_to_copy(Database& source, Database& destination) {
  CopiedTables tables = tables_of(destination);
  for (const auto& [table, columns] : tables) {
    for (const CopiedColumn& column : columns) {
      if (!source.query("SELECT 1 FROM pragma_table_info(?) WHERE name = ?", table, column.name)
               .next()) {
        source.fail_damaged(fmt::format("it has no column {}.{}", table, column.name));
      }
    }
  }
  return tables;
}

void check_structure(Database& source) {
  Rows row = source.query("PRAGMA main.quick_check(1)");
  if (const std::string finding = row.next() ? row.text() : ""; finding != "ok")
    source.fail_damaged(finding);
}

// Once renumbered, a reference to nothing could come to mean a row of another recording.
void check_references(Database& source, const CopiedTables& tables) {
  std::string script = "CREATE TEMP TABLE IF NOT EXISTS dangling (problem)";
  for (const auto& [table, columns] : tables) {
    for (const auto& [column, parent] : columns) {
      if (parent.empty()) continue;
      script += fmt::format(
          "; INSERT INTO temp.dangling SELECT '{0}.{1} refers to a row that {2} does not have' "
          "FROM {0} WHERE \"{1}\" NOT NULL AND \"{1}\" NOT IN (SELECT \"{3}\" FROM {2}) LIMIT 1",
          table, column, parent, tables.at(parent).front().name);
    }
  }
  source.execute_in_memory(script);
  if (Rows row = source.query("SELECT problem FROM temp.dangling"); row.next())
    source.fail_damaged(row.text());
}

// The table whose IDs the column holds, if any.
std::string numbering_of(const CopiedTables& tables, const std::string& table,
                         const CopiedColumn& column) {
  if (column.parent.empty()) return column.name == "id" ? table : "";
  return numbering_of(tables, column.parent, tables.at(column.parent).front());
}

std::string renumbered(const std::string& numbering, const std::string& column) {
  if (numbering.empty()) return fmt::format("old.\"{}\"", column);
  return fmt::format("(SELECT after FROM temp.new_{} WHERE before = old.\"{}\")", numbering,
                     column);
}

std::string row_condition(const CopiedTables& tables, const std::string& table,
                          const CopyRules& rules) {
  std::string condition = rules.condition(table);
  if (condition.empty()) condition = "TRUE";
  for (const CopiedColumn& column : tables.at(table)) {
    if (column.parent.empty() || column.parent == table) continue;
    condition += fmt::format(
        " AND (old.\"{0}\" IS NULL OR old.\"{0}\" IN (SELECT before FROM temp.new_{1}))",
        column.name, numbering_of(tables, table, column));
  }
  return condition;
}

// Adds SQL that makes new_TABLE, which maps the old IDs of the rows that are copied to new ones.
// The tables that it refers to come first.
void add_numbering(const CopiedTables& tables, const std::string& table, const CopyRules& rules,
                   std::set<std::string>& done, std::string& script) {
  if (!done.insert(table).second) return;
  for (const CopiedColumn& column : tables.at(table)) {
    if (!column.parent.empty()) add_numbering(tables, column.parent, rules, done, script);
  }
  if (tables.at(table).front().name != "id") return;
  script += fmt::format(
      "DROP TABLE IF EXISTS temp.new_{0};"
      "CREATE TEMP TABLE new_{0} (before INTEGER PRIMARY KEY, after INTEGER);"
      "INSERT INTO temp.new_{0} SELECT id, id + (SELECT coalesce(max(id), 0) FROM main.{0}) "
      "FROM source.{0} AS old WHERE {1};",
      table, row_condition(tables, table, rules));
}

std::string numbering_script(const CopiedTables& tables, const CopyRules& rules) {
  std::string script;
  std::set<std::string> done;
  for (const auto& [table, columns] : tables) add_numbering(tables, table, rules, done, script);
  return script +
         "DROP TABLE IF EXISTS temp.known_objects;"
         "CREATE TEMP TABLE known_objects AS SELECT theirs.id AS before, min(ours.id) AS after "
         "FROM source.objects AS theirs JOIN main.objects AS ours USING (path, build_id, size, "
         "hash) WHERE (SELECT hash FROM source.objects WHERE id = theirs.debug_object) IS "
         "(SELECT hash FROM main.objects WHERE id = ours.debug_object) GROUP BY theirs.id;"
         "REPLACE INTO temp.new_objects SELECT * FROM temp.known_objects;";
}

std::string copying_script(const CopiedTables& tables, const CopyRules& rules) {
  std::string script;
  for (const auto& [table, columns] : tables) {
    std::vector<std::string> values;
    for (const CopiedColumn& column : columns) {
      const std::string replacement = rules.replacement(table, column.name);
      values.push_back(replacement.empty()
                           ? renumbered(numbering_of(tables, table, column), column.name)
                           : replacement);
    }
    script += fmt::format("INSERT INTO main.{0} SELECT {1} FROM source.{0} AS old WHERE {2}", table,
                          join(values, ", "), row_condition(tables, table, rules));
    if (numbering_of(tables, table, columns.front()) == "objects") {
      script += fmt::format(" AND old.{} NOT IN (SELECT before FROM temp.known_objects)",
                            columns.front().name);
    }
    script += ';';
  }
  return script;
}

}  // namespace

void copy_tables(Database& source, Database& destination, const CopyRules& rules) {
  check_structure(source);
  const CopiedTables tables = tables_to_copy(source, destination);
  check_references(source, tables);
  destination.run("ATTACH ? AS source", source.location());
  destination.execute("BEGIN;" + numbering_script(tables, rules) + copying_script(tables, rules) +
                      "COMMIT; DETACH source");
}

}  // namespace microflow
