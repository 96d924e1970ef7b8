// The model advances step by step in program order, not cycle by cycle. A step reaches each stage
// when the last thing that it needs has arrived, and that thing is recorded as the stage's edge.
// Idle cycles take no work, so a miss costs no more to model than a hit. The limitation is that a
// younger step can never delay an older one.
#include "explain/core/core_model.h"

#include "base/error.h"
#include "explain/core/dispatcher.h"
#include "explain/core/front_end.h"
#include "explain/core/load_store_unit.h"
#include "explain/core/port_table.h"
#include "explain/core/wrong_path_timer.h"

namespace microflow {
namespace {

constexpr Cycle kMostCycles = 3'000'000'000;
constexpr uint64_t kRepeatedBytesPerCycle = 32;

CoreParameters with_limits_lifted(CoreParameters core, const Counterfactual& counterfactual) {
  constexpr uint32_t kAmple = RecentSteps::kCount - 1;
  if (counterfactual.has_unlimited_window) {
    core.window = core.scheduler = core.registers = core.load_queue = core.store_queue = kAmple;
    core.vector_scheduler = 0;
  }
  if (counterfactual.has_unlimited_miss_buffers) core.miss_buffers = core.load_queue;
  if (counterfactual.has_unlimited_width)
    core.fetch_width = core.dispatch_width = core.commit_width = kAmple;
  return core;
}

std::vector<Idealization> idealizations_of(const DecodedCall& call,
                                           const Counterfactual& counterfactual) {
  std::vector<Idealization> idealizations;
  for (const DecodedInstruction& each : call.instructions) {
    const uint64_t site = each.site;
    idealizations.push_back({.hits_cache = counterfactual.cache_hits.contains(site),
                             .hits_tlb = counterfactual.tlb_hits.contains(site),
                             .is_predicted = counterfactual.predicted.contains(site),
                             .has_no_latency = counterfactual.without_latency.contains(site),
                             .has_no_inputs = counterfactual.without_inputs.contains(site),
                             .has_no_ports = counterfactual.without_ports.contains(site),
                             .has_no_wrong_path = counterfactual.without_wrong_path.contains(site),
                             .has_no_refill = counterfactual.without_refill.contains(site)});
  }
  return idealizations;
}

const std::set<Address>* cached_lines_of(const DecodedCall& call,
                                         const Counterfactual& counterfactual) {
  const auto found = counterfactual.cached_lines.find(&call);
  return found == counterfactual.cached_lines.end() ? nullptr : &found->second;
}

class CoreRun {
 public:
  CoreRun(const DecodedCall& call, const Outcomes& outcomes, const CoreParameters& core,
          const Counterfactual& counterfactual)
      : call_(call),
        core_(with_limits_lifted(core, counterfactual)),
        idealizations_(idealizations_of(call, counterfactual)),
        steps_(call.steps.size()),
        remains_(outcomes),
        front_end_(call, outcomes, core_, steps_, remains_, counterfactual.has_warm_code),
        dispatcher_(call, core_, steps_),
        memory_(call, outcomes, core_, steps_, registers_, remains_,
                cached_lines_of(call, counterfactual)),
        ports_(call.port_names.size(), counterfactual.unlimited_ports),
        wrong_paths_(call, outcomes, core_, steps_, registers_, memory_, remains_) {
    if (outcomes.predictions.size() != call.steps.size())
      fail("the outcomes are of {} steps, and the call has {}", outcomes.predictions.size(),
           call.steps.size());
  }

  // Must be called for every step, in program order.
  const TimedStep& time(StepIndex step) {
    const Idealization& ideal = idealizations_[call_.steps[step]];
    steps_[step] = {};
    front_end_.fetch(step, ideal);
    memory_.admit(step);
    dispatcher_.dispatch(step);
    start_access(step, ideal);
    memory_.access(step, ideal);
    execute(step, ideal);
    dispatcher_.note_issue(step);
    commit(step);
    memory_.commit(step);
    if (steps_[step].events.prediction == Prediction::kWrong && !ideal.has_no_wrong_path)
      wrong_paths_.time(step, dispatcher_.oldest());
    return steps_[step];
  }

  std::vector<WrongPathUse>& wrong_paths() { return remains_.uses; }

 private:
  void start_access(StepIndex step, const Idealization& ideal) {
    const InstructionCost& cost = call_.at(step).cost;
    Arrival& start = steps_[step][Stage::kAddress];
    start = steps_.after({step, Stage::kDispatch}, 1, Wait::kPipeline);
    if (cost.is_fence && step > 0)
      wait_for(start, steps_.after({step - 1, Stage::kCommit}, 0, Wait::kFence));
    if (!ideal.has_no_inputs) {
      registers_.wait_for_all(cost.address_inputs, start);
      memory_.keep_order(step);
    }
    if (ideal.has_no_ports) return;
    ports_.reserve(cost.memory_ports, {step, Stage::kAddress}, start);
    for (uint32_t left = memory_.pieces() - 1; left > 0; --left)
      ports_.reserve_from(cost.memory_ports, {step, Stage::kAddress}, start.cycle);
  }

