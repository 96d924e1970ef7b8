// What `explain -o` keeps, and the views that `query` has of it.
#pragma once

#include <span>

#include "model/results/explain_result.h"
#include "recording/database.h"
#include "recording/sql_query.h"

namespace microflow {

void store_explanation(Database& database, RowId run, const ExplainResult& result);

// A view's name and columns are a public interface: add to them, but never rename.
struct StoredView {
  const char* name;
  const char* columns;  // as SqlView has them; each is INT, REAL or TEXT
  const char* select;
};

std::span<const StoredView> explanation_views();
void read_view(Database& database, const StoredView& view, const SqlRowSink& add);

}  // namespace microflow
