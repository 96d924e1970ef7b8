// Times each access: its queue entry, its translation, and its data from a cache or a store.
#pragma once

#include <span>

#include "mfir/store_queue.h"

namespace microflow {

Cycle latency_of(Level level, const CoreParameters& core);
Cycle translation_latency(const LineMiss& miss, const CoreParameters& core);

class LoadStoreUnit {
 public:
  LoadStoreUnit(const DecodedCall& call, const Outcomes& outcomes, const CoreParameters& core,
                RecentSteps& steps, const RegisterTimes& registers);

  // In this order, for each step. The first puts off Stage::kDispatch until the queues have room.
  void admit(StepIndex step);
  // Puts off Stage::kAddress, if this is a load that may not overtake stores.
  void keep_order(StepIndex step);
  // Fills in Stage::kTranslate and Stage::kLoad.
  void access(StepIndex step, const Relief& relief);
  void commit(StepIndex step);

  // Of the admitted step.
  std::span<const Access> accesses() const { return own_; }
  // How often it takes its memory ports.
  uint32_t pieces() const;

 private:
  // A miss buffer, a page walker, or a line or translation on its way.
  struct Pending {
    uint64_t number = 0;
    StepIndex step = 0;
    Cycle latency = 0;
    Cycle done = 0;
  };
  using PendingTable = std::array<Pending, 251>;

  static Pending& first_free(std::vector<Pending>& units, Cycle cycle);
  void translate(StepIndex step, const LineMiss& miss);
  double cycles_to_stream(const LineMiss& miss) const;
  void request(StepIndex step, const LineMiss& miss);
  void wait_for_lines(StepIndex step, const Access& access, Arrival& data) const;
  void wait_for_store(StepIndex step, const Access& access, const Relief& relief);
  bool is_renamed(StepIndex step, const Access& access, const StoreQueue::Store& store) const;

  const DecodedCall& call_;
  const CoreParameters& core_;
  RecentSteps& steps_;
  const RegisterTimes& registers_;
  std::span<const Access> later_accesses_;
  std::span<const LineMiss> later_misses_;
  std::span<const Access> own_;
  Cycle own_lines_arrive_ = 0;

  std::vector<Arrival> load_entries_;  // a ring of when each is free
  uint64_t load_count_ = 0;
  StoreQueue stores_;
  Arrival last_store_address_;
  std::vector<bool> has_overtaken_;  // by InstructionIndex
  std::vector<Pending> miss_buffers_;
  std::vector<Pending> page_walkers_;
  PendingTable lines_{};
  PendingTable pages_{};
  double stream_cycle_ = 0;  // when the last prefetched line came
};

}  // namespace microflow
