#include "explain/analysis/sample.h"

#include <algorithm>
#include <map>

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "explain/core/call_emulator.h"
#include "explain/source/source_map.h"
#include "sandbox/call_tracer.h"

namespace microflow {
namespace {

// The calls chosen for checking should have taken about this long in production, all together.
constexpr double kCheckedNs = 40 * kMillisecond;
constexpr size_t kLeastChecked = 3;
constexpr size_t kMostChecked = 2000;
constexpr uint64_t kPassInstructions = 3'000'000;
constexpr uint64_t kStudiedInstructions = 400'000;
// Enough to tell slow calls from typical ones.
constexpr size_t kLeastStudied = 20;
constexpr size_t kMostStudied = 200;

template <typename T>
std::vector<T> evenly_spread(const std::vector<T>& all, size_t count) {
  count = std::min(count, all.size());
  std::vector<T> some;
  some.reserve(count + 1);
  for (size_t index = 0; index < count; ++index)
    some.push_back(all[(2 * index + 1) * all.size() / (2 * count)]);
  return some;
}

RowId busiest_space(const std::vector<Call>& calls) {
  std::map<RowId, uint64_t> counts;
  for (const Call& call : calls)
    counts[call.space] += is_in_mix(call) && can_be_timed(call.verdict.status) ? 1 : 0;
  return std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; })->first;
}

using PagesByAddress = std::map<Address, std::shared_ptr<const PageBytes>>;

PagesByAddress pages_of(const CheckedCall& call) {
  PagesByAddress pages;
  for (const NeededPage& page : call.pages) pages[page.fetched.address] = page.at_entry;
  return pages;
}

std::string reason_for(Status status, const std::string& detail) {
  return fmt::format("{}{}{}", name_of(status), detail.empty() ? "" : ": ", detail);
}

}  // namespace

CallSample::CallSample(Recording& recording, RecordedObjects& objects,
                       const FunctionSummary& function, SampleRequest request,
                       const CoreParameters& core, Progress& progress)
    : request_(std::move(request)) {
  choose_subjects(function);
  // A call that failed its shadow run has no pages.
  std::vector<Subject*> runnable;
  for (Subject& subject : subjects_) {
    if (subject.timeable()) runnable.push_back(&subject);
  }
  require_calls(function);
  double done = 0;
  space_ = &recorded_.emplace_back(function.function, objects, recording, runnable);
  space_->check([&] { progress.bar("checking", ++done / static_cast<double>(runnable.size())); });
  require_calls(function);
  // Run the calls in sequence once, since some give a different result only after other calls.
  space_->begin_run({}, {});
  space_->rest();
  require_calls(function);
  for (const Subject& subject : subjects_) checked_.add(subject.checked.verdict);

  const std::vector<Subject*> pass =
      thin(trace_footprints(progress), 1, kMostChecked, kPassInstructions);
  decode(pass, core, progress);
  weigh(thin(pass, kLeastStudied, kMostStudied, kStudiedInstructions));
}

CallSample::CallSample(const CallSample& like, SpaceReplay& build, const std::set<RowId>& left_out,
                       const CoreParameters& core, Progress& progress)
    : request_(like.request_), space_(&build), checked_(like.checked_) {
  std::map<RowId, Subject*> by_id;
  for (Subject* subject : build.subjects()) by_id[subject->call.id] = subject;
  std::vector<Subject*> pass;
  std::vector<Subject*> studied;
  for (const SampledCall& call : like.calls_) {
    const RowId id = call.subject->call.id;
    if (left_out.contains(id)) continue;
    pass.push_back(by_id.at(id));
    if (call.is_studied) studied.push_back(pass.back());
  }
  decode(pass, core, progress);
  weigh(studied);
}

void CallSample::map_to_source(SpaceOrigins& origins, ExplainResult& result) {
  std::vector<DecodedCall*> decoded;
  for (SampledCall& call : calls_) {
    if (call.is_studied) decoded.push_back(&call.decoded);
  }
  describe_instructions(decoded, origins, result);
  auto sites = fold_into_own_lines(decoded, origins, result);
  for (size_t next = 0; SampledCall & call : calls_) {
    if (call.is_studied) call.sites = std::move(sites[next++]);
  }
}

void CallSample::choose_subjects(const FunctionSummary& function) {
  const RowId space =
      request_.call ? function.call(*request_.call).space : busiest_space(function.calls);
  std::vector<const Call*> mix;
  std::vector<double> latencies;
  uint64_t elsewhere = 0;
  for (const Call& call : function.calls) {
    if (!is_in_mix(call) || call.id == request_.call) continue;
    elsewhere += call.space != space ? 1 : 0;
    if (call.space != space) continue;
    mix.push_back(&call);
    latencies.push_back(call.latency_ns.value_or(0));
  }
  if (elsewhere > 0 && !request_.call) {
    notes_.push_back(
        fmt::format("Only the process with the most calls is explained; others made {}.",
                    count_of(elsewhere, "call")));
  }
  // Use the median, since one preempted call could dominate the mean.
  const double affordable = kCheckedNs / std::max(mix.empty() ? 0 : median(latencies), 1.0);
  mix =
      evenly_spread(mix, std::clamp(static_cast<size_t>(affordable), kLeastChecked, kMostChecked));
  if (request_.call) mix.push_back(&function.call(*request_.call));
  // The pointers are into one array, so sorting them restores the recorded order.
  std::ranges::sort(mix);
  for (const Call* call : mix) subjects_.push_back({*call, {call->verdict}});
}

