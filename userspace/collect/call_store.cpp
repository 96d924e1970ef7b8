#include "collect/call_store.h"

#include <sys/mman.h>

#include "base/error.h"
#include "base/units.h"
#include "recording/extra_pages.h"
#include "recording/format.h"

namespace microflow {
namespace {

// The share of the time that shadow runs may take. Any more, and samples would wait for them.
constexpr double kShadowDuty = 0.85;

// So that storing a huge program does not count against our memory.
void drop_file_pages(ByteView chunk) {
  ::madvise(const_cast<uint8_t*>(chunk.data()), chunk.size(), MADV_DONTNEED);
}

}  // namespace

CallStore::CallStore(RecordingWriter& writer, RowId run, std::vector<FunctionPlan>& plans,
                     const Sampler& sampler)
    : writer_(writer),
      run_(run),
      plans_(plans),
      samplers_(plans.size(), sampler),
      shadow_ns_(plans.size()) {
  for (FunctionPlan& plan : plans) {
    plan.function.run = run;
    // Now, while no sample is waiting for it.
    plan.function.object = object_id(plan.found.object->file(), plan.is_replayed());
    if (plan.is_replayed()) store_debug_files(*plan.found.object, plan.function.object);
    plan.function.id = writer_.add_function(plan.function, plan.sites());
  }
}

RowId CallStore::object_id(const ElfFile& file, bool with_contents) {
  const bool is_file = file.fd() >= 0;  // the vDSO is not
  StoredObject& object = objects_[is_file ? file_id(file.fd()) : FileId()];
  if (object.id == 0)
    object.id = writer_.add_object(file.path(), file.build_id(), file.bytes().size());
  if (with_contents && !std::exchange(object.has_contents, true)) {
    writer_.store_object(object.id, file.bytes(), is_file ? drop_file_pages : nullptr);
  }
  return object.id;
}

void CallStore::store_debug_files(const Object& object, RowId id) {
  for (const auto& file : {object.debug_files().separate, object.debug_files().shared}) {
    if (!file || file->bytes().size() > kMaxDebugFileSize) continue;
    const RowId debug_id = object_id(*file, true);
    writer_.link_debug_object(std::exchange(id, debug_id), debug_id);
  }
}

RowId CallStore::space_id(const SpaceIdentity& space) {
  RowId& id = spaces_[space.number];
  if (id == 0) id = writer_.add_space(run_, space.pid, space.executable);
  return id;
}

void CallStore::add_mappings(CapturedCall& captured) {
  Call& call = captured.sample.call;
  call.space = space_id(captured.space);
  // Even if this call is not kept: later ones rely on them.
  for (UsedMapping& used : captured.new_mappings) {
    if (used.code) used.mapping.object = object_id(*used.code, true);
    writer_.add_mapping(call.space, used.mapping);
  }
}

RowId CallStore::write(Sample& sample, int64_t run_began_ns) {
  Call& call = sample.call;
  widening_cuts_.merge(sample.widening_cuts);
  // Half of the room is kept for the pages that later calls touch.
  if (!writer_.has_room_for(call.pages.size() + kMaxCapturedBytes / kPageSize / 2) &&
      std::erase_if(call.pages, is_extra) > 0) {
    widening_cuts_.insert(WideningCut::kRecordingLimit);
  }
  if (!writer_.has_room_for(call.pages.size())) {
    call.pages.clear();
    call.verdict = {Status::kNotCaptured,
                    fmt::format("the recording is at its limit of {} of pages",
                                format_bytes(kMaxCapturedBytes))};
  }
  call.function = plans_[sample.function].function.id;
  call.start_ns -= run_began_ns;
  return writer_.add_call(call);
}

void CallStore::add(CapturedCall captured, int64_t run_began_ns) {
  const size_t function = captured.sample.function;
  double& average_ns = shadow_ns_[function];
  average_ns += (static_cast<double>(captured.shadow_ns) - average_ns) / 16;
  backlog_ns_ = static_cast<double>(captured.backlog) * average_ns;
  add_mappings(captured);
  if (!samplers_[function].admit(captured.sample.key)) return;

  const Call& call = captured.sample.call;
  const int64_t began_ns = monotonic_ns();
  const RowId id = write(captured.sample, run_began_ns);
  // Extra pages take longer to store than to read, and shadow runs wait for that too.
  if (std::ranges::any_of(call.pages, is_extra))
    average_ns += static_cast<double>(monotonic_ns() - began_ns) / 16;
  if (call.raw_latency_ns) {
    unsettled_.push_back({id, plans_[function].floor_kind(), call.cpu, *call.raw_latency_ns});
  }
  statuses_[id] = call.verdict.status;
  verified_ += call.verdict.status == Status::kVerified ? 1 : 0;
  if (const auto evicted = samplers_[function].keep(captured.sample.key, id)) {
    writer_.remove_call(*evicted);
    verified_ -= statuses_.extract(*evicted).mapped() == Status::kVerified ? 1 : 0;
  }
}

void CallStore::steer(const BpfCollector& collector) {
  const int64_t now_ns = monotonic_ns();
  const auto active = std::ranges::count_if(shadow_ns_, [](double ns) { return ns > 0; });
  // The longer samples wait, the more their memory has changed.
  const double shadow_ns_per_second =
      std::max(0.1 * kSecond, kShadowDuty * kSecond - 2 * backlog_ns_) /
      std::max(1.0, static_cast<double>(active));
  for (size_t index = 0; index < samplers_.size(); ++index) {
    mf_function& function = collector.function(index);
    shared(function.sample_threshold) = samplers_[index].threshold(
        now_ns, shared(function.entries), shadow_ns_per_second / std::max(1.0, shadow_ns_[index]));
    shared(function.sample_burst) = samplers_[index].burst();
    shared(function.recent_entries) = 0;
  }
}

void CallStore::settle(const Calibrator& calibrator, int64_t since_ns) {
  std::map<std::pair<int, FloorKind>, ProbeFloor> floors;
  for (const Unsettled& each : std::exchange(unsettled_, {})) {
    const auto [floor, is_new] = floors.try_emplace({each.cpu, each.floor_kind});
    if (is_new) floor->second = calibrator.floor(each.cpu, each.floor_kind, since_ns);
    const double latency_ns = static_cast<double>(each.raw_latency_ns) - floor->second.ns;
    if (latency_ns >= floor->second.uncertainty_ns) writer_.set_latency(each.call, latency_ns);
  }
  for (size_t index = 0; index < samplers_.size(); ++index) {
    writer_.set_least_weight(plans_[index].function.id, samplers_[index].least_weight());
  }
}

}  // namespace microflow
