#include "explain/core/load_store_unit.h"

#include <algorithm>

#include "explain/core/memory_hierarchy.h"

namespace microflow {

Cycle latency_of(Level level, const CoreParameters& core) {
  return core.load_latency[static_cast<size_t>(level)];
}

Cycle translation_latency(const LineMiss& miss, const CoreParameters& core) {
  if (miss.translation == TlbResult::kFirstTlb) return 0;
  if (miss.translation == TlbResult::kSecondTlb) return core.second_tlb_latency;
  return std::max(core.page_walk_latency, miss.has_cold_page_table ? core.cold_walk_latency : 0);
}

LoadStoreUnit::LoadStoreUnit(const DecodedCall& call, const Outcomes& outcomes,
                             const CoreParameters& core, RecentSteps& steps,
                             const RegisterTimes& registers, WrongPathRemains& remains,
                             const std::set<Address>* cached_lines)
    : call_(call),
      core_(core),
      steps_(steps),
      registers_(registers),
      remains_(remains),
      cached_lines_(cached_lines),
      later_accesses_(call.accesses),
      later_misses_(outcomes.data_misses),
      load_entries_(core.load_queue),
      stores_(core),
      has_overtaken_(call.instructions.size()),
      miss_buffers_(core.miss_buffers),
      page_walkers_(core.page_walkers) {}

// Returns the unit that was freed most recently before `cycle`, or else the next to be freed. Steps
// are modelled in program order, not in time order, so this leaves the units that were freed
// earlier to younger steps that are ready sooner.
LoadStoreUnit::Pending& LoadStoreUnit::first_free(std::vector<Pending>& units, Cycle cycle) {
  return *std::ranges::min_element(units, {}, [&](const Pending& unit) {
    return unit.done <= cycle ? cycle - unit.done : unit.done;
  });
}

void LoadStoreUnit::admit(StepIndex step) {
  own_ = take_items_of(step, later_accesses_);
  Arrival& dispatch = steps_[step][Stage::kDispatch];
  if (std::ranges::any_of(own_, &Access::reads))
    wait_for(dispatch, load_entries_[load_count_ % load_entries_.size()]);
  if (std::ranges::any_of(own_, &Access::writes)) stores_.wait_for_entry(dispatch);
}

void LoadStoreUnit::keep_order(StepIndex step) {
  if (has_overtaken_[call_.steps[step]])
    wait_for(steps_[step][Stage::kAddress], last_store_address_);
}

void LoadStoreUnit::translate(StepIndex step, const LineMiss& miss) {
  TimedStep& timed = steps_[step];
  timed.events.data_translation = std::max(timed.events.data_translation, miss.translation);
  const Cycle start = timed[Stage::kAddress].cycle;
  Pending walk{miss.line.value() / kPageSize, step, translation_latency(miss, core_)};
  walk.done = start + walk.latency;
  if (miss.translation == TlbResult::kPageWalk) {
    Pending& walker = first_free(page_walkers_, start);
    walk.done = std::max(start, walker.done) + walk.latency;
    walker = walk;
  }
  pages_[walk.number % pages_.size()] = walk;
  wait_for(timed[Stage::kTranslate], {walk.done, step, Stage::kAddress, Wait::kTlbMiss});
}

// The cycles between prefetched lines. A strided stream also pays for the lines that it skips, but
// never more than randomly scattered lines would cost.
double LoadStoreUnit::cycles_to_stream(const LineMiss& miss) const {
  const double each = core_.cycles_per_line[static_cast<size_t>(miss.level)];
  const double scattered = static_cast<double>(latency_of(miss.level, core_)) / core_.miss_buffers;
  return std::max(each, std::min(each * miss.lines_apart, scattered));
}

// A line has the same latency in every run, so that two runs differ only by what was changed.
Cycle LoadStoreUnit::fill_latency(Level level, Address line) const {
  if (level != Level::kDram) return latency_of(level, core_);
  const uint64_t hash = line.value() / kLineSize * 0x9e37'79b9'7f4a'7c15;
  const double factor = core_.dram_spread[((hash ^ hash >> 29) * 0xbf58'476d'1ce4'e5b9 >> 40) %
                                          core_.dram_spread.size()];
  return static_cast<Cycle>(factor * latency_of(level, core_));
}

void LoadStoreUnit::request(StepIndex step, const LineMiss& miss) {
  TimedStep& timed = steps_[step];
  timed.events.data_level = std::max(timed.events.data_level, miss.level);
  Arrival& start = timed[Stage::kTranslate];
  Pending fill{miss.line.value() / kLineSize, step, latency_of(miss.level, core_)};
  if (miss.prefetched_by != LineMiss::kOnDemand) {
    timed.events.was_prefetched = true;
    const Cycle asked =
        std::min(start.cycle, steps_.cycle_of(miss.prefetched_by, Stage::kTranslate, step));
    stream_cycle_ = std::max<double>(stream_cycle_ + cycles_to_stream(miss), asked + fill.latency);
    fill.done = static_cast<Cycle>(stream_cycle_);
  } else {
    fill.latency = fill_latency(miss.level, miss.line);
    Pending& buffer = first_free(miss_buffers_, start.cycle);
    if (buffer.step != step)
      wait_for(start, {buffer.done, buffer.step, Stage::kTranslate, Wait::kMissBuffer});
    fill.done = std::max(start.cycle, buffer.done) + fill.latency;
    buffer = fill;
  }
  lines_[fill.number % lines_.size()] = fill;
  own_lines_arrive_ = std::max(own_lines_arrive_, fill.done);
}

// Waits for lines that an older step missed on and that may not have arrived yet. If this step was
// ready before that one, it would really have started the miss, so the miss is charged to it.
void LoadStoreUnit::wait_for_lines(StepIndex step, const Access& access, Arrival& data) const {
  const Cycle start = steps_[step][Stage::kTranslate].cycle;
  for_each_line(access.range, [&](Address line) {
    const Pending& fill = lines_[line.value() / kLineSize % lines_.size()];
    if (fill.number != line.value() / kLineSize || fill.step == step) return;
    const bool is_own = start + fill.latency < fill.done || fill.is_speculative;
    wait_for(data, {std::min(start + fill.latency, fill.done), is_own ? step : fill.step,
                    Stage::kTranslate, Wait::kCacheMiss});
  });
}

void LoadStoreUnit::wait_for_store(StepIndex step, const Access& access,
                                   const Idealization& ideal) {
  TimedStep& timed = steps_[step];
  const StoreQueue::Store* store =
      ideal.has_no_inputs
          ? nullptr
          : stores_.newest_overlapping(access.range, timed[Stage::kTranslate].cycle);
  const bool is_forwarded =
      store != nullptr && store->range.intersect(access.range) == access.range;
  Arrival& data = timed[Stage::kLoad];
  if (!is_forwarded && !ideal.hits_cache) wait_for_lines(step, access, data);
  if (store == nullptr) return;
  timed.events.forwarding = is_forwarded ? Forwarding::kForwarded : Forwarding::kFailed;
  if (steps_.cycle_of(store->step, Stage::kAddress, step) > timed[Stage::kAddress].cycle)
    has_overtaken_[call_.steps[step]] = true;
  const Cycle delay = call_.at(step).cost.load_delay;
  if (is_forwarded || ideal.has_no_latency) {
    const bool is_free = ideal.has_no_latency || is_renamed(step, access, *store);
    wait_for(data, {store->completed + (is_free ? 0 : core_.forwarding_latency + delay),
                    store->step, Stage::kComplete, Wait::kForwarding});
  } else {
    wait_for(data, {store->written + core_.failed_forwarding_latency + delay, store->step,
                    Stage::kCommit, Wait::kFailedForwarding});
  }
}

// Whether memory renaming applies. The core must be able to tell that the two addresses are equal
// before it has computed either, so they must use the same, unchanged registers.
bool LoadStoreUnit::is_renamed(StepIndex step, const Access& access,
                               const StoreQueue::Store& store) const {
  const InstructionCost& load = call_.at(step).cost;
  const InstructionCost& stored = call_.at(store.step).cost;
  if (!core_.renames_memory || access.range != store.range || access.range.size() < 4 ||
      load.is_vector || stored.is_vector || load.address_inputs != stored.address_inputs)
    return false;
  return std::ranges::none_of(load.address_inputs, [&](RenamedRegister reg) {
    return reg != kRsp && registers_.is_written_since(reg, store.step);
  });
}

uint32_t LoadStoreUnit::pieces() const {
  if (own_.size() != 1 || own_.front().range.size() > kLineSize) return 1;
  const auto [start, end] = own_.front().range;
  const uint64_t alignment = own_.front().writes ? core_.store_alignment : kLineSize;
  uint32_t pieces = 0;
  for (uint64_t at = start.value(); at < end.value(); at += core_.widest_access)
    pieces += at % alignment + std::min<uint64_t>(end.value() - at, core_.widest_access) > alignment
                  ? 2
                  : 1;
  return std::clamp<uint32_t>(pieces, 1, 3);
}

void LoadStoreUnit::access(StepIndex step, const Idealization& ideal) {
  TimedStep& timed = steps_[step];
  Arrival& translated = timed[Stage::kTranslate];
  translated = steps_.after({step, Stage::kAddress}, 0, Wait::kPipeline);
  const std::span<const LineMiss> misses =
      remains_.correct(own_, take_items_of(step, later_misses_), timed.events);
  if (!own_.empty() && !ideal.hits_tlb) {
    const uint64_t page = own_.front().range.start.value() / kPageSize;
    if (const Pending& walk = pages_[page % pages_.size()]; walk.number == page) {
      wait_for(translated, {std::min(walk.done, translated.cycle + walk.latency), step,
                            Stage::kAddress, Wait::kTlbMiss});
    }
    for (const LineMiss& miss : misses) {
      if (miss.translation != TlbResult::kFirstTlb && !is_cached(miss)) translate(step, miss);
    }
  }
  own_lines_arrive_ = 0;
  for (const LineMiss& miss : misses) {
    if (miss.level != Level::kL1 && !ideal.hits_cache && !is_cached(miss)) request(step, miss);
  }

  const InstructionCost& cost = call_.at(step).cost;
  Arrival& data = timed[Stage::kLoad];
  data = steps_.after({step, Stage::kTranslate}, 0, Wait::kPipeline);
  if (cost.is_prefetch || std::ranges::none_of(own_, &Access::reads)) return;
  const Cycle hit = ideal.has_no_latency
                        ? 0
                        : core_.load_latency.front() + cost.load_delay + (pieces() > 1 ? 1 : 0);
  data = steps_.after({step, Stage::kTranslate}, hit, Wait::kCacheHit);
  if (own_lines_arrive_ > 0)
    wait_for(data,
             {own_lines_arrive_ + cost.load_delay, step, Stage::kTranslate, Wait::kCacheMiss});
  for (const Access& access : own_) {
    if (access.reads) wait_for_store(step, access, ideal);
  }
}

Cycle LoadStoreUnit::speculate(const WrongStep& step, Cycle start, WrongPathUse& use) {
  const Cycle never = std::max(start, use.resolved);
  if (step.data == Address() || start >= use.resolved) return never;
  // Takes a unit for `pending`, unless none is free in time.
  const auto occupy = [&](std::vector<Pending>& units, Pending& pending) {
    Pending& unit = first_free(units, start);
    if (std::max(start, unit.done) >= use.resolved) return false;
    pending.done = std::max(start, unit.done) + pending.latency;
    unit = pending;
    return true;
  };
  const LineMiss miss{.translation = remains_.translation_of(step),
                      .has_cold_page_table = step.has_cold_page_table};
  Pending walk{step.data.value() / kPageSize, use.branch, translation_latency(miss, core_), 0,
               true};
  walk.done = start + walk.latency;
  if (miss.translation == TlbResult::kPageWalk) {
    if (!occupy(page_walkers_, walk)) return never;
    ++use.page_walks;
  }
  if (!step.is_mapped) return never;
  remains_.touch_page(step.data, miss.translation);
  Pending& known_walk = pages_[walk.number % pages_.size()];
  if (miss.translation != TlbResult::kFirstTlb) known_walk = walk;
  if (known_walk.number == walk.number) start = std::max(start, known_walk.done);

  const Level level = remains_.level_of(step);
  Pending fill{step.data.value() / kLineSize, use.branch, fill_latency(level, step.data), 0, true};
  Pending& known_fill = lines_[fill.number % lines_.size()];
  if (level != Level::kL1) {
    if (!occupy(miss_buffers_, fill)) return never;
    known_fill = fill;
  }
  remains_.touch_line(step.data, level);
  return std::max(start + core_.load_latency.front(),
                  known_fill.number == fill.number ? known_fill.done : 0);
}

void LoadStoreUnit::commit(StepIndex step) {
  const TimedStep& timed = steps_[step];
  const Arrival freed = steps_.after({step, Stage::kCommit}, 1, Wait::kLoadQueue);
  if (std::ranges::any_of(own_, &Access::reads))
    load_entries_[load_count_++ % load_entries_.size()] = freed;
  for (const Access& access : own_) {
    if (!access.writes) continue;
    wait_for(last_store_address_, steps_.after({step, Stage::kAddress}, 1, Wait::kStoreAddress));
    stores_.add({access.range, step, timed[Stage::kComplete].cycle},
                std::max(freed.cycle, own_lines_arrive_));
  }
}

}  // namespace microflow
