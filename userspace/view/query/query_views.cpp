#include "view/query/query_views.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/wall_time.h"
#include "paths/findings/slow_events.h"
#include "recording/explain_store.h"
#include "recording/run_details.h"
#include "recording/summary.h"
#include "view/arguments.h"
#include "view/json_document.h"
#include "view/query/query_output.h"
#include "view/table.h"

namespace microflow {
namespace {

constexpr int64_t kIdsInAFile = 1'000'000'000;

struct ViewSource {
  Recording& recording;
  const std::vector<FunctionSummary>& functions;
  const SqlRowSink& add;
};

template <std::integral Number>
SqlValue whole(Number number) {
  return static_cast<int64_t>(number);
}

template <typename T>
SqlValue nullable(const std::optional<T>& value) {
  return value ? SqlValue(*value) : SqlValue();
}

SqlRow with_quantiles(SqlRow row, const Distribution& latency) {
  row.push_back(latency_value(latency.min()));
  for (const double fraction : {0.5, 0.9, 0.99, 0.999})
    row.push_back(latency_value(latency.quantile(fraction)));
  row.push_back(latency_value(latency.max()));
  return row;
}

void fill_runs(const ViewSource& source) {
  for (const Run& run : all_runs(source.recording)) {
    const bool is_record = run.kind == "record";
    source.add({run.id, run.kind, format_utc(run.started_unix_ns, "%F %T"),
                is_record ? source.recording.times(run.id).duration_ns : SqlValue(),
                whole(run.finished), run.host.name, run.host.kernel, run.host.cpu_model,
                is_record ? run.command : SqlValue(), is_record ? name_of(run.capture) : SqlValue(),
                nullable(run.budget), sql_value(run.shown_labels()), source.recording.path(),
                run.started_unix_ns, label_value(source.recording, run, "build_id"),
                whole(run.is_thinned)});
  }
}

void fill_functions(const ViewSource& source) {
  for (const FunctionSummary& each : source.functions) {
    const CallCounts& counts = each.counts;
    source.add(
        with_quantiles({each.function.id, each.run.id, each.function.name, each.function.symbol,
                        each.object_path, each.run.host.name, whole(counts.completed),
                        whole(counts.abandoned), whole(counts.unpaired), whole(counts.lost),
                        whole(each.captured.total()), whole(each.captured.count(Status::kVerified)),
                        each.probed_fraction(), latency_value(each.floor_ns),
                        each.floor_ns ? latency_value(each.latency.resolution()) : SqlValue(),
                        std::round(each.latency.total_weight())},
                       each.latency));
  }
}

void fill_intervals(const ViewSource& source) {
  for (const FunctionSummary& each : source.functions) {
    for_each_interval(source.recording, each, [&](const IntervalLatency& interval) {
      const Distribution& latency = interval.latency;
      source.add(with_quantiles(
          {each.function.id, each.function.name, interval.start_ns, interval.duration_ns,
           whole(latency.count()), std::round(latency.total_weight())},
          latency));
    });
  }
}

void fill_histogram(const ViewSource& source) {
  for (const FunctionSummary& each : source.functions) {
    const Distribution& latency = each.latency;
    double unresolved = 0;
    for (const auto& [ns, weight] : latency.weights())
      unresolved += ns < latency.resolution() ? weight : 0;
    if (unresolved > 0) source.add({each.function.id, each.function.name, {}, unresolved});
    for (const auto& [ns, weight] : latency.weights()) {
      if (ns >= latency.resolution())
        source.add({each.function.id, each.function.name, ns, weight});
    }
  }
}

void fill_calls(const ViewSource& source) {
  auto processes = recorded_processes(source.recording);
  for (const FunctionSummary& each : source.functions) {
    for (const Call& call : each.calls) {
      const Json values = captured_values_json(each, call);
      source.add({call.id, each.function.id, each.run.id, each.function.name, call.shown_origin(),
                  call.start_ns, whole(processes[call.space].pid), whole(call.thread.id),
                  call.thread.name, whole(call.cpu), latency_value(call.latency_ns),
                  nullable(call.raw_latency_ns), weight_value(call), name_of(call.verdict.status),
                  call.verdict.detail, sql_value(values["args"]), sql_value(values["return"]),
                  sql_value(values["incomplete"])});
    }
  }
}

void fill_counters(const ViewSource& source) {
  for (const FunctionSummary& each : source.functions) {
    for (const Call& call : each.calls) {
      for (const auto& [event, count] : call.counters) source.add({call.id, event, whole(count)});
    }
  }
}

void fill_replays(const ViewSource& source) {
  for (const FunctionSummary& each : source.functions) {
    for_each_execution(source.recording, each.function.id, [&](RowId run, const Execution& timing) {
      source.add({run, timing.call, each.function.id, each.function.name, timing.scenario,
                  whole(timing.repetition), name_of(timing.status),
                  timing.is_disturbed ? "disturbed" : timing.detail, whole(timing.is_disturbed),
                  latency_value(timing.latency_ns)});
    });
  }
}

void fill_tails(const ViewSource& source) {
  for (const FunctionSummary& each : source.functions) {
    for (const Tail& tail : each.tails) {
      const CauseShare& largest = tail.causes.front();
      SqlRow row = {tail.call,         each.function.id,     each.function.name,
                    tail.latency_ns(), tail.threshold_ns,    name_of(largest.cause),
                    largest.detail,    whole(tail.spans_cut)};
      if (const auto& path = tail.path) {
        row.insert(row.end(), {name_of(path->source), path->coverage, path->divergence});
      } else {
        row.resize(row.size() + 3);
      }
      source.add(row);
    }
  }
}

void fill_stalls(const ViewSource& source) {
  for (const FunctionSummary& each : source.functions) {
    for (const SlowEvent& event : slow_events(each)) {
      if (event.call) continue;
      source.add({each.function.id, each.function.name, event.start_ns, event.latency_ns,
                  whole(event.thread), name_of(event.cause), event.detail, sql_value(event.stack)});
    }
  }
}

template <void (*fill)(const Tail&, const SqlRowSink&)>
void fill_from_tails(const ViewSource& source) {
  for (const FunctionSummary& each : source.functions) {
    for (const Tail& tail : each.tails) fill(tail, source.add);
  }
}

void fill_causes(const Tail& tail, const SqlRowSink& add) {
  for (const CauseShare& share : tail.causes)
    add({tail.call, name_of(share.cause), share.detail, share.duration_ns, whole(share.count)});
}

void fill_spans(const Tail& tail, const SqlRowSink& add) {
  for (const TailSpan& span : tail.spans) {
    add({tail.call, span.start_ns, span.duration_ns, name_of(span.cause), span.detail,
         whole(span.cpu)});
  }
}

void fill_callers(const Tail& tail, const SqlRowSink& add) {
  for (int64_t depth = 0; const Caller& caller : tail.callers)
    add({tail.call, depth++, caller.name, caller.return_address.hex()});
}

void fill_frames(const Tail& tail, const SqlRowSink& add) {
  if (!tail.path) return;
  const char* unit = tail.path->source == PathSource::kPt ? "ns" : "instructions";
  for (int64_t position = 0; const PathFrame& frame : tail.path->frames) {
    add({tail.call, position++, whole(frame.depth), frame.name, frame.start,
         frame.end - frame.start, unit, whole(frame.is_gap)});
  }
}

struct ViewDefinition {
  const char* name;
  const char* columns;
  void (*fill)(const ViewSource&);
};

constexpr std::array kViewDefinitions = {
    ViewDefinition{"runs",
                   "run_id INTEGER PRIMARY KEY, kind TEXT, started TEXT, duration_ns INT, "
                   "finished INT, host TEXT, kernel TEXT, cpu_model TEXT, command TEXT, "
                   "capture TEXT, budget REAL, labels TEXT, file TEXT, started_unix_ns INT, "
                   "build_id TEXT, thinned INT",
                   fill_runs},
    ViewDefinition{"functions",
                   "function_id INTEGER PRIMARY KEY, run_id INT, name TEXT, symbol TEXT, "
                   "object TEXT, host TEXT, completed INT, abandoned INT, unpaired INT, lost INT, "
                   "captured INT, verified INT, probed_time_fraction REAL, probe_floor_ns REAL, "
                   "uncertainty_ns REAL, estimated_calls INT, min_ns REAL, p50_ns REAL, "
                   "p90_ns REAL, p99_ns REAL, p999_ns REAL, max_ns REAL",
                   fill_functions},
    ViewDefinition{"intervals",
                   "function_id INT, function TEXT, start_ns INT, duration_ns INT, completed INT, "
                   "estimated_calls INT, min_ns REAL, p50_ns REAL, p90_ns REAL, p99_ns REAL, "
                   "p999_ns REAL, max_ns REAL",
                   fill_intervals},
    ViewDefinition{"histogram",
                   "function_id INT, function TEXT, latency_ns REAL, estimated_calls REAL",
                   fill_histogram},
    ViewDefinition{"calls",
                   "call_id INTEGER PRIMARY KEY, function_id INT, run_id INT, function TEXT, "
                   "origin TEXT, start_ns INT, pid INT, thread INT, thread_name TEXT, cpu INT, "
                   "latency_ns REAL, raw_latency_ns INT, weight REAL, status TEXT, detail TEXT, "
                   "args TEXT, return, incomplete TEXT",
                   fill_calls},
    ViewDefinition{"counters", "call_id INT, event TEXT, count INT", fill_counters},
    ViewDefinition{"replays",
                   "run_id INT, call_id INT, function_id INT, function TEXT, scenario TEXT, "
                   "repetition INT, status TEXT, detail TEXT, disturbed INT, latency_ns REAL",
                   fill_replays},
    ViewDefinition{"tails",
                   "call_id INT, function_id INT, function TEXT, latency_ns INT, threshold_ns INT, "
                   "cause TEXT, detail TEXT, spans_cut INT, path_source TEXT, path_coverage REAL, "
                   "parting TEXT",
                   fill_tails},
    ViewDefinition{"stalls",
                   "function_id INT, function TEXT, start_ns INT, duration_ns INT, thread INT, "
                   "cause TEXT, detail TEXT, stack TEXT",
                   fill_stalls},
    ViewDefinition{"tail_causes",
                   "call_id INT, cause TEXT, detail TEXT, duration_ns INT, stretches INT",
                   fill_from_tails<fill_causes>},
    ViewDefinition{"tail_spans",
                   "call_id INT, start_ns INT, duration_ns INT, cause TEXT, detail TEXT, cpu INT",
                   fill_from_tails<fill_spans>},
    ViewDefinition{"tail_callers", "call_id INT, depth INT, name TEXT, address TEXT",
                   fill_from_tails<fill_callers>},
    ViewDefinition{"path_frames",
                   "call_id INT, position INT, depth INT, name TEXT, start INT, length INT, "
                   "unit TEXT, gap INT",
                   fill_from_tails<fill_frames>},
};

std::vector<SqlView> all_views() {
  std::vector<SqlView> views;
  const auto add = [&](const auto& view) { views.push_back({view.name, view.columns}); };
  std::ranges::for_each(kViewDefinitions, add);
  std::ranges::for_each(explanation_views(), add);
  return views;
}

// Each file numbers its rows from 1, so this adds `base` to the columns that hold IDs.
SqlRowSink with_ids_from(int64_t base, const SqlView& view, SqlRowSink add) {
  if (!add || base == 0) return add;
  return [base, names = column_names(view), add = std::move(add)](SqlRow row) {
    for (size_t column = 0; column < std::min(row.size(), names.size()); ++column) {
      auto* id = std::get_if<int64_t>(&row[column]);
      if (id != nullptr && names[column].ends_with("_id") && names[column] != "build_id")
        *id = base + *id % kIdsInAFile;
    }
    add(row);
  };
}

void fill_views(Recording& recording, int64_t id_base, const SqlSinks& sinks) {
  const auto sink_of = [&](const auto& view) {
    return with_ids_from(id_base, {view.name, view.columns}, sinks(view.name));
  };
  for (const StoredView& view : explanation_views()) {
    if (const SqlRowSink add = sink_of(view)) read_view(recording.database(), view, add);
  }
  std::vector<std::pair<const ViewDefinition*, SqlRowSink>> of_functions;
  for (const ViewDefinition& view : kViewDefinitions) {
    const SqlRowSink add = sink_of(view);
    if (add && view.fill == fill_runs) view.fill({recording, {}, add});
    if (add && view.fill != fill_runs) of_functions.emplace_back(&view, add);
  }
  // A single file is read in any case, so that damage to it is always an error.
  if (of_functions.empty() && id_base != 0) return;
  summarize_each_run(recording, "", [&](const std::vector<FunctionSummary>& functions) {
    for (const auto& [view, add] : of_functions) view->fill({recording, functions, add});
  });
}

SqlResult query_together(Collection& collection, const std::string& sql) {
  return run_query(sql, all_views(), !collection.is_one_file(), [&](const SqlSinks& sinks) {
    int64_t id_base = 0;
    collection.for_each([&](Recording& recording) {
      if (!collection.is_one_file()) id_base += kIdsInAFile;
      fill_views(recording, id_base, sinks);
    });
  });
}

}  // namespace

SqlValue weight_value(const Call& call) {
  return stands_for_production(call.origin) ? SqlValue(call.weight) : SqlValue();
}

SqlValue latency_value(std::optional<double> ns) {
  return ns ? SqlValue(std::round(*ns * 10) / 10) : SqlValue();
}

SqlResult query_recordings(Collection& collection, const std::string& sql, const std::string& by) {
  if (by.empty()) return query_together(collection, sql);
  SqlResult all;
  for (auto& [value, part] : collection.split_by(by)) {
    SqlResult result = query_together(part, sql);
    all.columns = std::move(result.columns);
    for (SqlRow& row : result.rows) {
      row.insert(row.begin(), value.empty() ? SqlValue() : value);
      all.rows.push_back(std::move(row));
    }
    check_result_size(all.rows.size() * (all.columns.size() + 1), 0);
  }
  all.columns.insert(all.columns.begin(),
                     std::ranges::count(all.columns, by) > 0 ? "by:" + by : by);
  return all;
}

std::string query_views_text() {
  std::string text;
  for (const SqlView& view : all_views())
    text += paragraph(fmt::format("{}: {}", view.name, join(column_names(view), ", ")));
  return text;
}

}  // namespace microflow
