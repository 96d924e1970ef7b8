#include "recorded_calls.h"

#include "base/clock.h"
#include "base/error.h"
#include "sandbox/call_tracer.h"

namespace microflow {

RecordedCalls::RecordedCalls(const std::string& path, const std::string& function, size_t most,
                             const std::set<RowId>& ids, const CoreParameters& core)
    : recording_(path), objects_(recording_) {
  FunctionSummary summary = std::move(summarize(recording_, function).at(0));
  Sandbox sandbox;
  for (Call& call : summary.calls) {
    if (!can_be_timed(call.verdict.status) || checked_.size() == most) continue;
    if (!ids.empty() && !ids.contains(call.id)) continue;
    if (!memory_) memory_.emplace(objects_, recording_.mappings(call.space));
    call.pages = recording_.pages(call.id);
    CheckedCall checked = check_call(sandbox, *memory_, summary.function, call);
    if (can_be_timed(checked.verdict.status))
      workload.calls.push_back(&checked_.emplace_back(std::move(checked)));
  }
  if (checked_.empty()) fail("no call of {} replays", function);
  workload.memory = &*memory_;
  workload.code = sandbox.code_used();

  CallTracer tracer(workload);
  const int64_t started = clock_ns(CLOCK_THREAD_CPUTIME_ID);
  CallDecoder decoder(core);
  decoding_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - started;
  for (const CheckedCall& call : checked_) {
    const Trace& trace = tracer.trace(call);
    footprints.push_back(footprint_of(trace, call, {}));
    const int64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    decoded.push_back(decoder.decode(trace));
    decoding_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - began;
  }
  std::vector<Footprint*> all;
  all.reserve(footprints.size());
  for (Footprint& footprint : footprints) all.push_back(&footprint);
  count_popularity(all);
}

}  // namespace microflow
