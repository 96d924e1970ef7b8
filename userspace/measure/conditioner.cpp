#include "replay/conditioner.h"

#include <cpuid.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <set>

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
    // In order, the prefetchers make a whole sweep as quick as a fraction of its sets.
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
  std::set<Address> shared_pages;  // with lines that other calls touch

  const std::vector<Address>& in(Level level) const { return lines.at(static_cast<size_t>(level)); }

  std::set<Address> loaded_pages() const {
    std::set<Address> pages;
    for (const auto* loaded : {&in(Level::kL1), &in(Level::kL2), &in(Level::kL3), &warm_code}) {
      for (const Address line : *loaded) pages.insert(line.page());
    }
    return pages;
  }
};

Placement place_lines(const Footprint& footprint, const Conditions& conditions,
                      std::mt19937_64& random) {
  std::vector<Line> lines(footprint.lines.begin(),
                          footprint.lines.begin() +
                              static_cast<ptrdiff_t>(std::min(footprint.lines.size(), kMostLines)));
  // Also so that loading them trains no prefetcher.
  std::ranges::shuffle(lines, random);
  if (conditions.evicts_rare_lines) std::ranges::stable_sort(lines, {}, &Line::popularity);
  const auto code_count = static_cast<size_t>(std::ranges::count(lines, true, &Line::is_code));
  const std::array counts = {lines.size() - code_count, code_count};
  std::array<size_t, 2> ranks{};
  Placement placement;
  for (const Line& line : lines) {
    if (line.popularity != 1) placement.shared_pages.insert(line.address.page());
    const size_t kind = line.is_code ? 1 : 0;
    double position = std::uniform_real_distribution()(random);
    if (conditions.evicts_rare_lines)
      position =
          (position + static_cast<double>(ranks.at(kind)++)) / static_cast<double>(counts.at(kind));
    const bool has_rule = line.source >= 0 && line.source < std::ssize(conditions.rules);
    const Level level = (has_rule       ? conditions.rules[line.source].residency
                         : line.is_code ? conditions.code
                                        : conditions.data)
                            .level_at(position);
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
  const Placement placement = place_lines(footprint, conditions, random);
  const bool is_tlb_cold = happens(conditions.cold_tlb_share);
  Plan plan;
  const bool scrubs =
      happens(conditions.branches == Branches::kCold ? 1 : conditions.cold_branch_share);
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
  // Only running code puts it in L1; this at least undoes a sweep of L2.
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
  const auto install = [&](Address address, Bytes code, const Bytes& repeated, size_t count) {
    for (size_t index = 0; index < count; ++index)
      code.insert(code.end(), repeated.begin(), repeated.end());
    code.push_back(0xc3);
    const AddressRange range{address, (address + code.size()).page() + kPageSize};
    runner.map(range);
    runner.write(address, code);
    runner.protect(range, PROT_READ | PROT_EXEC);
  };
  // rdtsc; imul rax, rax, an odd number; then many times: rol rax, 1; jc next; jmp next
  install(kScrubber, {0x0f, 0x31, 0x48, 0x69, 0xc0, 0xb1, 0x79, 0x37, 0x9e},
          {0x48, 0xd1, 0xc0, 0x72, 0x02, 0xeb, 0x00}, kScrubberBranches);
  // add rax, rdx: a register, since some CPUs add constants in no time.
  install(kCycleChain, {}, {0x48, 0x01, 0xd0}, kCycleChainLength);

  // Written, or they would all be the same page of zeroes.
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
