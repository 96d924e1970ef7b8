#include "measure/conditioner.h"

#include <cpuid.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "binary/x86/assembler.h"

namespace microflow {
namespace {

using runner::Action;

constexpr Address kScrubber(runner::kToolsAddress);
constexpr Address kCycleChain = kScrubber + (1 << 20);
constexpr Address kTlbLever = kScrubber + (2 << 20);
constexpr Address kSweepBuffer = kScrubber + (4 << 20);

// More than a branch target buffer holds.
constexpr size_t kScrubberBranches = 8192;
// Actions must fit in one batch. A call with more lines than this outgrows any L2 anyway.
constexpr size_t kMostLines = 65536;
constexpr uint32_t kMostCallsOfRareLine = 8;

// Replacement is not quite least-recently-used, so it takes more than the cache holds.
uint64_t sweep_size(Level target) {
  const auto size = [](int name, int64_t otherwise) {
    const int64_t known = ::sysconf(name);
    return static_cast<uint64_t>(
        std::clamp<int64_t>(known > 0 ? known : otherwise, 16 << 10, 4 << 20));
  };
  static const uint64_t kL1 = size(_SC_LEVEL1_DCACHE_SIZE, 48 << 10);
  static const uint64_t kL2 = size(_SC_LEVEL2_CACHE_SIZE, 2 << 20);
  return 3 * (target == Level::kL2 ? kL1 : kL2);
}

Action flush_action() {
  static const bool kHasUnordered = [] {
    std::array<unsigned, 4> leaf{};
    return __get_cpuid_count(7, 0, &leaf[0], &leaf[1], &leaf[2], &leaf[3]) != 0 &&
           (leaf[1] & bit_CLFLUSHOPT) != 0;
  }();
  return kHasUnordered ? Action::kFlushUnordered : Action::kFlush;
}

class Plan {
 public:
  void add(Action action, Address address = Address()) {
    words_.push_back((address.value() & ~runner::kActionMask) | static_cast<uint64_t>(action));
  }
  void add(Action action, const std::vector<Address>& lines) {
    for (const Address line : lines) add(action, line);
    if (!lines.empty()) add(Action::kSettle);
  }

  void leave_in(Level level, const std::vector<Address>& lines, Recipe recipe) {
    if (lines.empty()) return;
    if (recipe == Recipe::kPrefetch) {
      add(flush_action(), lines);
      return add(level == Level::kL2 ? Action::kPrefetchToL2 : Action::kPrefetchToL3, lines);
    }
    add(Action::kLoad, lines);
    if (recipe == Recipe::kDemote) return add(Action::kDemote, lines);
    LineMask offsets = 0;
    for (const Address line : lines) offsets |= LineMask{1} << line.page_offset() / kLineSize;
    // With many sets to evict, sweep the whole buffer: the prefetchers make a sequential sweep just
    // as quick.
    if (recipe == Recipe::kSweepCache || std::popcount(offsets) > 16) {
      sweep(kSweepBuffer, sweep_size(level) / kLineSize, kLineSize);
      offsets = 0;
    }
    for (; offsets != 0; offsets &= offsets - 1) {
      sweep(kSweepBuffer + std::countr_zero(offsets) * kLineSize, sweep_size(level) / kPageSize,
            kPageSize);
    }
    add(Action::kSettle);
  }

  void sweep_l2() { sweep(kSweepBuffer, sweep_size(Level::kL3) / kLineSize, kLineSize); }
  Actions take() { return std::move(words_); }

 private:
  void sweep(Address start, uint64_t count, uint64_t stride) {
    add(Action::kSweep, start);
    words_.push_back(count << 32 | stride);
  }

  Actions words_;
};

struct Placement {
  std::array<std::vector<Address>, kLevelNames.size()> lines;  // by level
  std::vector<Address> warm_code;
  std::vector<Address> evicted_code;
  std::vector<Address> rare_in_dram;
  std::set<Address> shared_pages;  // pages with lines that other calls touch

  const std::vector<Address>& in(Level level) const { return lines.at(static_cast<size_t>(level)); }

  std::set<Address> loaded_pages() const {
    std::set<Address> pages;
    for (const auto* loaded : {&in(Level::kL1), &in(Level::kL2), &in(Level::kL3), &warm_code}) {
      for (const Address line : *loaded) pages.insert(line.page());
    }
    return pages;
  }
};

// Gives each line a position between 0 and 1, of which the lowest are evicted first. It depends
// only on the line and on the recorded build's lines, so that every build gets the same state.
class EvictionOrder {
 public:
  EvictionOrder(const std::vector<Line>& recorded, const Conditions& conditions, uint64_t seed)
      : follows_profile_(conditions.follows_profile), seed_(seed) {
    if (!conditions.evicts_rare_lines) return;
    for (const Line& line : recorded) keys_.at(line.is_code ? 1 : 0).push_back(key_of(line));
    for (std::vector<Key>& keys : keys_) std::ranges::sort(keys);
  }

