#include "recording/narrowing.h"

#include "base/error.h"
#include "base/text.h"
#include "recording/run_details.h"

namespace microflow {
namespace {

// {0} and {1} are the ends of the range, and {2} lists the runs that are kept.
//
// Two things are stored only as totals for a whole run: its stalls' time by stack, and its number
// of slow calls. For a run that the range cuts, they are worked out again from the single stalls
// and from the intervals.
constexpr const char* kNarrowingViews = R"(
CREATE TEMP TABLE kept_intervals (id INTEGER PRIMARY KEY);
INSERT INTO kept_intervals SELECT i.id FROM main.intervals AS i JOIN main.runs ON runs.id = run
  WHERE run IN ({2}) AND started_unix_ns + start_ns + duration_ns / 2 BETWEEN {0} AND {1} - 1;
CREATE TEMP TABLE kept_functions (id INTEGER PRIMARY KEY, began_ns, is_cut);
INSERT INTO kept_functions SELECT f.id, started_unix_ns,
    EXISTS (SELECT 1 FROM main.intervals AS i WHERE i.run = f.run AND i.id NOT IN kept_intervals)
  FROM main.functions AS f JOIN main.runs ON runs.id = run WHERE run IN ({2});
CREATE TEMP TABLE kept_calls (id INTEGER PRIMARY KEY);
INSERT INTO kept_calls SELECT c.id FROM main.calls AS c JOIN kept_functions AS f ON f.id = function
  WHERE NOT is_cut OR (began_ns + start_ns + coalesce(raw_latency_ns, 0) >= {0}
                       AND began_ns + start_ns < {1});

CREATE TEMP VIEW runs AS SELECT * FROM main.runs
  WHERE id IN ({2}) OR id NOT IN (SELECT run FROM main.functions);
CREATE TEMP VIEW functions AS SELECT * FROM main.functions WHERE run IN ({2});
CREATE TEMP VIEW intervals AS SELECT * FROM main.intervals WHERE +id IN kept_intervals;
CREATE TEMP VIEW call_counts AS SELECT * FROM main.call_counts WHERE +interval IN kept_intervals;
CREATE TEMP VIEW histograms AS SELECT * FROM main.histograms WHERE +interval IN kept_intervals;
CREATE TEMP VIEW split_histograms AS
  SELECT * FROM main.split_histograms WHERE +interval IN kept_intervals;
CREATE TEMP VIEW calls AS SELECT * FROM main.calls WHERE +id IN kept_calls;
CREATE TEMP VIEW stalls AS SELECT s.* FROM main.stalls AS s JOIN kept_functions AS f
  ON f.id = function WHERE began_ns + start_ns + duration_ns >= {0} AND began_ns + start_ns < {1};
CREATE TEMP VIEW stack_times AS
  SELECT t.* FROM main.stack_times AS t JOIN kept_functions AS f ON f.id = function
    WHERE NOT is_cut OR evidence = 'typical' OR +call IN kept_calls
  UNION ALL
  SELECT function, 'stall', NULL, s.id, cause, system_call, party, frame, duration_ns, 1
    FROM temp.stalls AS s JOIN kept_functions AS f ON f.id = function WHERE is_cut;
CREATE TEMP VIEW tail_watches AS
  SELECT function, trigger, threshold_ns, iif(is_cut, max(slow, kept), triggered) AS triggered,
         iif(is_cut, min(lost, max(slow - kept, 0)), lost) AS lost
  FROM (SELECT w.*, is_cut,
          (SELECT coalesce(sum(slow), 0) FROM temp.call_counts WHERE function = f.id) AS slow,
          (SELECT count(*) FROM temp.calls WHERE function = f.id AND origin = 'tail') AS kept
        FROM main.tail_watches AS w JOIN kept_functions AS f ON f.id = w.function))";

enum class Overlap : uint8_t { kNone, kPart, kWhole };

Overlap overlap_of(Database& database, const Run& run, const TimeRange& range) {
  Rows row = database.query(
      "SELECT count(*), count(*) FILTER (WHERE ? + start_ns + duration_ns / 2 BETWEEN ? AND ?) "
      "FROM intervals WHERE run = ?",
      run.started_unix_ns, range.since_ns, range.until_ns - 1, run.id);
  row.next();
  const uint64_t all = row.count();
  const uint64_t inside = row.count();
  if (all > 0)
    return inside == 0 ? Overlap::kNone : inside < all ? Overlap::kPart : Overlap::kWhole;
  const bool began_inside =
      run.started_unix_ns >= range.since_ns && run.started_unix_ns < range.until_ns;
  return began_inside ? Overlap::kWhole : Overlap::kNone;
}

}  // namespace

bool narrow(Recording& recording, const TimeRange& range,
            const std::function<bool(const Run&)>& wants) {
  std::vector<std::string> kept;
  bool hides_anything = false;
  for (const Run& run : runs_with_functions(recording)) {
    const Overlap overlap =
        range.is_all_time() ? Overlap::kWhole : overlap_of(recording.database(), run, range);
    const bool is_kept = overlap != Overlap::kNone && (!wants || wants(run));
    if (is_kept) kept.push_back(std::to_string(run.id));
    hides_anything |= !is_kept || overlap != Overlap::kWhole;
  }
  if (hides_anything && !kept.empty()) {
    recording.database().execute_in_memory(
        fmt::format(kNarrowingViews, range.since_ns, range.until_ns, join(kept, ",")));
  }
  return !kept.empty();
}

}  // namespace microflow
