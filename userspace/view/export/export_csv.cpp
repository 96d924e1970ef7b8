#include <algorithm>
#include <map>

#include "base/units.h"
#include "view/arguments.h"
#include "view/export/export.h"
#include "view/json_document.h"
#include "view/query/query_output.h"
#include "view/query/query_views.h"

namespace microflow {
namespace {

// The most columns that a spreadsheet can open.
constexpr size_t kMostCsvColumns = 16384;

// A table that gains a column for each new name.
class CallSheet {
 public:
  void add_row() { result_.rows.emplace_back(); }
  void set(const std::string& name, SqlValue value);
  // Sets one column for each member of a struct, or a single column for any other value.
  void set_members(const std::string& name, const Json& value);
  SqlResult finish() &&;

 private:
  SqlResult result_;
  std::map<std::string, size_t> positions_;
};

void CallSheet::set(const std::string& name, SqlValue value) {
  const auto [position, is_new] = positions_.try_emplace(name, result_.columns.size());
  if (is_new) result_.columns.push_back(name);
  if (result_.columns.size() > kMostCsvColumns) {
    fail("the arguments take over {} columns; choose a function with -e, or add --strip args",
         format_count(kMostCsvColumns));
  }
  SqlRow& row = result_.rows.back();
  row.resize(result_.columns.size());
  row[position->second] = std::move(value);
}

void CallSheet::set_members(const std::string& name, const Json& value) {
  if (!value.is_object()) return set(name, sql_value(value));
  for (const auto& member : value.items()) set_members(name + '.' + member.key(), member.value());
}

SqlResult CallSheet::finish() && {
  for (SqlRow& row : result_.rows) row.resize(result_.columns.size());
  return std::move(result_);
}

void add_csv_call(CallSheet& sheet, const FunctionSummary& summary, const Call& call) {
  const Json values = captured_values_json(summary, call);
  const Json& incomplete = values["incomplete"];
  sheet.add_row();
  sheet.set("call_id", call.id);
  sheet.set("run_id", summary.run.id);
  sheet.set("host", summary.run.host.name);
  sheet.set("function", summary.function.name);
  sheet.set("origin", call.shown_origin());
  sheet.set("start_ns", call.start_ns);
  sheet.set("thread", int64_t{call.thread.id});
  sheet.set("cpu", int64_t{call.cpu});
  sheet.set("latency_ns", latency_value(call.latency_ns));
  sheet.set("raw_latency_ns", call.raw_latency_ns ? SqlValue(*call.raw_latency_ns) : SqlValue());
  sheet.set("weight", weight_value(call));
  sheet.set("status", name_of(call.verdict.status));
  sheet.set("incomplete", incomplete.empty() ? SqlValue() : sql_value(incomplete));
  sheet.set("return", sql_value(values["return"]));
  if (values["args"].is_object()) sheet.set_members("args", values["args"]);
}

}  // namespace

std::string export_csv(const ExportSource& source) {
  CallSheet sheet;
  uint64_t calls = 0;
  uint64_t unsampled = 0;
  uint64_t unresolved = 0;
  for (const FunctionSummary& summary : source.functions) {
    for (const Call& call : summary.calls) {
      add_csv_call(sheet, summary, call);
      ++calls;
      unsampled += stands_for_production(call.origin) ? 0 : 1;
      unresolved += call.raw_latency_ns && !call.latency_ns ? 1 : 0;
    }
  }
  if (calls == 0) {
    fail(
        "{} holds no captured calls; for its latencies, use `query --csv 'SELECT * FROM "
        "histogram'`",
        source.recording.path());
  }
  if (unsampled > 0) {
    source.progress.note(
        fmt::format("For percentiles, leave out the {} without a weight: they were not sampled.",
                    count_of(unsampled, "row")));
  }
  if (unresolved > 0) {
    source.progress.note(
        fmt::format("latency_ns is empty in {}: those calls are too short for probes to time.",
                    count_of(unresolved, "row")));
  }
  return query_csv(std::move(sheet).finish());
}

}  // namespace microflow
