// The sizes and delays of the core that is modelled.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "measure/conditions.h"

namespace microflow {

using Cycle = uint32_t;

template <typename T>
using ByLevel = std::array<T, kLevelNames.size()>;

struct CacheShape {
  uint32_t entries = 0;  // lines or pages
  uint32_t ways = 0;
};

// How one family of instructions (see operation_families.h) performs on the real CPU.
struct MeasuredOperation {
  Bytes example;
  double latency = 0;      // 0 if it was not measured
  double cycles_each = 0;  // when they are independent
};

struct CoreParameters {
  std::string cpu;           // LLVM's name for the scheduling model
  bool is_stand_in = false;  // there is no model of the real CPU, and this is the nearest
  bool is_amd = false;

  // These five are in slots. A slot is the unit of space in the front end and the window (the
  // reorder buffer). Most instructions take one.
  uint32_t fetch_width = 0;
  uint32_t decode_width = 0;  // for code that is not in the operation cache
  uint32_t dispatch_width = 0;
  uint32_t commit_width = 0;
  uint32_t window = 0;
  // The sizes of the queues, in instructions.
  uint32_t fetch_queue = 0;
  uint32_t scheduler = 0;
  uint32_t vector_scheduler = 0;  // 0 if the core has a single scheduler
  uint32_t registers = 0;         // the results in general registers that can be in flight
  uint32_t load_queue = 0;
  uint32_t store_queue = 0;
  uint32_t miss_buffers = 0;
  uint32_t code_miss_buffers = 1;  // how many instruction cache misses can overlap
  uint32_t page_walkers = 0;
  uint32_t branch_history = 64;  // in taken branches
  // How many histories the predictor tells apart for one indirect branch.
  uint32_t indirect_histories = 0;
  uint32_t widest_access = 0;    // in bytes; a wider access uses its port more than once
  uint32_t store_alignment = 0;  // a store that crosses a multiple of this uses its port twice
  double taken_cycles = 1;       // how long a taken branch occupies the predictor
  double call_cycles = 1;        // likewise for a call or a return
  Cycle override_cycles = 0;     // see Prediction::kOverridden
  bool pairs_two_lines = false;  // stores that alternate between two lines go two in a cycle
  // An operation gets its port at dispatch, and not when it is ready.
  bool binds_ports = true;
  bool renames_memory = false;  // a load can take its value from a store's register with no delay

  CacheShape operation_cache;  // in lines of code
  CacheShape code_cache;
  CacheShape data_cache;
  CacheShape second_cache;
  CacheShape last_cache;
  CacheShape code_tlb;
  CacheShape data_tlb;
  CacheShape second_tlb;

  ByLevel<Cycle> load_latency{};
  // Equally likely factors on DRAM's latency. Misses that overlap wait for the slowest of them.
  std::vector<double> dram_spread = {1};
  ByLevel<double> cycles_per_line{};  // when streaming lines from each level
  Cycle second_tlb_latency = 0;
  Cycle page_walk_latency = 0;
  // When the page tables are out of the caches. A virtual machine also walks the host's tables.
  Cycle cold_walk_latency = 0;
  Cycle addition_bypass = 0;     // added to a floating-point addition unless another one feeds it
  Cycle forwarding_latency = 0;  // from a store's data to a load's result
  // From the store's write to the result of a load that it only partly covers.
  Cycle failed_forwarding_latency = 0;
  Cycle mispredict_penalty = 0;  // from a branch's result to the dispatch of the right path
  std::vector<MeasuredOperation> operations;
};

// These two give typical figures from a table; explain/parameters measures the real ones.
// This fails unless `cpu` is one of the names that host_core() can give, such as "znver3".
CoreParameters core_named(const std::string& cpu);
CoreParameters host_core();

}  // namespace microflow
