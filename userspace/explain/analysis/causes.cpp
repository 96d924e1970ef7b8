#include "explain/analysis/causes.h"

#include <algorithm>
#include <bit>

#include "base/text.h"

namespace microflow {
namespace {

using Remedy = CauseFinder::Remedy;

// Limits the steps modelled for all nominees together, since each costs a run of every call.
constexpr uint64_t kPricingSteps = 40'000'000;
constexpr size_t kLeastNominees = 4;
constexpr size_t kMostNominees = 24;
constexpr double kLeastPathShare = 0.005;
constexpr double kLeastGain = 0.01;
constexpr size_t kMostCauses = 10;

std::optional<Remedy> remedy_for(Wait wait) {
  switch (wait) {
    case Wait::kCacheMiss: return Remedy::kCacheHits;
    case Wait::kTlbMiss: return Remedy::kTlbHits;
    case Wait::kMispredict: return Remedy::kPredicted;
    case Wait::kExecution:
    case Wait::kCacheHit:
    case Wait::kForwarding: return Remedy::kNoLatency;
    case Wait::kStoreAddress:
    case Wait::kFailedForwarding: return Remedy::kNoStoreWait;
    case Wait::kPort: return Remedy::kPorts;
    case Wait::kWindow:
    case Wait::kScheduler:
    case Wait::kLoadQueue:
    case Wait::kStoreQueue: return Remedy::kWindow;
    case Wait::kMissBuffer: return Remedy::kMissBuffers;
    case Wait::kFetch:
    case Wait::kFetchQueue:
    case Wait::kDispatch:
    case Wait::kCommit: return Remedy::kWidth;
    case Wait::kCodeMiss:
    case Wait::kCodeTlbMiss:
    case Wait::kLateBranch: return Remedy::kWarmCode;
    default: return std::nullopt;
  }
}

// The ports to make unlimited in order to remove this wait: those that the waiting instruction
// could have used instead, and those of its other uses that have no more ports to choose from. The
// latter matter because LLVM may list a multiplier separately from the port that it is on.
PortMask alternatives_to(const WaitEdge& edge, const DecodedCall& call) {
  const InstructionCost& cost = call.at(edge.to.step).cost;
  PortMask ports = PortMask{1} << edge.port.value_or(0);
  for (const auto* uses : {&cost.ports, &cost.memory_ports}) {
    const auto contended =
        std::ranges::find_if(*uses, [&](const PortUse& use) { return (use.ports & ports) != 0; });
    if (contended == uses->end()) continue;
    for (const PortUse& use : *uses)
      ports |= std::popcount(use.ports) <= std::popcount(contended->ports) ? use.ports : 0;
    break;
  }
  return ports;
}

}  // namespace

double mean_model_cycles(const std::vector<const SampledCall*>& calls,
                         const std::vector<Outcomes>& outcomes, const CoreParameters& core,
                         const Counterfactual& counterfactual) {
  double cycles = 0;
  for (size_t index = 0; index < calls.size(); ++index) {
    const SampledCall& call = *calls[index];
    if (call.weight > 0)
      cycles += call.weight * count_cycles(call.decoded, outcomes[index], core, counterfactual);
  }
  return cycles;
}

void CauseFinder::add(const StudiedCall& call, const CriticalPath& path) {
  port_names_ = call.decoded.port_names;
  for (const PathShare& share : path.shares) {
    const auto remedy = remedy_for(share.wait);
    if (!remedy) continue;
    const CodeIndex culprit = call.code[share.instruction];
    const double cycles = call.sampled.weight * static_cast<double>(share.cycles);
    const auto nominate = [&](Remedy chosen) {
      const uint64_t subject = chosen < Remedy::kPorts ? result_.instructions[culprit].line
                               : chosen == Remedy::kPorts
                                   ? alternatives_to(share.longest, call.decoded)
                                   : 0;
      Nominee& nominee = nominees_[{chosen, subject}];
      nominee.cycles += cycles;
      nominee.culprits[culprit] += cycles;
      if (chosen != Remedy::kPorts) return;
      const CodeIndex waiter = call.code_at(share.longest.to.step);
      const auto later = call.iterations_between(share.longest.culprit(), share.longest.to.step);
      if (later > 0 || result_.instructions[waiter].line != result_.instructions[culprit].line)
        nominee.delayed[{waiter, later}] += cycles;
    };
    nominate(*remedy);
    // An instruction that holds a miss buffer has missed the cache, so nominate that miss too.
    if (remedy == Remedy::kMissBuffers) nominate(Remedy::kCacheHits);
    const DecodedInstruction& decoded = call.decoded.instructions[share.instruction];
    if ((share.wait == Wait::kExecution || share.wait == Wait::kPort) &&
        std::ranges::any_of(decoded.cost.ports,
                            [](const PortUse& use) { return use.cycles > 2; })) {
      latency_over_hold_[decoded.instruction.address] +=
          share.wait == Wait::kPort ? -cycles : cycles;
    }
  }
}

std::vector<std::pair<CauseFinder::Key, CauseFinder::Nominee>> CauseFinder::nominees(
    size_t most) const {
  std::vector<std::pair<Key, Nominee>> chosen(nominees_.begin(), nominees_.end());
  std::erase_if(chosen, [&](const auto& each) {
    return each.first.first == Remedy::kWindow ||
           each.second.cycles < kLeastPathShare * result_.cycles.total();
  });
  std::ranges::stable_sort(chosen, std::greater(),
                           [](const auto& each) { return each.second.cycles; });
  chosen.resize(std::min(chosen.size(), most - 1));
  // The window is always a nominee. It fills up behind the instructions that stall commit, so those
  // are its culprits.
  Nominee window;
  for (CodeIndex index = 0; index < result_.instructions.size(); ++index)
    window.culprits[index] = result_.instructions[index].cycles.stalled;
  chosen.emplace_back(Key{Remedy::kWindow, 0}, std::move(window));
  return chosen;
}

// Finds the source line with the most cycles, and returns its instruction with the most.
CodeIndex CauseFinder::chief_culprit(const Nominee& nominee) const {
  std::map<uint32_t, double> lines;
  for (const auto& [index, cycles] : nominee.culprits)
    lines[result_.instructions[index].line] += cycles;
  return std::ranges::max_element(nominee.culprits, {},
                                  [&](const auto& each) {
                                    return std::pair(lines[result_.instructions[each.first].line],
                                                     each.second);
                                  })
      ->first;
}

std::string CauseFinder::names_of(PortMask ports) const {
  std::vector<std::string> names;
  for (; ports != 0; ports &= ports - 1) names.push_back(port_names_.at(std::countr_zero(ports)));
  return join(names, ", ");
}

// Whether removing this line's cache misses should remove its TLB misses too. Data that has left
// the caches has usually left the TLB as well, and keeping it cached cures both. But if the data is
// mostly cached, and only spread over too many pages, the TLB is a cause of its own.
bool CauseFinder::is_cold_data(uint32_t line) const {
  constexpr double kLeastCacheShare = 0.2;
  const double cache = nominees_.at({Remedy::kCacheHits, line}).cycles;
  const auto tlb = nominees_.find({Remedy::kTlbHits, line});
  return tlb == nominees_.end() || cache >= kLeastCacheShare * (cache + tlb->second.cycles);
}

PricedCause CauseFinder::describe(Key key, const Nominee& nominee) const {
  PricedCause priced{{.instruction = chief_culprit(nominee)}};
  const ExplainedInstruction& chief = result_.instructions[priced.cause.instruction];
  std::set<uint64_t> line;
  for (const ExplainedInstruction& instruction : result_.instructions) {
    if (instruction.line == chief.line) line.insert(instruction.address.value());
  }
  const std::string on_variable = chief.variable.empty() ? "" : " on " + chief.variable;
  const auto say = [&](Wait wait, const std::string& what, const char* remedy) {
    priced.cause.kind = kind_of(wait);
    priced.cause.what = what + " at " + chief.place();
    priced.cause.remedy = remedy;
  };
  Counterfactual& change = priced.counterfactual;
  switch (key.first) {
    case Remedy::kCacheHits:
      change.cache_hits = line;
      if (is_cold_data(chief.line)) change.tlb_hits = line;
      say(Wait::kCacheMiss, "cache misses" + on_variable, "those loads hit");
      break;
    case Remedy::kTlbHits:
      say(Wait::kTlbMiss, "TLB misses" + on_variable, "the pages were in the TLB");
      change.tlb_hits = line;
      break;
    case Remedy::kPredicted:
      say(Wait::kMispredict, "a mispredicted " + chief.mnemonic(), "it were predicted");
      change.predicted = line;
      break;
    case Remedy::kNoLatency:
      say(Wait::kExecution, "the latency of " + chief.mnemonic() + on_variable,
          "that line's results took no time");
      change.without_latency = line;
      // A divide that took no time would not hold the divider either.
      for (const auto& [address, cycles] : latency_over_hold_) {
        if (cycles > 0 && line.contains(address)) change.without_ports.insert(address);
      }
      break;
    case Remedy::kNoStoreWait:
      say(Wait::kFailedForwarding, "waiting for an earlier store" + on_variable,
          "the load waited for nothing");
      for (const auto& [index, cycles] : nominee.culprits)
        change.without_inputs.insert(result_.instructions[index].address.value());
      break;
    case Remedy::kPorts:
      say(Wait::kPort, fmt::format("{} holding {}", chief.mnemonic(), names_of(key.second)),
          "there were enough such ports");
      change.unlimited_ports = key.second;
      break;
    case Remedy::kWindow:
      say(Wait::kWindow, "a full window behind " + chief.mnemonic(),
          "the window and its queues had no limit");
      change.has_unlimited_window = true;
      break;
    case Remedy::kMissBuffers:
      say(Wait::kMissBuffer, "full miss buffers" + on_variable,
          "any number of misses could overlap");
      change.has_unlimited_miss_buffers = true;
      break;
    case Remedy::kWidth:
      say(Wait::kFetch, "the number of instructions, above all", "the core's width had no limit");
      change.has_unlimited_width = true;
      break;
    case Remedy::kWarmCode:
      say(Wait::kCodeMiss, "cold code, above all", "all the code were warm");
      change.has_warm_code = true;
      break;
  }
  const auto delayed =
      std::ranges::max_element(nominee.delayed, {}, [](const auto& each) { return each.second; });
  if (delayed != nominee.delayed.end())
    priced.cause.delayed = {delayed->first.first, delayed->first.second};
  return priced;
}

std::vector<PricedCause> CauseFinder::price(const std::vector<const SampledCall*>& calls,
                                            const std::vector<Outcomes>& outcomes,
                                            const CoreParameters& core, Progress& progress) const {
  uint64_t steps = 0;
  for (const SampledCall* call : calls) steps += call->weight > 0 ? call->decoded.steps.size() : 0;
  const auto chosen =
      nominees(std::clamp<size_t>(kPricingSteps / steps, kLeastNominees, kMostNominees));
  std::vector<PricedCause> causes;
  for (const auto& [key, nominee] : chosen) {
    progress.bar("pricing causes",
                 static_cast<double>(causes.size()) / static_cast<double>(chosen.size()));
    PricedCause& priced = causes.emplace_back(describe(key, nominee));
    priced.cause.predicted_gain =
        1 -
        mean_model_cycles(calls, outcomes, core, priced.counterfactual) / result_.cycles.total();
  }
  std::erase_if(causes,
                [](const PricedCause& each) { return each.cause.predicted_gain < kLeastGain; });
  std::ranges::stable_sort(causes, std::greater(),
                           [](const PricedCause& each) { return each.cause.predicted_gain; });
  causes.resize(std::min(causes.size(), kMostCauses));
  return causes;
}

}  // namespace microflow
