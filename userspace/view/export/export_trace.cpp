// A timeline in the Trace Event format, which Perfetto and chrome://tracing open.
#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "base/units.h"
#include "recording/run_details.h"
#include "view/arguments.h"
#include "view/export/export.h"
#include "view/json_document.h"
#include "view/query/query_views.h"
#include "view/text/path_text.h"

namespace microflow {
namespace {

// A range of time, in nanoseconds since the earliest run began. A double represents these exactly
// for about a hundred days.
struct TraceExtent {
  double start = 0;
  double end = 0;

  TraceExtent part(int64_t from, int64_t to) const {
    return {start + static_cast<double>(from), start + static_cast<double>(to)};
  }
  TraceExtent within(TraceExtent outer) const {
    const double from = std::clamp(start, outer.start, outer.end);
    return {from, std::clamp(end, from, outer.end)};
  }
};

struct TraceTrack {
  int64_t pid = 0;
  int64_t tid = 0;
};

// Writes trace events. Viewers drop slices that overlap on one track, and merge tracks whose IDs
// are equal. So this class adds tracks where slices would overlap, and invents IDs where the real
// ones are already taken.
class TraceWriter {
 public:
  // Returns the ID under which the process appears. If `pid` is 0, an ID is invented.
  int64_t add_process(int pid, const std::string& name);
  // Returns a track for this thread and name that is free during `extent`, adding one if necessary.
  TraceTrack track_for(int64_t pid, int tid, const std::string& name, TraceExtent extent);
  void add_slice(TraceTrack track, TraceExtent extent, const std::string& name,
                 const char* category, Json details = Json::object());
  void add_instant(TraceTrack track, double at, const std::string& name, const char* category,
                   Json details);
  std::string finish() const;

 private:
  struct Lane {
    int64_t tid = 0;
    double busy_until = 0;
  };

  int64_t claim(std::set<int64_t>& taken, int wanted);
  void add_event(const Json& event) {
    events_.push_back(event.dump(-1, ' ', true, Json::error_handler_t::replace));
  }

