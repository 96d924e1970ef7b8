#include "explore/search/follower.h"

#include <algorithm>
#include <bit>

#include "symbolic/semantics/result_choices.h"

namespace microflow {
namespace {

constexpr std::string_view kDisagreement = "a value that the CPU computed otherwise";

}  // namespace

class Follower::Walk {
 public:
  Walk(Follower& follower, RunTrace& trace)
      : machine([&follower](Address page) { return follower.runner_.page_at(page); }),
        trace_(trace) {}

  bool is_in_library() const { return library_call_.has_value(); }

  // Returns false if the log ends inside the block. `next` is the next block's address, or 0 if
  // this block is the last.
  bool run_block(const Steps& steps, std::span<const uint64_t>& log, Address next) {
    if (!is_in_library())
      machine.decisions.enter_block(Address(steps.list.front().instruction.address));
    for (const Step& step : steps.list) {
      const size_t count = std::popcount(step.logged);
      if (count > log.size()) return false;
      logged_ = std::exchange(log, log.subspan(count)).first(count);
      ++trace_.instruction_count;
      trace_.registers_read |= step.instruction.reads & ~written_;
      written_ |= step.instruction.writes;
      is_in_library() ? watch_for_return(step) : run_step(step, next);
    }
    return true;
  }

  Machine machine;
  uint64_t steps_followed = 0;
  Address last_approximated;  // the last step's address, if that step added a new approximation

 private:
  uint64_t logged(const Step& step, Register reg) const {
    return logged_[std::popcount<RegisterMask>(step.logged & (mask_of(reg) - 1))];
  }

  void run_step(const Step& step, Address next) {
    const Address site(step.instruction.address);
    ++steps_followed;
    machine.decisions.move_to(site);
    size_t index = 0;
    for (unsigned rest = step.logged; rest != 0; rest &= rest - 1) {
      if (!machine.observe(static_cast<Register>(std::countr_zero(rest)), logged_[index++]))
        trace_.approximations.emplace(site, kDisagreement);
    }
    if (step.instruction.flow == Flow::kNext) {
      execute(machine, step.operation, step.semantics);
    } else {
      machine.begin_instruction();
      branch(step, next);
    }
    const bool is_new = machine.has_lost_input() &&
                        trace_.approximations.emplace(site, step.operation.mnemonic).second;
    last_approximated = is_new ? site : Address();
    if (!step.calls) return;
    machine.begin_instruction();
    library_call_.emplace(machine, *step.calls);
    library_site_ = site;
    library_stack_ = machine.general(kRsp).bits;
  }

  void branch_on_condition(const Step& step, Address next) {
    const Instruction& instruction = step.instruction;
    if (!step.operation.condition && step.operation.mnemonic != "jrcxz")
      return machine.approximate(step.operation);
    const Word is_taken = step.operation.condition ? machine.condition(*step.operation.condition)
                                                   : is_zero(machine.general(kRcx));
    if (is_taken.term == nullptr || instruction.target == instruction.next()) return;
    const bool takes = is_taken.bits != 0;
    if (next != Address() && takes != (next == Address(instruction.target))) {
      trace_.approximations.emplace(instruction.address, kDisagreement);
      return;
    }
    machine.decisions.test(is_taken, DecisionKind::kBranch,
                           Address(takes ? instruction.next() : instruction.target));
  }

  void branch(const Step& step, Address next) {
    const Instruction& instruction = step.instruction;
    if (instruction.flow == Flow::kConditionalJump) return branch_on_condition(step, next);
    if (instruction.flow == Flow::kIndirectJump || instruction.flow == Flow::kIndirectCall)
      trace_.last_target =
          Address(machine.pin(machine.read(step.operation.operands[0]), DecisionKind::kTarget));
    if (instruction.is_call()) {
      machine.begin_instruction();
      machine.set_general(kRsp, machine.general(kRsp) - kWord);
      machine.store(machine.general(kRsp), Word(instruction.next(), 64));
    } else if (instruction.flow == Flow::kReturn) {
      const Word top = machine.general(kRsp);
      if (const auto target = machine.memory.read(Address(top.bits), kWord))
        machine.pin(*target, DecisionKind::kWindow);
      machine.set_general(kRsp, top + kWord);
    }
  }

