#include "recording/run_details.h"

#include <algorithm>

namespace microflow {
namespace {

// Adds the histogram in the row's next five columns, if there is one. Returns the sum of its calls'
// uncertainties.
double add_interval_histogram(Database& database, Rows& row, double weight, Distribution& latency) {
  if (row.skip_null()) return 0;
  const uint64_t min = row.count();
  const uint64_t max = row.count();
  const Histogram raw = parse_in(database, [&] { return Histogram::decode(row.blob(), min, max); });
  latency.add(raw, row.real(), weight);
  return row.real() * static_cast<double>(raw.count());
}

}  // namespace

void for_each_interval(Recording& recording, const FunctionSummary& summary,
                       const std::function<void(const IntervalLatency&)>& visit) {
  Database& database = recording.database();
  std::optional<RowId> current;
  IntervalLatency interval;
  double uncertainties = 0;
  const auto finish = [&] {
    if (!current) return;
    const auto count = static_cast<double>(std::max<uint64_t>(interval.latency.count(), 1));
    interval.latency.set_resolution(std::max(summary.latency.resolution(), uncertainties / count));
    visit(interval);
  };
  for (Rows row = database.query(
           "SELECT id, start_ns, duration_ns, admitted_ns, min_ns, max_ns, buckets, floor_ns, "
           "floor_uncertainty_ns FROM intervals LEFT JOIN histograms ON interval = id AND "
           "function = ? WHERE run = ? AND (admitted_ns > 0 OR buckets NOT NULL) "
           "ORDER BY start_ns, id",
           summary.function.id, summary.run.id);
       row.next();) {
    const RowId id = row.integer();
    const auto start_ns = static_cast<int64_t>(row.count());
    const auto duration_ns = static_cast<int64_t>(row.count());
    const auto admitted_ns = static_cast<double>(row.count());
    if (id != current) {
      finish();
      current = id;
      interval = {start_ns, duration_ns};
      uncertainties = 0;
    }
    const double weight =
        admitted_ns > 0 ? std::max(1.0, static_cast<double>(duration_ns) / admitted_ns) : 1;
    uncertainties += add_interval_histogram(database, row, weight, interval.latency);
  }
  finish();
}

std::vector<Run> all_runs(Recording& recording) {
  std::vector<Run> runs;
  for (Rows row = recording.database().query("SELECT id FROM runs ORDER BY id"); row.next();)
    runs.push_back(recording.run(row.integer()));
  return runs;
}

std::vector<Run> runs_with_functions(Recording& recording) {
  std::vector<Run> runs;
  for (Rows row = recording.database().query("SELECT DISTINCT run FROM functions ORDER BY run");
       row.next();)
    runs.push_back(recording.run(row.integer()));
  return runs;
}

std::map<RowId, RecordedProcess> recorded_processes(Recording& recording) {
  std::map<RowId, RecordedProcess> processes;
  for (Rows row = recording.database().query("SELECT id, pid, executable FROM address_spaces");
       row.next();) {
    RecordedProcess& process = processes[row.integer()];
    process = {static_cast<int>(row.integer()), row.text()};
  }
  return processes;
}

void for_each_execution(Recording& recording, RowId function,
                        const std::function<void(RowId, const Execution&)>& visit) {
  Database& database = recording.database();
  for (Rows row = database.query(
           "SELECT run, call, scenario, repetition, e.status, e.detail, e.latency_ns, is_disturbed "
           "FROM executions AS e JOIN calls ON calls.id = call WHERE function = ? ORDER BY e.rowid",
           function);
       row.next();) {
    const RowId run = row.integer();
    visit(run, {row.integer(), row.text(), static_cast<int>(row.integer()),
                parse_in(database, [&] { return parse_status(row.text()); }), row.text(),
                row.optional(&Rows::real), row.integer() != 0});
  }
}

}  // namespace microflow
