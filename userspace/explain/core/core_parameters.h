// The sizes and delays of the core that is modelled.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "measure/calibration.h"

namespace microflow {

using Cycle = uint32_t;

template <typename T>
using ByLevel = std::array<T, kLevelNames.size()>;

struct CacheShape {
  uint32_t entries = 0;  // lines or pages
  uint32_t ways = 0;
};

struct CoreParameters {
  std::string cpu;           // LLVM's name for the scheduling model
  bool is_stand_in = false;  // there is no model of the real CPU, and this is the nearest
  bool is_amd = false;

  // These four are in slots. A slot is the unit of space in the front end and the window (the
  // reorder buffer). Most instructions take one.
  uint32_t fetch_width = 0;
  uint32_t dispatch_width = 0;
  uint32_t commit_width = 0;
  uint32_t window = 0;
  // The sizes of the queues, in instructions.
  uint32_t fetch_queue = 0;
  uint32_t scheduler = 0;
  uint32_t vector_scheduler = 0;  // 0 if the core has a single scheduler
  uint32_t load_queue = 0;
  uint32_t store_queue = 0;
  uint32_t miss_buffers = 0;
  uint32_t page_walkers = 0;
  uint32_t branch_history = 64;  // in taken branches
  // How many histories the predictor tells apart for one indirect branch.
  uint32_t indirect_histories = 0;
  uint32_t widest_access = 0;    // in bytes; a wider access uses its port more than once
  uint32_t store_alignment = 0;  // a store that crosses a multiple of this uses its port twice
  Cycle call_cycles = 1;         // how long a call or a return occupies the predictor
  Cycle override_cycles = 0;     // see Prediction::kOverridden
  bool renames_memory = false;   // a load can take its value from a store's register with no delay

  CacheShape code_cache;
  CacheShape data_cache;
  CacheShape second_cache;
  CacheShape last_cache;
  CacheShape code_tlb;
  CacheShape data_tlb;
  CacheShape second_tlb;

  // Typical values, until calibrated() has measured them.
  ByLevel<Cycle> load_latency{};
  ByLevel<double> cycles_per_line{};  // when streaming lines from each level
  Cycle second_tlb_latency = 0;
  Cycle page_walk_latency = 0;
  // DRAM accesses in a cold page walk; a virtual machine also walks the host's tables.
  uint32_t cold_walk_misses = 1;
  Cycle forwarding_latency = 0;  // from a store's data to a load's result
  // From the store's write to the result of a load that it only partly covers.
  Cycle failed_forwarding_latency = 0;
  Cycle mispredict_penalty = 0;  // from a branch's result to the dispatch of the right path
};

// Fails unless `cpu` is one of the names that host_core() can give, such as "znver3" or "skylake".
CoreParameters core_named(const std::string& cpu);
CoreParameters host_core();
// Returns `core` with the costs of memory and of a misprediction measured on this thread's CPU.
CoreParameters calibrated(CoreParameters core, const Calibration& calibration, OwnCore& own_core);

}  // namespace microflow
