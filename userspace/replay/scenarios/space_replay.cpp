#include "replay/scenarios/space_replay.h"

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "model/argument_places.h"
#include "replay/scenarios/argument_edit.h"
#include "sandbox/call_tracer.h"

namespace microflow {
namespace {

constexpr uint64_t kMostRules = 64;

uint32_t calls_back_to_back(const Footprint& footprint) {
  return std::clamp<uint64_t>(20000 / std::max<uint64_t>(footprint.instruction_count, 1), 8, 256);
}

// Whether repeating a call already leaves the machine in that state, so that no conditioning is
// needed.
bool is_left_by_repetition(const Conditions& conditions) {
  return conditions.branches == Branches::kTrained && conditions.data.beyond[0] == 0 &&
         conditions.code.beyond[0] == 0 && conditions.rules.empty() &&
         conditions.cold_tlb_share == 0;
}

std::string refusal_of(const Subject& subject, const Experiment& experiment,
                       const Conditions* conditions) {
  const Footprint& footprint = subject.footprint;
  const bool needs_trace =
      experiment.stack_offset ||
      (conditions != nullptr && (conditions->is_throughput || !is_left_by_repetition(*conditions)));
  if (needs_trace && footprint.instruction_count == 0) return "could not be traced";
  if (conditions != nullptr && conditions->is_throughput && !subject.call.system_calls().empty())
    return "make system calls, so they cannot run back to back";
  if (conditions != nullptr && conditions->is_throughput && footprint.reads_what_it_changes) {
    return "change what they read, so they cannot run back to back";
  }
  return "";
}

}  // namespace

Experiment in_state(std::string name, const Conditions& conditions) {
  return {std::move(name),
          [conditions](std::mt19937_64&) -> const Conditions& { return conditions; }};
}

TimingRequest plan_request(const CheckedCall& call, const Footprint& footprint,
                           const Conditions& conditions, Recipes recipes, uint64_t seed) {
  TimingRequest request{.call = &call};
  std::mt19937_64 random(seed);
  if (conditions.branches == Branches::kTrained)
    request.warm_ups = warm_ups_for(footprint.instruction_count);
  if (conditions.is_throughput) request.extra_calls = calls_back_to_back(footprint) - 1;
  if (!is_left_by_repetition(conditions))
    request.preparation = plan_actions(footprint, conditions, recipes, random);
  return request;
}

SpaceReplay::SpaceReplay(const Function& function, RecordedObjects& objects, Recording& recording,
                         std::vector<Subject*> subjects)
    : function_(function),
      objects_(objects),
      recording_(recording),
      subjects_(std::move(subjects)),
      memory_(std::make_unique<RecordedMemory>(
          objects, recording.mappings(subjects_.front()->call.space))) {}

void SpaceReplay::load(const Build& build, const RecordedLibraries& libraries) {
  patched_ = std::make_unique<PatchedMemory>(*memory_, libraries, build, function_,
                                             subjects_.front()->call);
}

// Each run shifts the build by five alignment units. That goes through every place in a cache line,
// and also moves on to other lines.
void SpaceReplay::realign(int run) {
  code_ =
      patched_->shift(5 * patched_->alignment() * run % kPageSize, subjects_, code_when_checked_);
}

MemorySource& SpaceReplay::source() const {
  return patched_ ? static_cast<MemorySource&>(*patched_) : *memory_;
}

void SpaceReplay::check(const std::function<void()>& on_call) {
  for (const Subject* subject : subjects_) {
    if (subject->call.origin == Origin::kEdited) memory_->lend(recording_.pages(subject->call.id));
  }
  Sandbox sandbox;
  for (Subject* subject : subjects_) {
    on_call();
    if (patched_ && !patched_->begin(subject->call)) {
      subject->checked.verdict = {
          Status::kNotCaptured,
          "it was held after its first instruction, where another build cannot begin"};
      continue;
    }
    if (!patched_ || !patched_->is_converted())
      subject->call.pages = recording_.pages(subject->call.id);
    if (patched_) patched_->bind_lazy_slots(subject->call.pages);
    subject->checked = check_call(sandbox, source(), function_, subject->call);
    subject->call.pages.clear();
  }
  code_ = code_when_checked_ = sandbox.code_used();
  drop_failed_calls();
}

void SpaceReplay::drop_failed_calls() {
  std::erase_if(subjects_, [](const Subject* subject) { return !subject->timeable(); });
}

Workload SpaceReplay::workload() const {
  Workload workload{&source(), code_};
  for (const Subject* subject : subjects_) workload.calls.push_back(&subject->checked);
  return workload;
}

std::vector<LineSource> SpaceReplay::line_sources(const std::vector<CacheRule>& rules) {
  if (rules.size() > kMostRules)
    fail("--cache: it names more than {} arguments and symbols", kMostRules);
  std::vector<LineSource> sources;
  for (const CacheRule& rule : rules) {
    LineSource& source = sources.emplace_back();
    if (const auto parameter = find_parameter(function_, rule.target)) {
      for (const auto& [place, where, size] : parameter->pieces) {
        if (place == Place::kRegister) source.registers |= mask_of(static_cast<Register>(where));
        if (place == Place::kStack)
          source.stack.push_back({Address(where), Address(where + std::min(size, kPageSize))});
      }
      continue;
    }
    for (const Mapping& mapping : memory_->mappings()) {
      if (!mapping.object || mapping.path == kVdsoPath) continue;
      const Object& object = objects_.parsed(*mapping.object);
      const auto bias = object.file().load_bias(mapping.range, mapping.file_offset);
      for (const ElfFile* file : {&object.file(), &object.dwarf_file()}) {
        for (const auto& [address, size, is_code] :
             bias ? find_symbols(*file, rule.target) : std::vector<NamedRange>()) {
          (is_code ? source.code : source.data)
              .push_back({Address(address + *bias), Address(address + *bias + size)});
        }
      }
    }
    if (source.code.empty() && source.data.empty()) {
      fail(
          "--cache: '{}' is neither a symbol in the recorded code nor an argument of {}, which has "
          "{}",
          rule.target, function_.name, parameter_names(function_));
    }
  }
  return sources;
}

std::map<std::string, uint64_t> SpaceReplay::trace(const std::vector<CacheRule>& rules,
                                                   const std::function<void()>& on_call) {
  const std::vector<LineSource> sources = line_sources(rules);
  const Workload calls = workload();
  CallTracer tracer(calls);
  std::map<std::string, uint64_t> failures;
  std::vector<Footprint*> footprints;
  for (Subject* subject : subjects_) {
    on_call();
    try {
      const Trace& trace = tracer.trace(subject->checked);
      subject->footprint = footprint_of(trace, subject->checked, sources);
      if (!patched_) code_kinds_.add(trace);
      footprints.push_back(&subject->footprint);
    } catch (const Error& error) {
      ++failures[error.what()];
    }
  }
  count_popularity(footprints);
  return failures;
}

void SpaceReplay::rest() {
  session_.reset();
  counters_.reset();
}

void SpaceReplay::begin_run(const std::vector<Experiment>& experiments, Recipes recipes,
                            const CounterEvents& counted) {
  rest();
  if (!counted.empty()) counters_.emplace(counted);
  recipes_ = recipes;
  for (const Experiment& experiment : experiments) {
    if (!experiment.layout || moved_.contains(*experiment.layout)) continue;
    try {
      const MovedCode moved(objects_.parsed(function_.object), function_, subjects_, *memory_,
                            moved_.size(), *experiment.layout);
      for (const Address page : moved.pages()) code_.insert(page);
      moved_.emplace(*experiment.layout, moved);
    } catch (const Error& error) {
      fail("--align: the code of {} cannot be moved: {}", function_.name, error.what());
    }
  }
  session_.emplace(workload(), counters());
  // Run every call once, because a new process has cold page tables and predictors, which
  // production did not.
  measure({}, subjects_, 0);
}

std::vector<Measurement> SpaceReplay::measure(const Experiment& experiment,
                                              const std::vector<Subject*>& subjects,
                                              uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<Subject*> order = subjects;
  if (experiment.conditions && experiment.conditions(random).branches == Branches::kShuffled)
    std::ranges::shuffle(order, random);
  std::vector<Measurement> measurements;
  std::vector<TimingRequest> requests;
  std::vector<Subject*> timed;
  std::deque<Subject> variants;
  for (Subject* subject : order) {
    if (!subject->timeable()) continue;
    const Conditions* conditions = experiment.conditions ? &experiment.conditions(random) : nullptr;
    if (std::string refusal = refusal_of(*subject, experiment, conditions); !refusal.empty()) {
      measurements.push_back({.subject = subject, .refusal = std::move(refusal)});
      continue;
    }
    Subject& varied =
        experiment.layout || experiment.stack_offset ? variants.emplace_back(*subject) : *subject;
    if (experiment.layout) moved_.at(*experiment.layout).redirect(varied);
    if (experiment.stack_offset) move_stack(varied, function_, *experiment.stack_offset);
    // Each call gets a seed of its own, so that two builds' calls draw the same states however many
    // lines they have.
    requests.push_back(conditions != nullptr ? plan_request(varied.checked, varied.footprint,
                                                            *conditions, recipes_, random())
                                             : TimingRequest{.call = &varied.checked});
    requests.back().purpose = experiment.purpose;
    timed.push_back(subject);
  }
  deepen_some_scrubs(requests);

  // Realigned calls get a session of their own. They need other memory, and their failures must not
  // count against the original call.
  std::optional<TimingSession> own_session;
  if (!variants.empty()) {
    Workload calls{memory_.get(), code_};
    for (const Subject& variant : variants) calls.calls.push_back(&variant.checked);
    own_session.emplace(std::move(calls), counters()).run(requests);
  }
  const std::vector<Timing> timings = (own_session ? *own_session : *session_).run(requests);
  for (size_t index = 0; index < requests.size(); ++index) {
    const Timing& timing = timings[index];
    // Sampling can slow a call past its time limit, which is no fault of the call's.
    if (experiment.purpose == Purpose::kSample) continue;
    timed[index]->has_trapped |= timing.has_traps;
    if (timing.failure && !own_session && requests[index].extra_calls == 0) {
      timed[index]->checked.verdict = *timing.failure;
    } else {
      measurements.push_back({timed[index], timing.ticks, requests[index].extra_calls + 1,
                              timing.is_disturbed, timing.failure ? timing.failure->detail : "",
                              timing.counts});
    }
  }
  return measurements;
}

}  // namespace microflow
