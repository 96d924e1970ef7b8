#include "explain/core/front_end.h"

#include "explain/core/load_store_unit.h"

namespace microflow {
namespace {

// The delay from fetching a branch that the predictor does not know until the decoder redirects
// fetch.
constexpr Cycle kLateBranchCycles = 14;
constexpr Cycle kMostCyclesAhead = 12;
// The queue between the predictor and fetch. A block ends with its line or at a taken branch.
constexpr size_t kMostBlocksAhead = 8;

void keep_latest(std::deque<Cycle>& latest, Cycle cycle, size_t most) {
  latest.push_back(cycle);
  if (latest.size() > most) latest.pop_front();
}

}  // namespace

FrontEnd::FrontEnd(const DecodedCall& call, const Outcomes& outcomes, const CoreParameters& core,
                   RecentSteps& steps, WrongPathRemains& remains, bool has_warm_code)
    : call_(call),
      predictions_(outcomes.predictions),
      needs_decoding_(outcomes.needs_decoding),
      misses_(has_warm_code ? std::span<const LineMiss>() : outcomes.code_misses),
      core_(core),
      steps_(steps),
      remains_(remains),
      has_warm_code_(has_warm_code) {}

// The cycles that the predictor takes to find the step after `step`.
double FrontEnd::cycles_to_predict(StepIndex step) const {
  const Instruction& branch = call_.at(step).instruction;
  if (steps_[step].events.prediction == Prediction::kOverridden)
    return std::max<double>(core_.override_cycles, core_.call_cycles);
  if (branch.is_call() || branch.flow == Flow::kReturn) return core_.call_cycles;
  return branch.next() != call_.at(step + 1).instruction.address ? core_.taken_cycles : 0;
}

Arrival FrontEnd::after_previous(StepIndex step) {
  const Moment previous{step - 1, Stage::kFetch};
  const Prediction prediction = steps_[step - 1].events.prediction;
  if (prediction == Prediction::kWrong || prediction == Prediction::kLate) {
    // The cycle from fetch to dispatch is part of the penalty.
    const Arrival turned =
        prediction == Prediction::kWrong
            ? steps_.after({step - 1, Stage::kComplete},
                           refills_ ? core_.mispredict_penalty - 1 : 0, Wait::kMispredict)
            : steps_.after(previous, kLateBranchCycles, Wait::kLateBranch);
    predicted_ = redirected_ = turned.cycle;
    return turned;
  }
  const Instruction& before = call_.at(step - 1).instruction;
  const DecodedInstruction& own = call_.at(step);
  const bool is_decoded = needs_decoding_[step] && !has_warm_code_;
  const uint32_t width = is_decoded ? core_.decode_width : core_.fetch_width;
  // Even a fused branch has to be fetched. A core that predicts two branches in a cycle also
  // fetches from two places.
  const bool is_elsewhere = before.next() != own.instruction.address ||
                            before.address / kLineSize != own.instruction.address / kLineSize;
  if (is_elsewhere && !misses_.empty())
    keep_latest(blocks_, steps_[step - 1][Stage::kFetch].cycle, kMostBlocksAhead);
  const bool is_new_group = (is_elsewhere && (is_decoded || core_.taken_cycles >= 1)) ||
                            (own.cost.slots > 0 && slots_in_group_ + own.cost.slots > width);
  Arrival arrival =
      steps_.after(previous, is_new_group ? 1 : 0, is_decoded ? Wait::kDecode : Wait::kFetch);
  const Cycle now = steps_[step - 1][Stage::kFetch].cycle;
  predicted_ = std::max<double>(predicted_, now - std::min(now, kMostCyclesAhead)) +
               cycles_to_predict(step - 1);
  arrival.cycle = std::max(arrival.cycle, static_cast<Cycle>(predicted_));
  return arrival;
}

// A code miss is placed between fetch and dispatch. That gives it an edge of its own, separate from
// that of a misprediction just before it.
void FrontEnd::wait_for_code(StepIndex step, const LineMiss& miss) {
  TimedStep& timed = steps_[step];
  timed.events.code_level = std::max(timed.events.code_level, miss.level);
  timed.events.code_translation = std::max(timed.events.code_translation, miss.translation);
  Arrival& ready = timed[Stage::kDispatch];
  const Cycle translation = translation_latency(miss, core_);
  Cycle asked = miss.prefetched_by == LineMiss::kOnDemand
                    ? ready.cycle + translation
                    : steps_.cycle_of(miss.prefetched_by, Stage::kFetch, step);
  asked = std::min(asked, remains_.take_code_request(miss.line).value_or(asked));
  const Cycle fill = miss.level == Level::kL1 ? 0 : latency_of(miss.level, core_);
  if (miss.translation != TlbResult::kPageWalk) {
    asked = std::min(
        asked, std::max({redirected_, blocks_.size() == kMostBlocksAhead ? blocks_.front() : 0,
                         fills_.size() == core_.code_miss_buffers ? fills_.front() : 0}));
  }
  if (fill > 0) keep_latest(fills_, asked + fill, core_.code_miss_buffers);
  wait_for(ready, {std::max(asked + fill, ready.cycle + translation), step, Stage::kFetch,
                   fill >= translation ? Wait::kCodeMiss : Wait::kCodeTlbMiss});
}

void FrontEnd::fetch(StepIndex step, const Idealization& ideal) {
  TimedStep& timed = steps_[step];
  Arrival& fetched = timed[Stage::kFetch];
  if (step > 0) {
    fetched = after_previous(step);
    const StepEvents& before = steps_[step - 1].events;
    if (before.code_level != Level::kL1 || before.code_translation != TlbResult::kFirstTlb)
      wait_for(fetched, steps_.after({step - 1, Stage::kDispatch}, 0, Wait::kFetch));
    if (step >= core_.fetch_queue) {
      wait_for(fetched,
               steps_.after({step - core_.fetch_queue, Stage::kDispatch}, 0, Wait::kFetchQueue));
    }
    if (fetched.cycle > steps_[step - 1][Stage::kFetch].cycle) slots_in_group_ = 0;
  }
  slots_in_group_ += call_.at(step).cost.slots;
  timed[Stage::kDispatch] = steps_.after({step, Stage::kFetch}, 1, Wait::kPipeline);
  for (; !misses_.empty() && misses_.front().step == step; misses_ = misses_.subspan(1))
    wait_for_code(step, misses_.front());

  refills_ = !ideal.has_no_refill;
  const Prediction prediction = predictions_[step];
  const bool is_excused = ideal.is_predicted || (prediction == Prediction::kLate && has_warm_code_);
  timed.events.prediction = is_excused ? Prediction::kRight : prediction;
}

}  // namespace microflow
