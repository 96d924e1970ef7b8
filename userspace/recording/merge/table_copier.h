// Copies the rows of recordings into another, and renumbers them so that they stay apart.
//
// The tables, their columns and what refers to what are all read from the destination's schema. So
// nothing else that a source holds comes along, be it a table of its own or deleted rows.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "recording/database.h"

namespace microflow {

// What to copy, as SQL in which the source's row is called `old`.
struct CopyRules {
  using Sql = std::string;

  // Which of the table's rows to copy; empty for all. A row that refers to one that is left out is
  // left out too.
  std::function<Sql(const std::string& table)> condition = [](auto&) { return Sql(); };
  // An expression to store in place of the column's value; empty for none.
  std::function<Sql(const std::string& table, const std::string& column)> replacement =
      [](auto&, auto&) { return Sql(); };
};

// The first recording's rows keep their IDs. An ELF file that `destination` has is not added again.
// Neither database may be in the middle of a write.
void copy_tables(Database& source, Database& destination, const CopyRules& rules);

}  // namespace microflow
