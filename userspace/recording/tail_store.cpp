#include "recording/tail_store.h"

#include <algorithm>

#include "base/error.h"

namespace microflow {
namespace {

// Keeps sums of times, and indentation by depth, within bounds whatever a file says.
constexpr int64_t kLongestTimeNs = int64_t{1} << 56;
constexpr uint64_t kDeepestFrame = 100000;

int64_t read_time(Database& database, Rows& row, int64_t least = 0) {
  const int64_t value = row.integer();
  if (value < least || value > kLongestTimeNs) {
    database.fail_damaged(fmt::format("a slow call has a time of {} ns", value));
  }
  return value;
}

Cause read_cause(Database& database, Rows& row) {
  return parse_in(database, [&] { return parse_cause(row.text()); });
}

void delete_path(Database& database, RowId call) {
  database.run("DELETE FROM path_frames WHERE call = ?", call);
  database.run("DELETE FROM paths WHERE call = ?", call);
}

std::optional<CallPath> load_path(Database& database, RowId call) {
  Rows row = database.query("SELECT source, coverage, parting FROM paths WHERE call = ?", call);
  if (!row.next()) return std::nullopt;
  CallPath path{parse_in(database, [&] { return parse_path_source(row.text()); }),
                std::clamp(row.real(), 0.0, 1.0), row.text()};
  for (Rows frame = database.query("SELECT depth, name, start, end, is_gap FROM path_frames "
                                   "WHERE call = ? ORDER BY position",
                                   call);
       frame.next();) {
    path.frames.push_back({static_cast<int>(std::min(frame.count(), kDeepestFrame)), frame.text(),
                           read_time(database, frame, -kLongestTimeNs),
                           read_time(database, frame, -kLongestTimeNs), frame.integer() != 0});
  }
  return path;
}

void load_details(Database& database, Tail& tail) {
  for (Rows row = database.query("SELECT cause, detail, duration_ns, count FROM tail_causes "
                                 "WHERE call = ? ORDER BY duration_ns DESC",
                                 tail.call);
       row.next();) {
    tail.causes.push_back(
        {read_cause(database, row), row.text(), read_time(database, row), row.count()});
  }
  if (tail.causes.empty() || tail.causes.size() > kCauseCount) {
    database.fail_damaged(fmt::format("slow call {} has {} causes", tail.call, tail.causes.size()));
  }
  for (Rows row = database.query("SELECT start_ns, duration_ns, cause, detail, cpu FROM tail_spans "
                                 "WHERE call = ? ORDER BY position",
                                 tail.call);
       row.next();) {
    tail.spans.push_back({read_time(database, row), read_time(database, row),
                          read_cause(database, row), row.text(), static_cast<int>(row.integer())});
  }
  for (Rows row = database.query(
           "SELECT address, name FROM tail_callers WHERE call = ? ORDER BY depth", tail.call);
       row.next();) {
    tail.callers.push_back({Address(row.bits()), row.text()});
  }
  tail.path = load_path(database, tail.call);
}

}  // namespace

void store_tail_watch(Database& database, RowId function, const TailWatch& watch) {
  database.run(
      "INSERT OR REPLACE INTO tail_watches (function, trigger, threshold_ns, triggered, lost) "
      "VALUES (?, ?, ?, ?, ?)",
      function, watch.trigger, watch.threshold_ns, watch.triggered, watch.lost);
}

void store_tail(Database& database, const Tail& tail) {
  database.run(
      "INSERT INTO tails (call, threshold_ns, perf_start_ns, spans_cut, is_recorders_fault) "
      "VALUES (?, ?, ?, ?, ?)",
      tail.call, tail.threshold_ns, tail.perf_start_ns, tail.spans_cut, tail.is_recorders_fault);
  for (const CauseShare& share : tail.causes) {
    database.run(
        "INSERT INTO tail_causes (call, cause, detail, duration_ns, count) VALUES (?, ?, ?, ?, ?)",
        tail.call, name_of(share.cause), share.detail, share.duration_ns, share.count);
  }
  for (int position = 0; const TailSpan& span : tail.spans) {
    database.run(
        "INSERT INTO tail_spans (call, position, start_ns, duration_ns, cause, detail, cpu) "
        "VALUES (?, ?, ?, ?, ?, ?, ?)",
        tail.call, position++, span.start_ns, span.duration_ns, name_of(span.cause), span.detail,
        span.cpu);
  }
  for (int depth = 0; const Caller& caller : tail.callers) {
    database.run("INSERT INTO tail_callers (call, depth, address, name) VALUES (?, ?, ?, ?)",
                 tail.call, depth++, caller.return_address.value(), caller.name);
  }
  if (tail.path) store_path(database, tail.call, *tail.path);
}

void store_path(Database& database, RowId call, const CallPath& path) {
  delete_path(database, call);
  database.run("INSERT INTO paths (call, source, coverage, parting) VALUES (?, ?, ?, ?)", call,
               name_of(path.source), path.coverage, path.divergence);
  for (int position = 0; const PathFrame& frame : path.frames) {
    database.run(
        "INSERT INTO path_frames (call, position, depth, name, start, end, is_gap) "
        "VALUES (?, ?, ?, ?, ?, ?, ?)",
        call, position++, frame.depth, frame.name, frame.start, frame.end, frame.is_gap);
  }
}

void delete_tail(Database& database, RowId call) {
  delete_path(database, call);
  database.run("DELETE FROM stack_times WHERE call = ?", call);
  database.run("DELETE FROM tail_callers WHERE call = ?", call);
  database.run("DELETE FROM tail_spans WHERE call = ?", call);
  database.run("DELETE FROM tail_causes WHERE call = ?", call);
  database.run("DELETE FROM tails WHERE call = ?", call);
}

void store_stack_times(Database& database, RowId function, const StackTimes& added) {
  for (const auto& [id, frame] : added.frames) {
    database.run("INSERT INTO stack_frames VALUES (?, ?, nullif(?, 0), ?, ?, ?, ?)", id, function,
                 frame.caller, frame.function, frame.source, name_of(frame.kind), frame.probe_name);
  }
  for (const StackTime& time : added.times) {
    database.run(
        "INSERT INTO stack_times SELECT ?1, ?2, nullif(?3, 0), ?4, ?5, ?6, ?7, nullif(?8, 0), ?9, "
        "?10 WHERE ?3 = 0 OR EXISTS (SELECT 1 FROM tails WHERE call = ?3) "
        "ON CONFLICT DO UPDATE SET duration_ns = duration_ns + ?9, count = count + ?10",
        function, name_of(time.evidence), time.call, time.batch, name_of(time.cause),
        time.system_call, time.party, time.frame, time.duration_ns, time.count);
  }
  for (const Stall& stall : added.stalls) {
    database.run("REPLACE INTO stalls VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", stall.id, function,
                 stall.start_ns, stall.duration_ns, stall.thread, name_of(stall.cause),
                 stall.system_call, stall.party, stall.frame);
  }
}

void keep_longest_stalls(Database& database, RowId function, size_t count) {
  database.run(
      "DELETE FROM stalls WHERE id IN "
      "(SELECT id FROM stalls WHERE function = ? ORDER BY duration_ns DESC LIMIT -1 OFFSET ?)",
      function, count);
}

StackTimes load_stack_times(Database& database, RowId function) {
  constexpr size_t kDeepestStack = 1024;
  StackTimes stacks;
  std::map<RowId, size_t> depths = {{0, 0}};
  for (Rows row = database.query("SELECT id, coalesce(caller, 0), name, source, kind, probe_name "
                                 "FROM stack_frames WHERE function = ? ORDER BY id",
                                 function);
       row.next();) {
    const RowId id = row.integer();
    const StackFrame& frame = stacks.frames[id] = {
        row.integer(), row.text(), row.text(),
        parse_in(database, [&] { return parse_frame_kind(row.text()); }), row.text()};
    const auto caller = depths.find(frame.caller);
    if (id <= 0 || caller == depths.end() || caller->second >= kDeepestStack)
      database.fail_damaged(fmt::format("stack frame {} has no caller, or too many", id));
    depths[id] = caller->second + 1;
  }
  for (Rows row = database.query(
           "SELECT evidence, coalesce(call, 0), batch, cause, system_call, party, "
           "coalesce(frame, 0), duration_ns, count FROM stack_times WHERE function = ?",
           function);
       row.next();) {
    const StackTime& time = stacks.times.emplace_back(
        StackTime{parse_in(database, [&] { return parse_evidence(row.text()); }), row.integer(),
                  static_cast<int>(row.count() % kBatchCount), read_cause(database, row),
                  row.text(), row.text(), row.integer(), read_time(database, row), row.count()});
    if (!depths.contains(time.frame))
      database.fail_damaged(fmt::format("it has no stack frame {}", time.frame));
  }
  for (Rows row = database.query(
           "SELECT id, start_ns, duration_ns, thread, cause, system_call, party, frame "
           "FROM stalls WHERE function = ? ORDER BY duration_ns DESC, id",
           function);
       row.next();) {
    const Stall& stall = stacks.stalls.emplace_back(
        Stall{row.integer(), read_time(database, row, -kLongestTimeNs), read_time(database, row),
              static_cast<int>(row.integer()), read_cause(database, row), row.text(), row.text(),
              row.integer()});
    if (!depths.contains(stall.frame))
      database.fail_damaged(fmt::format("it has no stack frame {}", stall.frame));
  }
  return stacks;
}

std::optional<TailWatch> load_tail_watch(Database& database, RowId function) {
  Rows row = database.query(
      "SELECT trigger, threshold_ns, triggered, lost FROM tail_watches WHERE function = ?",
      function);
  if (!row.next()) return std::nullopt;
  return TailWatch{row.text(), row.optional(&Rows::integer), row.count(), row.count()};
}

std::vector<Tail> load_tails(Database& database, RowId function) {
  std::vector<Tail> tails;
  for (Rows row = database.query("SELECT call, threshold_ns, perf_start_ns, spans_cut, "
                                 "is_recorders_fault FROM tails "
                                 "JOIN calls ON calls.id = call WHERE function = ? ORDER BY call",
                                 function);
       row.next();) {
    tails.push_back({row.integer(), read_time(database, row), row.optional(&Rows::integer),
                     row.integer() != 0, row.integer() != 0});
  }
  for (Tail& tail : tails) load_details(database, tail);
  std::ranges::stable_sort(tails, std::greater(), &Tail::latency_ns);
  return tails;
}

}  // namespace microflow
