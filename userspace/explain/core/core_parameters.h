// The sizes and delays of the core that is modelled.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "replay/calibration.h"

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

  // In slots: what an instruction takes of the front end and the window, usually one.
  uint32_t fetch_width = 0;
  uint32_t dispatch_width = 0;
  uint32_t commit_width = 0;
  uint32_t window = 0;
  // In instructions.
  uint32_t fetch_queue = 0;
  uint32_t scheduler = 0;
  uint32_t vector_scheduler = 0;  // 0 if there is only the one
  uint32_t load_queue = 0;
  uint32_t store_queue = 0;
  uint32_t miss_buffers = 0;
  uint32_t page_walkers = 0;
  uint32_t branch_history = 64;     // in taken branches
  uint32_t indirect_histories = 0;  // that the predictor tells apart for one indirect branch
  uint32_t widest_access = 0;       // in bytes; a wider one takes its port again
  uint32_t store_alignment = 0;  // so does a store across a multiple of it, and a load across lines
  Cycle call_cycles = 1;         // for which a call or a return holds the predictor
  Cycle override_cycles = 0;     // see Prediction::kOverridden
  bool renames_memory = false;   // a load may take a store's register without waiting

  CacheShape code_cache;
  CacheShape data_cache;
  CacheShape second_cache;
  CacheShape last_cache;
  CacheShape code_tlb;
  CacheShape data_tlb;
  CacheShape second_tlb;

  // Typical values, until calibrated() has measured them.
  ByLevel<Cycle> load_latency{};
  ByLevel<double> cycles_per_line{};  // of a stream of lines from that level
  Cycle second_tlb_latency = 0;
  Cycle page_walk_latency = 0;
  uint32_t cold_walk_misses = 1;  // in a guest there are the host's page tables too
  Cycle forwarding_latency = 0;   // from a store's data to a load's result
  Cycle failed_forwarding_latency =
      0;                         // from its being written, if the load needs more than it has
  Cycle mispredict_penalty = 0;  // from a branch's result to the dispatch of the right path
};

// Fails unless `cpu` is one of the names that host_core() can give, such as "znver3" or "skylake".
CoreParameters core_named(const std::string& cpu);
CoreParameters host_core();
// With the costs of memory and of a misprediction as measured on the calling thread's CPU.
CoreParameters calibrated(CoreParameters core, const Calibration& calibration, OwnCore& own_core);

}  // namespace microflow
