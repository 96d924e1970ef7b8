#include "record/capture/call_store.h"

#include <numeric>

#include "base/error.h"
#include "base/units.h"
#include "recording/format.h"
#include "stats/distribution.h"

namespace microflow {
namespace {

// The share of the time that shadow runs may take. Any more, and samples would wait for them.
constexpr double kShadowDuty = 0.85;
// A call's CPU time, until it has been measured.
constexpr double kFirstGuessNs = 500'000;

bool has_extra_pages(const Call& call) { return std::ranges::any_of(call.pages, &Page::is_extra); }

}  // namespace

CallStore::CallStore(Sink& sink, RowId run, std::vector<FunctionPlan>& plans,
                     const Sampler& sampler)
    : sink_(sink),
      run_(run),
      plans_(plans),
      fresh_sampler_(sampler),
      samplers_(plans.size(), sampler),
      has_held_calls_(plans.size()),
      shadow_ns_(plans.size()),
      cpu_ns_(plans.size(), kFirstGuessNs) {
  RecordingWriter& writer = sink.writer();
  for (FunctionPlan& plan : plans) {
    const Object& object = *plan.found.object;
    plan.function.run = run;
    // The object is stored now, before any sample could be kept waiting by it.
    plan.function.object = object_id(writer, object.file(), plan.is_replayed());
    if (plan.is_replayed()) writer.add_debug_files(plan.function.object, object.debug_files());
    plan.function.id = writer.add_function(plan.function, plan.sites());
  }
}

RowId CallStore::object_id(RecordingWriter& writer, const ElfFile& file, bool with_contents) {
  const bool is_file = file.fd() >= 0;  // the vDSO is not a file
  StoredObject& object = objects_[is_file ? file_version(file.fd()) : FileVersion()];
  if (object.id == 0) object.id = writer.add_object(file);
  if (with_contents && !std::exchange(object.has_contents, true))
    writer.store_contents(object.id, file);
  return object.id;
}

RowId CallStore::space_id(RecordingWriter& writer, const SpaceIdentity& space) {
  RowId& id = spaces_[space.number];
  if (id == 0) id = writer.add_space(run_, space.pid, space.executable);
  return id;
}

// The mappings are stored even if this call is not kept, because later calls rely on them.
void CallStore::add_mappings(CapturedCall& captured) {
  if (captured.new_mappings.empty()) return;
  sink_.post([this, space = captured.space,
              mappings = std::move(captured.new_mappings)](RecordingWriter& writer) mutable {
    for (UsedMapping& used : mappings) {
      if (used.code) used.mapping.object = object_id(writer, *used.code, true);
      writer.add_mapping(space_id(writer, space), used.mapping);
    }
  });
}

RowId CallStore::write(CapturedCall captured, int64_t run_began_ns) {
  Call& call = captured.sample.call;
  call.id = ++last_call_;
  call.function = plans_[captured.sample.function].function.id;
  call.start_ns -= run_began_ns;
  const size_t pages = call.pages.size();
  sink_.post([this, captured = std::move(captured)](
                 RecordingWriter& writer) mutable { write_now(writer, captured); },
             pages);
  return last_call_;
}

void CallStore::remove(RowId call) {
  sink_.post([call](RecordingWriter& writer) { writer.remove_call(call); });
}

void CallStore::write_now(RecordingWriter& writer, CapturedCall& captured) {
  const int64_t began_ns = monotonic_ns();
  Call& call = captured.sample.call;
  call.space = space_id(writer, captured.space);
  widening_cuts_.merge(captured.sample.widening_cuts);
  // Half of the room is kept for the pages that later calls touch.
  if (!writer.has_room_for(call.pages.size() + kMaxCapturedBytes / kPageSize / 2) &&
      std::erase_if(call.pages, std::mem_fn(&Page::is_extra)) > 0) {
    widening_cuts_.insert(WideningCut::kRecordingLimit);
  }
  if (!writer.has_room_for(call.pages.size())) {
    call.pages.clear();
    call.verdict = {Status::kNotCaptured,
                    fmt::format("the recording is at its limit of {} of pages",
                                format_bytes(kMaxCapturedBytes))};
  }
  writer.add_call(call);
  if (has_extra_pages(call)) write_ns_ = monotonic_ns() - began_ns;
}

// With `--capture auto`, the calls from before the first hold would make the sample uneven.
void CallStore::forget_live_calls(size_t function) {
  has_held_calls_[function] = true;
  samplers_[function] = fresh_sampler_;
  std::erase_if(kept_, [&](const auto& each) {
    if (each.second.function != function) return false;
    remove(each.first);
    verified_ -= each.second.status == Status::kVerified ? 1 : 0;
    return true;
  });
}

void CallStore::add(CapturedCall captured, int64_t run_began_ns) {
  const size_t function = captured.sample.function;
  double& average_ns = shadow_ns_[function];
  average_ns += (static_cast<double>(captured.shadow_ns) - average_ns) / 16;
  cpu_ns_[function] += (static_cast<double>(captured.cpu_ns) - cpu_ns_[function]) / 16;
  backlog_ns_ = static_cast<double>(captured.backlog) * average_ns;
  add_mappings(captured);
  if (captured.is_discarded) return;
  if (captured.sample.held && !has_held_calls_[function]) forget_live_calls(function);
  if (!samplers_[function].admit(captured.sample.key)) return;

  const Call& call = captured.sample.call;
  // Extra pages take longer to store than to read, and shadow runs wait for that too.
  if (has_extra_pages(call)) average_ns += static_cast<double>(write_ns_) / 16;
  KeptCall kept{function, call.verdict.status, call.start_ns};
  if (captured.sample.work && can_be_timed(kept.status))
    kept.evidence = {*captured.sample.work, 0, captured.sample.nested_ns};
  verified_ += kept.status == Status::kVerified ? 1 : 0;
  const uint32_t key = captured.sample.key;
  const int cpu = call.cpu;
  const std::optional<int64_t> raw_latency_ns = call.raw_latency_ns;

  const RowId id = write(std::move(captured), run_began_ns);
  kept_[id] = kept;
  if (raw_latency_ns)
    unsettled_.push_back({id, plans_[function].floor_kind(), cpu, *raw_latency_ns});
  if (const auto evicted = samplers_[function].keep(key, id)) {
    remove(*evicted);
    verified_ -= kept_.extract(*evicted).mapped().status == Status::kVerified ? 1 : 0;
  }
}

void CallStore::steer(SampleSource& samples, double cpu_share) {
  const int64_t now_ns = monotonic_ns();
  const double active = std::max<double>(
      1, static_cast<double>(std::ranges::count_if(shadow_ns_, [](double ns) { return ns > 0; })));
  // A backlog lowers the time allowed for shadow runs, and so the sampling rate. The longer samples
  // wait, the more their memory has changed.
  const double shadow_ns_per_second =
      std::max(0.1 * kSecond, kShadowDuty * kSecond - 2 * backlog_ns_);
  for (size_t index = 0; index < samplers_.size(); ++index) {
    const double rate = std::min(shadow_ns_per_second / std::max(1.0, shadow_ns_[index]),
                                 cpu_share * kSecond / cpu_ns_[index]);
    samplers_[index].limit_burst(cpu_share * kSecond / 4 / kFirstGuessNs);
    const uint64_t threshold =
        samplers_[index].threshold(now_ns, samples.entries(index), rate / active);
    samples.set_threshold(index, threshold, samplers_[index].burst());
  }
}

void CallStore::settle(const FloorSource& floors, const Interval& interval, int64_t since_ns) {
  for (const CpuHistogram& histogram : interval.histograms) {
    call_counts_[histogram.function] +=
        static_cast<double>(histogram.raw.count()) * static_cast<double>(interval.duration_ns) /
        static_cast<double>(std::max<int64_t>(interval.admitted_ns, 1));
  }
  std::map<std::pair<int, FloorKind>, ProbeFloor> known;
  for (const Unsettled& each : std::exchange(unsettled_, {})) {
    const auto [floor, is_new] = known.try_emplace({each.cpu, each.floor_kind});
    if (is_new) floor->second = floors.floor(each.cpu, each.floor_kind, since_ns);
    const double latency_ns = static_cast<double>(each.raw_latency_ns) - floor->second.ns;
    if (latency_ns >= floor->second.uncertainty_ns) {
      sink_.post(
          [=, call = each.call](RecordingWriter& writer) { writer.set_latency(call, latency_ns); });
    }
    const auto kept = kept_.find(each.call);
    if (kept == kept_.end() || !kept->second.evidence) continue;
    kept->second.evidence->production_ns = latency_ns;
    kept->second.evidence->uncertainty_ns += floor->second.uncertainty_ns;
  }
  for (size_t index = 0; index < samplers_.size(); ++index) {
    sink_.post([id = plans_[index].function.id, weight = samplers_[index].least_weight()](
                   RecordingWriter& writer) { writer.set_least_weight(id, weight); });
  }
}

// It goes by the median, since calls may come in bursts.
bool CallStore::are_calls_far_apart(size_t function) {
  std::vector<double> starts_ns;
  for (const auto& [id, call] : kept_) {
    if (call.function == function) starts_ns.push_back(static_cast<double>(call.start_ns));
  }
  if (starts_ns.size() < 2) return true;
  std::ranges::sort(starts_ns);
  std::adjacent_difference(starts_ns.begin(), starts_ns.end(), starts_ns.begin());
  const double calls_for_each_kept =
      call_counts_[plans_[function].function.id] / static_cast<double>(starts_ns.size());
  return median({starts_ns.begin() + 1, starts_ns.end()}) > calls_for_each_kept * kMillisecond / 2;
}

void CallStore::reject_other_work() {
  // On a busy virtual machine, a trap that follows a long sleep takes this much longer still.
  constexpr double kColdTrapNs = 6000;
  for (size_t function = 0; function < plans_.size(); ++function) {
    const double cold_ns =
        !plans_[function].is_patched() && are_calls_far_apart(function) ? kColdTrapNs : 0;
    std::vector<RowId> judged;
    std::vector<WorkEvidence> evidence;
    for (const auto& [id, call] : kept_) {
      if (call.function != function || !call.evidence) continue;
      judged.push_back(id);
      evidence.emplace_back(*call.evidence).uncertainty_ns += cold_ns;
    }
    for (const size_t index : find_other_work(evidence)) {
      sink_.post([call = judged[index]](RecordingWriter& writer) {
        writer.set_verdict(call, other_work_verdict());
      });
    }
  }
}

}  // namespace microflow