  std::vector<std::string> events_;
  std::set<int64_t> pids_;
  std::set<int64_t> tids_;
  int64_t next_made_up_ = 10'000'000;  // above any PID that Linux assigns
  std::map<std::tuple<int64_t, int, std::string>, std::vector<Lane>> lanes_;
};

int64_t TraceWriter::claim(std::set<int64_t>& taken, int wanted) {
  int64_t id = wanted;
  while (id <= 0 || !taken.insert(id).second) id = next_made_up_++;
  return id;
}

int64_t TraceWriter::add_process(int pid, const std::string& name) {
  const int64_t id = claim(pids_, pid);
  add_event({{"ph", "M"}, {"name", "process_name"}, {"pid", id}, {"args", {{"name", name}}}});
  return id;
}

TraceTrack TraceWriter::track_for(int64_t pid, int tid, const std::string& name,
                                  TraceExtent extent) {
  std::vector<Lane>& lanes = lanes_[{pid, tid, name}];
  auto lane = std::ranges::find_if(
      lanes, [&](const Lane& each) { return each.busy_until <= extent.start; });
  if (lane == lanes.end()) {
    lane = lanes.insert(lane, {claim(tids_, tid)});
    const std::string title =
        tid == 0 || tid == lane->tid ? name : fmt::format("{} (thread {})", name, tid);
    add_event({{"ph", "M"},
               {"name", "thread_name"},
               {"pid", pid},
               {"tid", lane->tid},
               {"args", {{"name", title}}}});
  }
  lane->busy_until = extent.end;
  return {pid, lane->tid};
}

void TraceWriter::add_slice(TraceTrack track, TraceExtent extent, const std::string& name,
                            const char* category, Json details) {
  add_event({{"ph", "X"},
             {"name", name},
             {"cat", category},
             {"pid", track.pid},
             {"tid", track.tid},
             {"ts", extent.start / 1000},
             {"dur", (extent.end - extent.start) / 1000},
             {"args", std::move(details)}});
}

void TraceWriter::add_instant(TraceTrack track, double at, const std::string& name,
                              const char* category, Json details) {
  add_event({{"ph", "i"},
             {"s", "t"},
             {"name", name},
             {"cat", category},
             {"pid", track.pid},
             {"tid", track.tid},
             {"ts", at / 1000},
             {"args", std::move(details)}});
}

std::string TraceWriter::finish() const {
  return "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n" + join(events_, ",\n") + "\n]}\n";
}

struct TimelineCall {
  TraceExtent extent;
  const FunctionSummary* summary;
  const Call* call;
  const Tail* tail;
};

Json timeline_details(const TimelineCall& each) {
  Json details = {{"call_id", each.call->id},
                  {"latency_ns", or_null(each.call->latency_ns)},
                  {"cpu", each.call->cpu},
                  {"status", name_of(each.call->verdict.status)}};
  details.update(captured_values_json(*each.summary, *each.call));
  if (each.tail == nullptr) return details;
  details["cause"] = name_of(each.tail->causes.front().cause);
  details["detail"] = each.tail->causes.front().detail;
  for (const CauseShare& share : each.tail->causes)
    details["breakdown_ns"][name_of(share.cause)] = share.duration_ns;
  for (const Caller& caller : each.tail->callers) details["callers"].push_back(caller.name);
  if (each.tail->path) details["parting"] = each.tail->path->divergence;
  return details;
}

void trace_spans(TraceWriter& trace, TraceTrack track, const TimelineCall& each) {
  TraceExtent rest = each.extent;
  // If spans were dropped, mark the time between the others as unknown. Unmarked time would look
  // like time on the CPU.
  const auto mark_unknown_until = [&](double end) {
    if (each.tail->spans_cut && end > rest.start)
      trace.add_slice(track, {rest.start, end}, "[on-cpu, or events not kept]", "gap");
  };
  for (const TailSpan& span : each.tail->spans) {
    const TraceExtent extent =
        each.extent.part(span.start_ns, span.start_ns + span.duration_ns).within(rest);
    mark_unknown_until(extent.start);
    trace.add_slice(track, extent,
                    name_of(span.cause) + (span.detail.empty() ? "" : ": " + span.detail), "cause",
                    {{"cpu", span.cpu}});
    rest.start = extent.end;
  }
  mark_unknown_until(rest.end);
}

void trace_frames(TraceWriter& trace, int64_t pid, const TimelineCall& each) {
  const std::vector<PathFrame>& frames = each.tail->path->frames;
  if (frames.empty()) return;
  const PathFrame& own = frames[call_frame_of(*each.tail->path)];
  const int64_t first = frames.front().start;
  // The unused remainder of each open frame. The first entry covers the whole path.
  std::vector<TraceExtent> open = {each.extent.part(first, std::max(first, own.end))};
  const TraceTrack track = trace.track_for(pid, each.call->thread.id, "Intel PT", open.front());
  for (const PathFrame& frame : frames) {
    open.resize(std::min<size_t>(open.size(), frame.depth + 1));
    const TraceExtent extent = each.extent.part(frame.start, frame.end).within(open.back());
    trace.add_slice(track, extent, frame.is_gap ? "[" + frame.name + "]" : frame.name,
                    frame.is_gap ? "gap" : "pt");
    open.back().start = extent.end;
    open.push_back(extent);
  }
}

void trace_call(TraceWriter& trace, int64_t pid, const TimelineCall& each) {
  const Call& call = *each.call;
  const std::string& name = each.summary->function.name;
  const TraceTrack track = trace.track_for(pid, call.thread.id, call.thread.name, each.extent);
  if (each.tail == nullptr && !call.latency_ns) {
    return trace.add_instant(track, each.extent.start, name, call.shown_origin(),
                             timeline_details(each));
  }
  trace.add_slice(track, each.extent, name, call.shown_origin(), timeline_details(each));
  if (each.tail == nullptr) return;
  trace_spans(trace, track, each);
  // A replayed path counts instructions and has no times, so only an Intel PT path is drawn.
  if (each.tail->path && each.tail->path->source == PathSource::kPt) trace_frames(trace, pid, each);
}

// Intervals are drawn as slices. A counter track would extend each value through the periods in
// which nothing was measured.
void trace_intervals(TraceWriter& trace, int64_t pid, Recording& recording,
                     const FunctionSummary& summary, TraceExtent run) {
  for_each_interval(recording, summary, [&](const IntervalLatency& interval) {
    const Distribution& latency = interval.latency;
    Json details = {{"completed", latency.count()}, {"max_ns", or_null(latency.max())}};
    std::vector<std::string> words;
    for (const auto& [name, fraction] : default_quantiles()) {
      const auto ns = latency.quantile(fraction);
      details[name + "_ns"] = or_null(ns);
      if (ns) words.push_back(name + " " + format_duration(*ns));
    }
    words.push_back(count_of(latency.count(), "call") + " timed");
    const TraceExtent extent = run.part(interval.start_ns, 0).part(0, interval.duration_ns);
    trace.add_slice(trace.track_for(pid, 0, summary.function.name, extent), extent,
                    join(words, ", "), "interval", details);
  });
}

// Returns the call's wall-clock time, which exceeds its latency if probes fired inside it.
int64_t elapsed_ns(const Tail& tail) {
  if (tail.spans.empty()) return tail.latency_ns();
  return std::max(tail.latency_ns(), tail.spans.back().start_ns + tail.spans.back().duration_ns);
}

void add_timeline_calls(const FunctionSummary& summary, TraceExtent run,
                        std::vector<TimelineCall>& calls) {
  std::map<RowId, const Tail*> tails;
  for (const Tail& tail : summary.tails) tails[tail.call] = &tail;
  for (const Call& call : summary.calls) {
    const Tail* tail = tails[call.id];
    const double start = run.start + static_cast<double>(call.start_ns);
    const double ns = tail != nullptr ? static_cast<double>(elapsed_ns(*tail))
                                      : std::round(std::max(0.0, call.latency_ns.value_or(0)));
    calls.push_back({{start, start + ns}, &summary, &call, tail});
  }
}

}  // namespace

std::string export_trace(const ExportSource& source) {
  int64_t origin_ns = INT64_MAX;
  for (const FunctionSummary& summary : source.functions)
    origin_ns = std::min(origin_ns, summary.run.started_unix_ns);
  TraceWriter trace;
  std::map<RowId, int64_t> run_pids;
  std::vector<TimelineCall> calls;
  for (const FunctionSummary& summary : source.functions) {
    const Run& run = summary.run;
    const TraceExtent extent{static_cast<double>(static_cast<uint64_t>(run.started_unix_ns) -
                                                 static_cast<uint64_t>(origin_ns))};
    int64_t& pid = run_pids[run.id];
    if (pid == 0) pid = trace.add_process(0, "Latency of " + run.command + " on " + run.host.name);
    trace_intervals(trace, pid, source.recording, summary, extent);
    add_timeline_calls(summary, extent, calls);
  }
  std::ranges::stable_sort(calls, {}, [](const TimelineCall& each) { return each.extent.start; });
  auto processes = recorded_processes(source.recording);
  std::map<std::pair<RowId, int>, int64_t> pids;  // by run and real PID
  for (const TimelineCall& each : calls) {
    const RecordedProcess& process = processes[each.call->space];
    int64_t& pid = pids[{each.summary->run.id, process.pid}];
    if (pid == 0) {
      pid = trace.add_process(process.pid, fmt::format("{} on {}", base_name(process.executable),
                                                       each.summary->run.host.name));
    }
    trace_call(trace, pid, each);
  }
  return trace.finish();
}

}  // namespace microflow