  double position_of(const Line& line) const {
    const std::vector<Key>& keys = keys_.at(line.is_code ? 1 : 0);
    const double chance = std::ldexp(static_cast<double>(hash_of(line, 1) >> 11), -53);
    if (keys.empty()) return chance;
    const auto rank =
        std::min(std::ranges::lower_bound(keys, key_of(line)) - keys.begin(), std::ssize(keys) - 1);
    return (static_cast<double>(rank) + chance) / static_cast<double>(keys.size());
  }

 private:
  using Key = std::tuple<float, uint32_t, uint64_t>;

  uint64_t hash_of(const Line& line, uint64_t use) const {
    return XXH3_64bits_withSeed(&line.address, sizeof line.address, seed_ + use);
  }
  Key key_of(const Line& line) const {
    return {follows_profile_ ? -line.stall : 0, line.popularity, hash_of(line, 0)};
  }

  bool follows_profile_;
  uint64_t seed_;
  std::array<std::vector<Key>, 2> keys_;  // of data, and of code
};

// Code and data compete for L2 and L3. So if a line has been driven out of one of those, then so
// have the lines of either kind that far fewer calls touch.
void share_outer_caches(const std::vector<Line>& lines, std::vector<Level>& levels) {
  constexpr uint32_t kFarFewer = 4;
  for (const Level level : {Level::kL3, Level::kDram}) {
    uint32_t most_popular = 0;
    for (size_t index = 0; index < lines.size(); ++index) {
      if (levels[index] >= level) most_popular = std::max(most_popular, lines[index].popularity);
    }
    for (size_t index = 0; index < lines.size(); ++index) {
      if (kFarFewer * lines[index].popularity < most_popular)
        levels[index] = std::max(levels[index], level);
    }
  }
}

Placement place_lines(const Footprint& footprint, const Conditions& conditions,
                      std::mt19937_64& random) {
  const EvictionOrder order(footprint.recorded_lines ? *footprint.recorded_lines : footprint.lines,
                            conditions, random());
  std::vector<Line> lines(footprint.lines.begin(),
                          footprint.lines.begin() +
                              static_cast<ptrdiff_t>(std::min(footprint.lines.size(), kMostLines)));
  // The random order also keeps the loads from training a prefetcher.
  std::ranges::shuffle(lines, random);
  std::vector<Level> levels;
  for (const Line& line : lines) {
    const double position = order.position_of(line);
    const bool has_rule = line.source >= 0 && line.source < std::ssize(conditions.rules);
    levels.push_back((has_rule       ? conditions.rules[line.source].residency
                      : line.is_code ? conditions.code
                                     : conditions.data)
                         .level_at(position));
  }
  if (conditions.evicts_rare_lines && !conditions.only_flushes) share_outer_caches(lines, levels);
  Placement placement;
  for (size_t index = 0; index < lines.size(); ++index) {
    const Line& line = lines[index];
    Level level = line.is_code && conditions.spares_code ? Level::kL1 : levels[index];
    if (line.is_converted && level != Level::kL1) {
      level = std::clamp(
          static_cast<Level>(static_cast<int>(level) + conditions.shift_of_converted_lines),
          Level::kL2, Level::kDram);
    }
    if (line.popularity != 1) placement.shared_pages.insert(line.address.page());
    if (level == Level::kDram && line.popularity <= kMostCallsOfRareLine)
      placement.rare_in_dram.push_back(line.address);
    if (line.is_code && level == Level::kL1) {
      placement.warm_code.push_back(line.address);
      continue;
    }
    if (line.is_code && level != Level::kDram) placement.evicted_code.push_back(line.address);
    placement.lines.at(static_cast<size_t>(level)).push_back(line.address);
  }
  return placement;
}

}  // namespace

const char* name_of(Recipe recipe) {
  static constexpr std::array kNames = {"prefetch", "cldemote", "eviction sets", "a sweep"};
  return kNames.at(static_cast<size_t>(recipe));
}

Preparation plan_actions(const Footprint& footprint, const Conditions& conditions, Recipes recipes,
                         std::mt19937_64& random) {
  const auto happens = [&](double share) {
    return std::uniform_real_distribution()(random) < share;
  };
  // These are drawn first, so that they do not depend on how many lines a build has.
  const bool is_tlb_cold = happens(conditions.cold_tlb_share);
  const bool scrubs =
      happens(conditions.branches == Branches::kCold ? 1 : conditions.cold_branch_share);
  const bool wants_sweep = happens(conditions.cold_page_table_share);
  const Placement placement = place_lines(footprint, conditions, random);
  if (conditions.only_flushes)
    return {.flushed_early = placement.rare_in_dram, .wants_sweep = wants_sweep};
  Plan plan;
  if (scrubs) plan.add(Action::kRun, kScrubber);
  std::vector<Address> flushed_last;
  std::vector<Address> flushed_first;
  std::vector<Address> flushed_early;
  if (is_tlb_cold && conditions.cold_page_table_share > 0) {
    const std::set<Address> loaded = placement.loaded_pages();
    for (const Address line : placement.in(Level::kDram)) {
      const bool may_return = loaded.contains(line.page()) || footprint.frame.contains(line);
      const bool is_early = !placement.shared_pages.contains(line.page()) &&
                            happens(conditions.cold_page_table_share);
      (may_return ? flushed_last : is_early ? flushed_early : flushed_first).push_back(line);
    }
    plan.add(flush_action(), flushed_first);
    plan.sweep_l2();
  } else {
    flushed_last = placement.in(Level::kDram);
  }
  // A flush is the only way out of the instruction cache. Loading the line as data then brings it
  // back no nearer than L2.
  plan.add(flush_action(), placement.evicted_code);
  plan.leave_in(Level::kL3, placement.in(Level::kL3), recipes.l3);
  // Only running code puts it in the L1 instruction cache. Loading it at least undoes a sweep of
  // L2.
  plan.add(Action::kLoad, placement.warm_code);
  plan.leave_in(Level::kL2, placement.in(Level::kL2), recipes.l2);
  if (!is_tlb_cold) plan.add(Action::kLoad, footprint.tlb_lines);
  plan.add(Action::kLoad, placement.in(Level::kL1));
  const AddressRange frame = footprint.frame;
  for (Address line = frame.start; line < frame.end && frame.size() <= 4 * kPageSize;
       line = line + kLineSize) {
    plan.add(Action::kPrefetchToL1, line);
  }
  // Last, since any load may bring in its neighbours.
  plan.add(flush_action(), flushed_last);
  if (is_tlb_cold) plan.add(Action::kFlushTlb, kTlbLever);
  return {plan.take(), std::move(flushed_early), scrubs};
}

void Preparation::deepen_scrub() {
  actions.insert(actions.begin(), static_cast<uint64_t>(Action::kForgetHistories));
}

Actions flushes_of(const std::vector<Address>& lines) {
  Plan plan;
  plan.add(flush_action(), lines);
  return plan.take();
}

void sweep_last_cache() {
  constexpr int64_t kMostBytes = 96 << 20;
  static const Bytes kBuffer(
      std::clamp<int64_t>(3 * ::sysconf(_SC_LEVEL3_CACHE_SIZE), kMostBytes / 4, kMostBytes), 1);
  const volatile uint8_t* bytes = kBuffer.data();
  for (size_t offset = 0; offset < kBuffer.size(); offset += kLineSize)
    static_cast<void>(bytes[offset]);
}

Address cycle_chain() { return kCycleChain; }

void install_tools(RunnerProcess& runner) {
  const auto install = [&](Address address, Assembler start, const Assembler& repeated,
                           size_t count) {
    const Bytes& code = start.append(repeated.code(), count).emit(Mnemonic::kRet).code();
    const AddressRange range{address, (address + code.size()).page() + kPageSize};
    runner.map(range);
    runner.write(address, code);
    runner.protect(range, PROT_READ | PROT_EXEC);
  };
  // The scrubber takes many branches, each on one bit of a scrambled reading of the clock.
  constexpr int64_t kOddMultiplier = -0x61c8864f;
  constexpr uint8_t kIfCarry = 2;
  Assembler branch;
  const Address next =
      branch.emit(Mnemonic::kRol, {kRax, int64_t{1}}).here() + 2 * Assembler::kShortJumpSize;
  install(kScrubber,
          Assembler().emit(Mnemonic::kRdtsc).emit(Mnemonic::kImul, {kRax, kRax, kOddMultiplier}),
          branch.short_jump_if(kIfCarry, next).short_jump(next), kScrubberBranches);
  // The chain adds a register and not a constant, since some CPUs add constants with no latency.
  install(kCycleChain, Assembler(), Assembler().emit(Mnemonic::kAdd, {kRax, kRdx}),
          kCycleChainLength);

  // Write to each page, or the kernel would back them all with the same page of zeroes.
  for (const AddressRange range :
       {AddressRange{kTlbLever, kTlbLever + runner::kTlbFlushSize},
        AddressRange{kSweepBuffer, (kSweepBuffer + sweep_size(Level::kL3)).page() + kPageSize}}) {
    runner.map(range);
    for (Address page = range.start; page < range.end; page = page + kPageSize)
      runner.write(page, bytes_of(page));
  }
  runner.flush();
}

}  // namespace microflow
