#include "explore/search/path_store.h"

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "explore/search/path_facts.h"

namespace microflow {
namespace {

constexpr int64_t kHangNs = 100 * kMillisecond;
// Limits the total length of the kept paths, since all of them are timed after the search.
constexpr uint64_t kMostInstructionsKept = 100'000'000;
constexpr size_t kMostConditionsKept = 2000;
constexpr uint64_t kLongestStepKept = 10000;
constexpr const char* kTooManyPaths = "more paths were found than are listed";

Bytes bytes_at_exit(const Buffer& buffer, const Outcome& outcome) {
  Bytes bytes = buffer.at_entry;
  for (const auto& [page, after] : outcome.written) {
    const AddressRange shared = buffer.range().intersect(page_range(page));
    if (!shared.empty())
      std::memcpy(&bytes[shared.start - buffer.address], &after[shared.start.page_offset()],
                  shared.size());
  }
  return bytes;
}

Call solved_call(const Seed& seed, const Input& input) {
  const Call& from = seed.call;
  Call call{.thread = from.thread,
            .origin = Origin::kSolved,
            .exactness = Exactness::kAtEntry,
            .single_threaded = true,
            .entry = from.entry,
            .registers = from.registers,
            .vector_registers = from.vector_registers,
            .buffers = from.buffers,
            .pages = from.pages,
            .tape = from.tape};
  seed.apply(input, call);
  return call;
}

}  // namespace

// A solved input has no production result to check against. The traced run's return value, and the
// memory that a first untraced run writes, are used instead.
void PathStore::run_natively(const RunTrace& trace, KeptPath& path) {
  Call& call = path.call;
  const Outcome outcome = Trial(sandbox_, program_, call).run(input_of(call), kHangNs);
  if (outcome.failure) {
    call.verdict = *outcome.failure;
    if (call.verdict.status == Status::kTimeout)
      call.verdict.detail = "still running after " + format_duration(kHangNs);
    call.pages.clear();
    return;
  }
  const bool has_returned = !trace.is_cut && !trace.failure;
  call.returned = has_returned
                      ? trace.returned
                      : ReturnRegisters{outcome.frame.output.rax, outcome.frame.output.rdx};
  for (Buffer& buffer : call.buffers) buffer.at_exit = bytes_at_exit(buffer, outcome);
  path.checked = check_call(sandbox_, program_, program_.function, call);
  call.verdict = path.checked.verdict;
  if (call.verdict.detail.find("production") != std::string::npos)
    call.verdict = {Status::kDiverged, "its result changes from run to run"};
  call.pages.clear();
  for (const NeededPage& page : path.checked.pages) call.pages.push_back(page.fetched);
}

KeptPath PathStore::check(const Seed& seed, const Input& input, const RunTrace& trace) {
  KeptPath path{&seed, input, trace.path, trace.sort_key};
  path.call = solved_call(seed, input);
  run_natively(trace, path);
  const Verdict& verdict = path.call.verdict;
  if (trace.failure && can_be_timed(verdict.status))
    gaps_.add("a path could not be traced: " + trace.failure->detail);
  if (verdict.status == Status::kSyscall || verdict.status == Status::kNotCaptured)
    gaps_.add(verdict.status == Status::kSyscall ? "a path ends where it " + verdict.detail
                                                 : "a path ends at memory that was not recorded");

  path.shown = describe_path(seed, input, trace, path.call, program_.function, plan_, symbols_);
  for (const Decision& decision :
       std::span(trace.decisions).first(std::min(trace.decisions.size(), kMostConditionsKept)))
    path.conditions.push_back(decision.holds);
  path.shown.conditions_left_out = trace.decisions.size() - path.conditions.size();
  return path;
}

void PathStore::keep(const Seed& seed, const Input& input, const RunTrace& trace, Novelty novelty) {
  const bool is_longest = !trace.failure && trace.instruction_count > longest_;
  if (is_longest) longest_ = trace.instruction_count;
  const bool is_full = paths_.size() >= kMostPaths || instructions_kept_ > kMostInstructionsKept;
  if (paths_.size() >= 2 * kMostPaths || (is_full && novelty == Novelty::kPath && !is_longest))
    return gaps_.add(kTooManyPaths);
  KeptPath& path = paths_.emplace_back(check(seed, input, trace));
  path.shown.is_seed = novelty == Novelty::kSeed;
  path.shown.is_first_on_an_edge = novelty >= Novelty::kEdge;
  // A path that could not be followed to its end may be very long, so charge it generously.
  instructions_kept_ += trace.is_cut ? kMostInstructionsKept / 10 : trace.instruction_count;
}

void PathStore::keep_slowest(const Seed& seed, const Input& input, const RunTrace& trace,
                             uint64_t instruction_count) {
  KeptPath path = check(seed, input, trace);
  if (!can_be_timed(path.call.verdict.status)) return;
  path.shown.instruction_count = instruction_count;
  const auto same = std::ranges::find_if(paths_, [&](const KeptPath& each) {
    return each.hash == path.hash && !each.shown.is_seed && can_be_timed(each.call.verdict.status);
  });
  // Hill climbing finds many ever longer paths. Once they are long, each replaces the previous one,
  // since timing them all would be slow.
  const bool is_step = slowest_ != nullptr && slowest_->shown.instruction_count > kLongestStepKept;
  const KeptPath* outdone = same != paths_.end() ? &*same : is_step ? slowest_ : nullptr;
  if (outdone != nullptr && outdone->hash != path.hash) gaps_.add(kTooManyPaths);
  path.shown.is_first_on_an_edge = outdone != nullptr && outdone->shown.is_first_on_an_edge;
  paths_.remove_if([&](const KeptPath& each) { return &each == outdone; });
  slowest_ = &paths_.emplace_back(std::move(path));
}

}  // namespace microflow