void CallSample::require_calls(const FunctionSummary& function) {
  StatusTally tally;
  for (const Subject& subject : subjects_) {
    const Verdict& verdict = subject.checked.verdict;
    if (is_chosen(subject) && !subject.timeable()) {
      fail("call {} cannot be run again ({}), so it cannot be explained", subject.call.id,
           reason_for(verdict.status, verdict.detail));
    }
    tally.add(verdict);
  }
  if (tally.timeable() > 0) return;
  if (subjects_.empty()) {
    fail("{} has no sampled calls; name one with --call, which `report --calls` lists",
         function.function.name);
  }
  const auto counts = tally.counts();
  const Status commonest =
      std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; })->first;
  fail("no call of {} can be run again ({}), so none can be explained", function.function.name,
       reason_for(commonest, tally.commonest_detail(commonest)));
}

std::vector<Subject*> CallSample::trace_footprints(Progress& progress) {
  std::vector<Subject*> traced = space_->subjects();
  double done = 0;
  const auto failures = space_->trace(request_.rules, [&] {
    progress.bar("tracing", ++done / static_cast<double>(traced.size()));
  });
  std::erase_if(traced, [](const Subject* subject) {
    return !subject->timeable() || subject->footprint.instruction_count == 0;
  });
  const auto is_wanted = [&](const Subject* subject) {
    return !request_.call || is_chosen(*subject);
  };
  if (std::ranges::none_of(traced, is_wanted)) {
    fail("{} can be traced: {}", request_.call ? "not every call" : "no call",
         failures.empty() ? "it ran no instructions" : failures.begin()->first);
  }
  for (const auto& [reason, count] : failures)
    notes_.push_back(fmt::format("{} could not be traced: {}.", count_of(count, "call"), reason));
  return traced;
}

std::vector<Subject*> CallSample::thin(const std::vector<Subject*>& subjects, size_t least,
                                       size_t most, uint64_t budget) const {
  std::vector<Subject*> some;
  for (size_t count = std::min(most, subjects.size());; count = std::max(least, count * 7 / 8)) {
    some = evenly_spread(subjects, count);
    uint64_t instructions = 0;
    for (const Subject* subject : some) instructions += subject->footprint.instruction_count;
    if (instructions <= budget || count <= least) break;
  }
  for (Subject* subject : subjects) {
    if (is_chosen(*subject) && std::ranges::count(some, subject) == 0) some.push_back(subject);
  }
  std::ranges::sort(some);
  return some;
}

void CallSample::decode(const std::vector<Subject*>& subjects, const CoreParameters& core,
                        Progress& progress) {
  const Workload workload = space_->workload();
  CallTracer tracer(workload, TraceDetail::kAccesses,
                    {TraceLimit::kMostWords, DecodedCall::kMostSteps});
  const auto code =
      std::make_shared<CodeCatalog>(core, [memory = workload.memory](Address address) {
        const auto image = memory->code_at(address);
        const uint64_t offset = image ? address - image->range.start : 0;
        return image && offset < image->bytes.size() ? image->bytes.subspan(offset) : ByteView();
      });
  // A wrong path may go to the pages of other calls, which the runner has too.
  const auto all_pages = std::make_shared<PagesByAddress>();
  for (const CheckedCall* call : workload.calls) all_pages->merge(pages_of(*call));
  for (Subject* subject : subjects) {
    progress.bar("decoding",
                 static_cast<double>(calls_.size()) / static_cast<double>(subjects.size()));
    SampledCall& call = calls_.emplace_back(
        SampledCall{subject, code->decoder().decode(tracer.trace(subject->checked))});
    const CallStart& start = subject->checked.input;
    const auto page_at = [own = pages_of(subject->checked),
                          all_pages](Address page) -> const PageBytes* {
      for (const PagesByAddress* pages : {&own, &std::as_const(*all_pages)}) {
        if (const auto found = pages->find(page); found != pages->end()) return found->second.get();
      }
      return nullptr;
    };
    call.decoded.image =
        std::make_shared<CallImage>(CallImage{{start.registers}, start.tls_base, page_at, code});
    call.instruction_count = tracer.instruction_count(subject->checked);
  }
}

void CallSample::weigh(const std::vector<Subject*>& studied) {
  double total = 0;
  for (SampledCall& call : calls_) {
    call.is_studied = std::ranges::count(studied, call.subject) > 0;
    if (!call.is_studied) continue;
    studied_.push_back(&call);
    const Call& recorded = call.subject->call;
    // Only a sampled call has a weight that means anything.
    const bool has_weight = stands_for_production(recorded.origin) && recorded.weight > 0;
    if (!request_.call || is_chosen(*call.subject))
      total += call.weight = has_weight ? recorded.weight : 1;
  }
  for (SampledCall& call : calls_) call.weight /= total;
}

}  // namespace microflow
