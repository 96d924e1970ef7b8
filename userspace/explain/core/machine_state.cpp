#include "explain/core/machine_state.h"

#include <unordered_map>

#include "explain/core/branch_predictor.h"
#include "explain/core/call_emulator.h"
#include "explain/core/memory_hierarchy.h"
#include "explain/core/prefetcher.h"
#include "runner/protocol.h"

namespace microflow {

namespace {

// Tracks which page table entries are out of the caches. A line that was flushed early also leaves
// its page's entry in DRAM, unless another page in use has its entry in the same cache line: a walk
// for that page brings both back.
class PageTables {
 public:
  void flush(Address address) {
    TableLine& line = line_of(address);
    line.is_cold = !line.is_shared;
  }

  // Returns whether the walk had to go to DRAM.
  bool walk(Address address) {
    TableLine& line = line_of(address);
    line.is_shared |= line.page != address.page();
    return std::exchange(line.is_cold, false);
  }

  bool is_cold(Address address) const {
    const auto line = lines_.find(number_of(address));
    return line != lines_.end() && line->second.is_cold;
  }

 private:
  struct TableLine {
    Address page;  // the first page seen with an entry in this line
    bool is_shared = false;
    bool is_cold = false;
  };

  static uint64_t number_of(Address address) {
    return address.value() / kPageSize / (kLineSize / kWord);
  }
  TableLine& line_of(Address address) {
    return lines_.try_emplace(number_of(address), TableLine{address.page()}).first->second;
  }

  std::unordered_map<uint64_t, TableLine> lines_;
};

}  // namespace

struct MachineState::Parts {
  CoreParameters core;
  MemoryHierarchy memory;
  BranchPredictor predictor;
  PageTables page_tables;

  void touch(Address line, Side side, StepIndex step, Prefetcher& prefetcher,
             std::vector<LineMiss>& misses) {
    LineMiss miss{.line = line,
                  .step = step,
                  .level = memory.fetch(line, side),
                  .translation = memory.translate(line, side)};
    if (miss.translation == TlbResult::kPageWalk) miss.has_cold_page_table = page_tables.walk(line);
    if (miss.level != Level::kL1) prefetcher.see_miss(miss);
    if (miss.level != Level::kL1 || miss.translation != TlbResult::kFirstTlb)
      misses.push_back(miss);
  }

  void load(Address address) {
    memory.fetch(address, Side::kData);
    memory.translate(address, Side::kData);
  }

  // Models the runner's branch scrub. Its branches overflow the target buffer, and its code
  // overflows the instruction cache.
  void scrub(Address code) {
    predictor.scrub();
    for_each_line({code, code + core.code_cache.entries * kLineSize}, [&](Address line) {
      memory.fetch(line, Side::kCode);
      memory.has_decoded(line);
    });
  }

