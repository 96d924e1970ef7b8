// Stores and loads the slow calls of `record --tail`.
#pragma once

#include <optional>
#include <vector>

#include "model/stack_times.h"
#include "model/tail.h"
#include "recording/database.h"

namespace microflow {

void store_tail_watch(Database& database, RowId function, const TailWatch& watch);
void store_tail(Database& database, const Tail& tail);
// Replaces any path that the call already has.
void store_path(Database& database, RowId call, const CallPath& path);
void delete_tail(Database& database, RowId call);
// The frames keep their IDs. Times of a call that has been removed are dropped, and those of no
// call are added to what is there. A stall replaces any earlier one with its ID.
void store_stack_times(Database& database, RowId function, const StackTimes& added);
void keep_longest_stalls(Database& database, RowId function, size_t count);

// Nothing unless the function was recorded with --tail.
std::optional<TailWatch> load_tail_watch(Database& database, RowId function);
// The slowest first.
std::vector<Tail> load_tails(Database& database, RowId function);
// The longest stalls come first.
StackTimes load_stack_times(Database& database, RowId function);

}  // namespace microflow
