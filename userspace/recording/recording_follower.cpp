#include "recording/recording_follower.h"

#include "recording/collection.h"
#include "recording/tail_store.h"

namespace microflow {

void RecordingFollower::read_function(Recording& recording, const Function& function, bool is_last,
                                      FunctionSeen& seen, FunctionNews& news) const {
  Database& database = recording.database();
  const CallCounts counts = recording.counts(function.id, last_interval_);
  news.counts += counts;
  recording.for_each_histogram(
      function.id, "", [&](const CpuHistogram& each) { news.histograms.push_back(each); },
      last_interval_);
  const std::optional<TailWatch> watch = load_tail_watch(database, function.id);
  if (!watch) return;
  news.threshold_ns = watch->threshold_ns;

  // A call without a threshold was kept only for being the slowest so far.
  for (Rows row = database.query(
           "SELECT is_recorders_fault, (SELECT cause FROM tail_causes AS c WHERE c.call = t.call "
           "ORDER BY duration_ns DESC) FROM tails AS t JOIN calls ON id = call "
           "WHERE call > ? AND function = ? AND threshold_ns > 0",
           last_call_, function.id);
       row.next(); ++seen.slow_accounted) {
    ++(row.integer() != 0 ? news.recorders_slow_calls : news.slow_calls[parse_cause(row.text())]);
  }
  // A slow call is counted before it is examined, so it gets until the next look.
  const uint64_t overdue = seen.slow + (is_last ? counts.slow : 0);
  const uint64_t unexamined = overdue - std::min(overdue, seen.slow_accounted);
  news.unexamined_slow_calls += unexamined;
  seen.slow_accounted += unexamined;
  seen.slow += counts.slow;

  for (Rows row = database.query("SELECT cause, sum(count), sum(duration_ns) FROM stack_times "
                                 "WHERE function = ? AND evidence = 'stall' GROUP BY cause",
                                 function.id);
       row.next();) {
    const Cause cause = parse_cause(row.text());
    const StallTotals now{row.count(), row.count()};
    const StallTotals before = std::exchange(seen.stalls[cause], now);
    news.stalls[cause].count += now.count - std::min(now.count, before.count);
    news.stalls[cause].ns += now.ns - std::min(now.ns, before.ns);
  }
}

RecordingNews RecordingFollower::look(bool is_last) {
  Recording recording(path_);
  const ReadLock lock(recording.database());
  RecordingNews news;
  std::map<RowId, FunctionSeen> seen = seen_;
  for (const Function& function : recording.functions()) {
    read_function(recording, function, is_last, seen[function.id],
                  news.functions[function.common_name()]);
    if (!news.build_id.empty()) continue;
    news.build_id = label_value(recording, recording.run(function.run), "build_id");
    news.times = recording.times(function.run, last_interval_);
  }
  Rows row = recording.database().query(
      "SELECT (SELECT coalesce(max(id), 0) FROM intervals), (SELECT coalesce(max(call), 0) FROM "
      "tails)");
  row.next();
  last_interval_ = row.integer();
  last_call_ = std::max(last_call_, row.integer());
  seen_ = std::move(seen);
  return news;
}

}  // namespace microflow