  void execute(StepIndex step, const Idealization& ideal) {
    const InstructionCost& cost = call_.at(step).cost;
    TimedStep& timed = steps_[step];
    Arrival& issue = timed[Stage::kIssue];
    issue = steps_.after({step, Stage::kLoad}, 0, Wait::kPipeline);
    if (!ideal.has_no_inputs) registers_.wait_for_all(cost.inputs, issue);
    const bool is_fed_by_addition =
        issue.wait == Wait::kOperand && call_.at(issue.from_step).cost.is_float_addition;
    if (!ideal.has_no_ports && !core_.binds_ports)
      ports_.reserve(cost.ports, {step, Stage::kIssue}, issue);
    if (!ideal.has_no_ports && core_.binds_ports)
      ports_.bind_and_reserve(cost.ports, {step, Stage::kIssue}, timed[Stage::kDispatch].cycle,
                              issue);
    uint64_t latency =
        cost.latency + (cost.is_float_addition && !is_fed_by_addition ? core_.addition_bypass : 0);
    if (cost.is_repeated && !memory_.accesses().empty())
      latency += std::min<uint64_t>(memory_.accesses().front().range.size(), 1 << 30) /
                 kRepeatedBytesPerCycle;
    timed[Stage::kComplete] =
        steps_.after({step, Stage::kIssue}, ideal.has_no_latency ? 0 : latency, Wait::kExecution);
    registers_.write(cost.outputs, step, timed[Stage::kComplete].cycle);
  }

  void commit(StepIndex step) {
    const uint32_t slots = call_.at(step).cost.slots;
    Arrival& commit = steps_[step][Stage::kCommit];
    commit = steps_.after({step, Stage::kComplete}, 1, Wait::kPipeline);
    if (step > 0) {
      const bool is_full =
          slots_committed_ + slots > core_.commit_width || steps_committed_ == kMostCommitsPerCycle;
      const Arrival in_order = steps_.after({step - 1, Stage::kCommit}, 0, Wait::kCommit);
      wait_for(commit, steps_.after({step - 1, Stage::kCommit}, is_full ? 1 : 0, Wait::kCommit));
      if (commit.cycle > in_order.cycle) slots_committed_ = steps_committed_ = 0;
    }
    slots_committed_ += slots;
    ++steps_committed_;
    if (commit.cycle > kMostCycles)
      fail("the call takes more than {} cycles, which is too long to model", kMostCycles);
  }

  const DecodedCall& call_;
  const CoreParameters core_;
  const std::vector<Idealization> idealizations_;  // by InstructionIndex
  RecentSteps steps_;
  RegisterTimes registers_;
  WrongPathRemains remains_;
  FrontEnd front_end_;
  Dispatcher dispatcher_;
  LoadStoreUnit memory_;
  PortTable ports_;
  WrongPathTimer wrong_paths_;
  // How much has committed so far in the cycle of the latest commit.
  uint32_t slots_committed_ = 0;
  uint32_t steps_committed_ = 0;
};

}  // namespace

void Counterfactual::add(const Counterfactual& other) {
  for (const auto sites : {&Counterfactual::cache_hits, &Counterfactual::tlb_hits,
                           &Counterfactual::predicted, &Counterfactual::without_wrong_path,
                           &Counterfactual::without_refill, &Counterfactual::without_latency,
                           &Counterfactual::without_inputs, &Counterfactual::without_ports})
    (this->*sites).insert((other.*sites).begin(), (other.*sites).end());
  for (const auto& [call, lines] : other.cached_lines)
    cached_lines[call].insert(lines.begin(), lines.end());
  unlimited_ports |= other.unlimited_ports;
  has_unlimited_window |= other.has_unlimited_window;
  has_unlimited_miss_buffers |= other.has_unlimited_miss_buffers;
  has_unlimited_width |= other.has_unlimited_width;
  has_warm_code |= other.has_warm_code;
}

Timeline simulate(const DecodedCall& call, const Outcomes& outcomes, const CoreParameters& core,
                  const Counterfactual& counterfactual) {
  CoreRun run(call, outcomes, core, counterfactual);
  Timeline timeline;
  timeline.steps.reserve(call.steps.size());
  for (StepIndex step = 0; step < call.steps.size(); ++step)
    timeline.steps.push_back(run.time(step));
  timeline.wrong_paths = std::move(run.wrong_paths());
  return timeline;
}

Cycle count_cycles(const DecodedCall& call, const Outcomes& outcomes, const CoreParameters& core,
                   const Counterfactual& counterfactual) {
  CoreRun run(call, outcomes, core, counterfactual);
  Cycle cycles = 0;
  for (StepIndex step = 0; step < call.steps.size(); ++step)
    cycles = run.time(step)[Stage::kCommit].cycle;
  return cycles;
}

}  // namespace microflow
