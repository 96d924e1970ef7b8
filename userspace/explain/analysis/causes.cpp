#include "explain/analysis/causes.h"

#include <algorithm>
#include <bit>

#include "base/text.h"

namespace microflow {
namespace {

using Remedy = CauseFinder::Remedy;

constexpr double kLeastPathShare = 0.005;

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
    case Wait::kRegisters:
    case Wait::kLoadQueue:
    case Wait::kStoreQueue: return Remedy::kWindow;
    case Wait::kMissBuffer: return Remedy::kMissBuffers;
    case Wait::kFetch:
    case Wait::kFetchQueue:
    case Wait::kDispatch:
    case Wait::kCommit: return Remedy::kWidth;
    case Wait::kCodeMiss:
    case Wait::kCodeTlbMiss:
    case Wait::kDecode:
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

template <typename Key>
const Key& key_of_largest(const std::map<Key, double>& amounts) {
  return std::ranges::max_element(amounts, {}, [](const auto& each) { return each.second; })->first;
}

}  // namespace

void CauseFinder::add(const StudiedCall& call, const CriticalPath& path) {
  port_names_ = call.decoded.port_names;
  const Attribution attribution = attribute(call.decoded, call.timeline);
  for (InstructionIndex index = 0; index < call.sampled.sites.size(); ++index) {
    const Site& site = call.sampled.sites[index];
    sites_of_lines_[site.line].insert(call.decoded.instructions[index].site);
    stalls_.culprits[site] +=
        call.sampled.weight * attribution.instructions[index].cycles(CommitState::kStalled);
  }
  for (const PathShare& share : path.shares) {
    const auto remedy = remedy_for(share.wait);
    if (!remedy) continue;
    const Site& culprit = call.sampled.sites[share.instruction];
    const DecodedInstruction& decoded = call.decoded.instructions[share.instruction];
    const double cycles = call.sampled.weight * static_cast<double>(share.cycles);
    const auto nominate = [&](Remedy chosen) {
      const uint64_t subject = chosen < Remedy::kPorts ? culprit.line
                               : chosen == Remedy::kPorts
                                   ? alternatives_to(share.longest, call.decoded)
                                   : 0;
      Nominee& nominee = nominees_[{chosen, subject}];
      nominee.cycles += cycles;
      nominee.culprits[culprit] += cycles;
      nominee.culprit_sites.insert(decoded.site);
      nominee.waits[share.wait] += cycles;
      if (chosen != Remedy::kPorts) return;
      const Site& waiter = call.site_at(share.longest.to.step);
      const auto later = call.iterations_between(share.longest.culprit(), share.longest.to.step);
      if (later > 0 || waiter.line != culprit.line) nominee.delayed[{waiter.code, later}] += cycles;
    };
    nominate(*remedy);
    // An instruction that holds a miss buffer has missed the cache, so nominate that miss too.
    if (remedy == Remedy::kMissBuffers) nominate(Remedy::kCacheHits);
    if ((share.wait == Wait::kExecution || share.wait == Wait::kPort) &&
        std::ranges::any_of(decoded.cost.ports,
                            [](const PortUse& use) { return use.cycles > 2; })) {
      latency_over_hold_[decoded.site] += share.wait == Wait::kPort ? -cycles : cycles;
    }
  }
}

std::vector<PricedCause> CauseFinder::nominees(size_t most) const {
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
  chosen.emplace_back(Key{Remedy::kWindow, 0}, stalls_);
  std::vector<PricedCause> causes;
  causes.reserve(chosen.size());
  for (const auto& [key, nominee] : chosen) causes.push_back(describe(key, nominee));
  return causes;
}

// Finds the source line with the most cycles, its instruction with the most, and the library calls
// in which most of them are. It puts the place, as in " at list.c:12", into `what`.
RankedCause CauseFinder::locate(const std::map<Site, double>& culprits) const {
  constexpr double kMost = 0.7;
  std::map<uint32_t, double> lines;
  for (const auto& [site, cycles] : culprits) lines[site.line] += cycles;
  RankedCause cause{.line = key_of_largest(lines)};
  const ExplainedLine& line = result_.lines[cause.line];
  std::map<CodeIndex, double> instructions;
  std::map<std::string, double> calls;
  for (const auto& [site, cycles] : culprits) {
    if (site.line != cause.line) continue;
    instructions[site.code] += cycles;
    if (site.callee != nullptr) calls[spell_library_call(*site.callee, line.text)] += cycles;
  }
  cause.instruction = key_of_largest(instructions);
  std::vector<std::string> names;
  double named = 0;
  while (!calls.empty() && names.size() < 2 && named <= kMost * lines[cause.line]) {
    const auto largest = calls.extract(key_of_largest(calls));
    names.push_back(largest.key());
    named += largest.mapped();
  }
  if (named > lines[cause.line] / 2) cause.library_call = join(names, " and ");
  cause.what = fmt::format(
      "{} at {}", cause.library_call.empty() ? "" : " in " + cause.library_call, line.place);
  return cause;
}

const char* CauseFinder::name_of_ports(PortMask ports) const {
  for (; ports != 0; ports &= ports - 1) {
    if (port_names_.at(std::countr_zero(ports)).find("Div") != std::string::npos)
      return "the divider";
  }
  return "its execution ports";
}

// Code that the scenario leaves alone may still miss, if there is too much of it.
const char* CauseFinder::code_trouble(const Nominee& nominee) const {
  switch (key_of_largest(nominee.waits)) {
    case Wait::kCodeTlbMiss: return "TLB misses on code";
    case Wait::kLateBranch: return "jumps and calls that the predictor has forgotten";
    case Wait::kDecode: return "code that has to be decoded again";
    default:
      return is_code_evicted_ ? "cold code" : "code that does not stay in the instruction cache";
  }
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
  PricedCause priced{locate(nominee.culprits)};
  RankedCause& cause = priced.cause;
  const ExplainedInstruction& chief = result_.instructions[cause.instruction];
  const std::set<uint64_t>& line = sites_of_lines_.at(cause.line);
  // The names of a library's variables mean nothing to its user.
  const std::string on_variable =
      chief.variable.empty() || chief.is_library ? "" : " on " + chief.variable;
  const auto say = [&](Wait wait, const std::string& what, const char* remedy,
                       const std::string& more = "") {
    cause.kind = kind_of(wait);
    cause.what = what + cause.what + more;
    cause.remedy = remedy;
  };
  Counterfactual& change = priced.counterfactual;
  switch (key.first) {
    case Remedy::kCacheHits:
      change.cache_hits = line;
      if (cause.library_call.empty()) cause.struct_name = chief.struct_name;
      if (is_cold_data(cause.line)) change.tlb_hits = line;
      say(Wait::kCacheMiss, "cache misses" + on_variable, "those loads hit");
      break;
    case Remedy::kTlbHits:
      say(Wait::kTlbMiss, "TLB misses" + on_variable, "the pages were in the TLB");
      change.tlb_hits = line;
      break;
    case Remedy::kPredicted:
      say(Wait::kMispredict, "mispredicted branches", "they were predicted");
      change.predicted = line;
      break;
    case Remedy::kNoLatency:
      say(Wait::kExecution, "the latency of " + chief.mnemonic() + on_variable,
          "that line's results took no time");
      change.without_latency = line;
      // A divide that took no time would not hold the divider either.
      for (const auto& [site, cycles] : latency_over_hold_) {
        if (cycles > 0 && line.contains(site)) change.without_ports.insert(site);
      }
      break;
    case Remedy::kNoStoreWait:
      say(Wait::kFailedForwarding, "waiting for an earlier store" + on_variable,
          "the load waited for nothing");
      change.without_inputs = nominee.culprit_sites;
      break;
    case Remedy::kPorts:
      say(Wait::kPort, "the " + chief.mnemonic(), "nothing had to wait for that",
          fmt::format(", which keeps {} busy", name_of_ports(key.second)));
      change.unlimited_ports = key.second;
      break;
    case Remedy::kWindow:
      say(Wait::kWindow, "a reorder buffer that fills behind the " + chief.mnemonic(),
          "that buffer and its queues had no limit");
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
      say(Wait::kCodeMiss, fmt::format("{}, above all", code_trouble(nominee)),
          "all the code were warm");
      change.has_warm_code = true;
      break;
  }
  if (!nominee.delayed.empty()) {
    const auto& [waiter, later] = key_of_largest(nominee.delayed);
    cause.delayed = {waiter, later};
  }
  return priced;
}

PricedCause CauseFinder::layout_cause(const Packing& packing) const {
  const StructUse& use = packing.use;
  RankedCause cause = locate({{packing.chief, 1}});
  cause.kind = "layout";
  cause.struct_name = use.name;
  cause.what = fmt::format("the layout of {}, of whose {} bytes the calls use {}, above all at {}",
                           use.name, use.size, use.touched_size(), result_.lines[cause.line].place);
  cause.remedy = "it had only those members";
  return {cause, {.cached_lines = packing.spared_lines}};
}

}  // namespace microflow
