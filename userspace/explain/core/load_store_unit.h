// Times each memory access: the wait for a queue entry, the address translation, and the arrival of
// its data from a cache or from an earlier store.
#pragma once

#include <set>
#include <span>

#include "explain/core/store_queue.h"
#include "explain/core/wrong_path_remains.h"

namespace microflow {

Cycle latency_of(Level level, const CoreParameters& core);
Cycle translation_latency(const LineMiss& miss, const CoreParameters& core);

class LoadStoreUnit {
 public:
  LoadStoreUnit(const DecodedCall& call, const Outcomes& outcomes, const CoreParameters& core,
                RecentSteps& steps, const RegisterTimes& registers, WrongPathRemains& remains,
                const std::set<Address>* cached_lines);

  // Call admit(), keep_order(), access() and commit() in that order for each step. admit() delays
  // Stage::kDispatch until the load and store queues have room.
  void admit(StepIndex step);
  // Models memory dependence prediction. A load that once ran ahead of a store that it depends on
  // has its Stage::kAddress delayed until all older store addresses are known.
  void keep_order(StepIndex step);
  // Fills in Stage::kTranslate and Stage::kLoad.
  void access(StepIndex step, const Idealization& ideal);
  void commit(StepIndex step);
  // Starts a load of a wrong path in `start`, if it can before that path ends. Returns when its
  // data arrives, which for one that never starts is no sooner than that end.
  Cycle speculate(const WrongStep& step, Cycle start, WrongPathUse& use);

  // The accesses of the step that was last admitted.
  std::span<const Access> accesses() const { return own_; }
  // How many times the step uses its memory ports: more than once for a wide or split access.
  uint32_t pieces() const;

 private:
  // An operation in flight: a cache line fill or a translation, or the miss buffer or page walker
  // that it occupies.
  struct Pending {
    uint64_t number = 0;
    StepIndex step = 0;
    Cycle latency = 0;
    Cycle done = 0;
    bool is_speculative = false;  // a wrong path started it, and `step` is the branch
  };
  using PendingTable = std::array<Pending, 251>;

  static Pending& first_free(std::vector<Pending>& units, Cycle cycle);
  bool is_cached(const LineMiss& miss) const {
    return cached_lines_ != nullptr && cached_lines_->contains(miss.line);
  }
  void translate(StepIndex step, const LineMiss& miss);
  Cycle fill_latency(Level level, Address line) const;
  double cycles_to_stream(const LineMiss& miss) const;
  void request(StepIndex step, const LineMiss& miss);
  void wait_for_lines(StepIndex step, const Access& access, Arrival& data) const;
  void wait_for_store(StepIndex step, const Access& access, const Idealization& ideal);
  bool is_renamed(StepIndex step, const Access& access, const StoreQueue::Store& store) const;

  const DecodedCall& call_;
  const CoreParameters& core_;
  RecentSteps& steps_;
  const RegisterTimes& registers_;
  WrongPathRemains& remains_;
  const std::set<Address>* cached_lines_;  // see Counterfactual; it may be null
  std::span<const Access> later_accesses_;
  std::span<const LineMiss> later_misses_;
  std::span<const Access> own_;
  Cycle own_lines_arrive_ = 0;

  std::vector<Arrival> load_entries_;  // a ring that holds when each entry becomes free
  uint64_t load_count_ = 0;
  StoreQueue stores_;
  Arrival last_store_address_;
  std::vector<bool> has_overtaken_;  // by InstructionIndex; see keep_order()
  std::vector<Pending> miss_buffers_;
  std::vector<Pending> page_walkers_;
  PendingTable lines_{};
  PendingTable pages_{};
  double stream_cycle_ = 0;  // when the last prefetched line came
};

}  // namespace microflow