  void watch_for_return(const Step& step) {
    if (step.instruction.flow != Flow::kReturn || logged(step, kRsp) < library_stack_) return;
    for (const Register reg : {kRcx, kRdx, kRsi, kRdi, kR8, kR9, kR10, kR11}) machine.forget(reg);
    machine.vectors = {};
    machine.flags = {};
    if (!library_call_->finish(machine, logged(step, kRax)))
      trace_.approximations.emplace(library_site_, "a library call on very long or unknown data");
    machine.begin_instruction();
    machine.set_general(kRsp, machine.general(kRsp) + kWord);
    library_call_.reset();
  }

  RunTrace& trace_;
  std::span<const uint64_t> logged_;
  RegisterMask written_ = 0;
  std::optional<LibraryCall> library_call_;
  Address library_site_;
  uint64_t library_stack_ = 0;
};

Address Follower::next_block(std::span<const uint64_t> log) const {
  const Block* block = log.empty() ? nullptr : runner_.block(log.front());
  return Address(block != nullptr && !block->empty() ? block->front().instruction.address : 0);
}

Follower::Steps* Follower::take_block(std::span<const uint64_t>& log) {
  const Address start = next_block(log);
  if (start == Address()) return nullptr;
  const Block& block = *runner_.block(log.front());
  log = log.subspan(1);
  Steps& steps = blocks_[start.value()];
  for (size_t index = steps.list.size(); index < block.size(); ++index) {
    const Instruction& instruction = block[index].instruction;
    const Address address(instruction.address);
    Step step{instruction, decode_operation(runner_.code_at(address), address.value()).value()};
    step.semantics = semantics_of(step.operation);
    step.logged = block[index].values_logged();
    if (instruction.flow == Flow::kIndirectJump || instruction.flow == Flow::kIndirectCall) {
      const Operand& slot = step.operation.operands[0];
      if (slot.kind == Operand::Kind::kMemory && !slot.base && !slot.index)
        step.calls = symbols_.library_function(address, Address(slot.value));
    }
    steps.words += std::popcount(step.logged);
    steps.list.push_back(std::move(step));
  }
  return &steps;
}

bool Follower::note_edge(Steps& steps, Address target, RunTrace& trace) const {
  const bool is_first = std::exchange(steps.last_run, runs_) != runs_;
  if (is_first) steps.targets.clear();
  const Instruction& last = steps.list.back().instruction;
  if ((last.flow == Flow::kConditionalJump || last.flow == Flow::kIndirectJump) &&
      target != Address() && std::ranges::find(steps.targets, target) == steps.targets.end()) {
    steps.targets.push_back(target);
    trace.edges.emplace_back(last.address, target);
  }
  return is_first;
}

RunTrace Follower::skim(const Seed& seed, const Input& input) {
  const NativeRun& run = runner_.run(seed, input);
  ++runs_;
  RunTrace trace{run.failure, run.returned, run.is_cut};
  std::span<const uint64_t> log = run.log;
  while (Steps* steps = take_block(log)) {
    log = log.subspan(std::min(log.size(), steps->words));
    trace.instruction_count += steps->list.size();
    note_edge(*steps, next_block(log), trace);
  }
  return trace;
}

RunTrace Follower::follow(const Seed& seed, const Input& input) {
  const NativeRun& run = runner_.run(seed, input);
  ++runs_;
  RunTrace trace{run.failure, run.returned, run.is_cut};
  Walk walk(*this, trace);
  Machine& machine = walk.machine;
  seed.install(input, runner_.call(), machine);
  std::span<const uint64_t> log = run.log;
  while (Steps* steps = take_block(log)) {
    const Address next = next_block(log.subspan(std::min(log.size(), steps->words)));
    if (!walk.is_in_library() && note_edge(*steps, next, trace)) {
      for (const Step& step : steps->list)
        trace.instructions.emplace_back(step.instruction.address);
    }
    if (!walk.run_block(*steps, log, next)) break;
  }
  if (!run.failure && !run.is_cut) decide_result(machine, program_.function, input);
  // If the run faulted, the last step's unknown value was the faulting access, which is no
  // approximation.
  if (run.failure) trace.approximations.erase(walk.last_approximated);
  trace.is_cut |= machine.decisions.is_cut();
  // A fault may come anywhere in the last block, so its position is part of the path's identity.
  const uint64_t ending =
      run.failure ? mixed(walk.steps_followed, static_cast<uint64_t>(run.failure->status)) : 0;
  trace.path = mixed(machine.decisions.path(), ending);
  trace.sort_key = machine.decisions.sort_key();
  trace.decisions = std::move(machine.decisions.list());
  trace.touches = std::move(machine.touches);
  trace.null_tests = std::move(machine.null_tests);
  return trace;
}

}  // namespace microflow