  WrongPath follow(const DecodedCall& call, StepIndex branch, CallEmulator& emulator) const;
  Outcomes run(const DecodedCall& call, CallEmulator* emulator);
};

WrongPath MachineState::Parts::follow(const DecodedCall& call, StepIndex branch,
                                      CallEmulator& emulator) const {
  WrongPath path{branch};
  if (!predictor.wrong_target()) return path;
  emulator.advance_to(branch + 1);
  BranchPredictor::Lookahead lookahead(predictor);
  uint64_t code_line = call.at(branch).instruction.address / kLineSize;
  emulator.speculate(*predictor.wrong_target(), [&](const DecodedInstruction& decoded,
                                                    std::optional<Address> data) {
    const Instruction& instruction = decoded.instruction;
    WrongStep& step = path.steps.emplace_back(WrongStep{&decoded});
    if (std::exchange(code_line, instruction.address / kLineSize) != code_line)
      step.code_level = memory.level_of(Address(instruction.address), Side::kCode);
    if (data && decoded.cost.loads) {
      step.data = *data;
      step.data_level = memory.level_of(*data, Side::kData);
      step.translation = memory.translation_of(*data, Side::kData);
      step.has_cold_page_table =
          step.translation == TlbResult::kPageWalk && page_tables.is_cold(*data);
      step.is_mapped =
          step.data_level == Level::kL1 || call.image->page_at(data->page()) != nullptr;
    }
    step.overwrites_return = instruction.is_call() && lookahead.would_overwrite_return();
    return path.steps.size() < core.window ? lookahead.after(instruction) : std::nullopt;
  });
  return path;
}

MachineState::MachineState(const CoreParameters& core)
    : parts_(std::make_unique<Parts>(Parts{core, MemoryHierarchy(core), BranchPredictor(core)})) {}

MachineState::MachineState(const MachineState& other)
    : parts_(std::make_unique<Parts>(*other.parts_)) {}

MachineState::~MachineState() = default;

Outcomes MachineState::run(const DecodedCall& call) { return parts_->run(call, nullptr); }

Outcomes MachineState::run_closely(const DecodedCall& call) {
  if (!call.image) return run(call);
  CallEmulator emulator(call);
  return parts_->run(call, &emulator);
}

Outcomes MachineState::Parts::run(const DecodedCall& call, CallEmulator* emulator) {
  Outcomes outcomes{.predictions = std::vector(call.steps.size(), Prediction::kRight),
                    .needs_decoding = std::vector(call.steps.size(), false)};
  if (emulator != nullptr) outcomes.at_start = memory.first_level();
  size_t wrong_steps = 0;
  bool needs_decoding = false;
  predictor.fill_history();
  Prefetcher data_prefetcher(core);
  Prefetcher code_prefetcher(core);
  Address code_line(~uint64_t{0});
  auto access = call.accesses.begin();
  for (StepIndex step = 0; step < call.steps.size(); ++step) {
    const Instruction& instruction = call.at(step).instruction;
    for_each_line({Address(instruction.address), Address(instruction.next())}, [&](Address line) {
      if (std::exchange(code_line, line) == line) return;
      touch(line, Side::kCode, step, code_prefetcher, outcomes.code_misses);
      needs_decoding = !memory.has_decoded(line);
    });
    outcomes.needs_decoding[step] = needs_decoding;
    for (; access != call.accesses.end() && access->step == step; ++access) {
      for_each_line(access->range, [&](Address line) {
        touch(line, Side::kData, step, data_prefetcher, outcomes.data_misses);
      });
      data_prefetcher.see_access(instruction.address, access->range.start, step);
    }
    if (instruction.flow == Flow::kNext || step + 1 == call.steps.size()) continue;
    // A loop within one line comes from the operation cache from its second round on.
    if (call.at(step + 1).instruction.address < instruction.address) needs_decoding = false;
    outcomes.predictions[step] =
        predictor.resolve(instruction, call.at(step + 1).instruction.address);
    if (outcomes.predictions[step] == Prediction::kWrong && emulator != nullptr &&
        step < kMostEmulatedSteps && wrong_steps < kMostEmulatedSteps)
      wrong_steps += outcomes.wrong_paths.emplace_back(follow(call, step, *emulator)).steps.size();
  }
  return outcomes;
}

void MachineState::prepare(const Preparation& preparation) {
  using runner::Action;
  for (const Address line : preparation.flushed_early) {
    place(line, Level::kDram);
    parts_->page_tables.flush(line);
  }
  const Actions& words = preparation.actions;
  for (size_t index = 0; index < words.size(); ++index) {
    const Address address(words[index] & ~runner::kActionMask);
    switch (static_cast<Action>(words[index] & runner::kActionMask)) {
      case Action::kLoad:
      case Action::kPrefetchToL1: parts_->load(address); break;
      case Action::kFlush:
      case Action::kFlushUnordered: place(address, Level::kDram); break;
      case Action::kPrefetchToL2: place(address, Level::kL2); break;
      case Action::kDemote:
      case Action::kPrefetchToL3: place(address, Level::kL3); break;
      case Action::kRun: parts_->scrub(address); break;
      case Action::kForgetHistories: forget_branches(); break;
      case Action::kFlushTlb: flush_tlbs(); break;
      case Action::kSettle: break;
      case Action::kSweep:
        const uint64_t shape = words.at(++index);
        for (uint64_t line = 0; line < shape >> 32; ++line)
          parts_->load(address + line * static_cast<uint32_t>(shape));
    }
  }
}

void MachineState::place(Address address, Level level) { parts_->memory.place(address, level); }
void MachineState::flush_tlbs() { parts_->memory.flush_tlbs(); }
void MachineState::forget_branches() { parts_->predictor = BranchPredictor(parts_->core); }

}  // namespace microflow
