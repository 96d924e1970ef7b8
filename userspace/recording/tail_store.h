// Stores and loads the slow calls of `record --tail`.
#pragma once

#include <optional>
#include <vector>

#include "model/tail.h"
#include "recording/database.h"

namespace microflow {

void store_tail_watch(Database& database, RowId function, const TailWatch& watch);
void store_tail(Database& database, const Tail& tail);
// Replaces any path that the call already has.
void store_path(Database& database, RowId call, const CallPath& path);
void delete_tail(Database& database, RowId call);

// Nothing unless the function was recorded with --tail.
std::optional<TailWatch> load_tail_watch(Database& database, RowId function);
// The slowest first.
std::vector<Tail> load_tails(Database& database, RowId function);

}  // namespace microflow
