#include "explain/core/core_parameters.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "explain/core/scheduling_model.h"

namespace microflow {
namespace {

constexpr CacheShape cache_of(uint32_t kibibytes, uint32_t ways) {
  return {static_cast<uint32_t>(uint64_t{kibibytes} * 1024 / kLineSize), ways};
}

CoreParameters zen3_core() {
  return {.is_amd = true,
          .fetch_width = 8,
          .decode_width = 4,
          .dispatch_width = 6,
          .commit_width = 8,
          .window = 256,
          .fetch_queue = 72,
          .scheduler = 64,  // really 96 in four queues, but dispatch stops as soon as one is full
          // 64 entries, plus part of the non-scheduling queue in front of them.
          .vector_scheduler = 80,
          .registers = 160,
          .load_queue = 116,
          .store_queue = 64,
          .miss_buffers = 24,
          .page_walkers = 6,
          .indirect_histories = 192,
          .widest_access = 32,
          .store_alignment = 32,
          .call_cycles = 2,
          .override_cycles = 3,
          .renames_memory = true,
          .operation_cache = {256, 8},
          .code_cache = cache_of(32, 8),
          .data_cache = cache_of(32, 8),
          .second_cache = cache_of(512, 8),
          .last_cache = cache_of(32 << 10, 16),
          .code_tlb = {64, 64},
          .data_tlb = {64, 64},
          .second_tlb = {2048, 16},
          .load_latency = {4, 12, 50, 350},
          .cycles_per_line = {0, 2, 3, 10},
          .second_tlb_latency = 7,
          .page_walk_latency = 60,
          .cold_walk_latency = 350,
          .forwarding_latency = 6,
          .failed_forwarding_latency = 17,
          .mispredict_penalty = 15};
}

CoreParameters zen4_core() {
  CoreParameters core = zen3_core();
  core.fetch_width = 9;
  core.window = 320;
  core.load_queue = 136;
  core.branch_history = 256;
  core.second_cache = cache_of(1024, 8);
  core.data_tlb = {72, 72};
  core.second_tlb = {3072, 24};
  core.load_latency.at(1) = 14;
  return core;
}

CoreParameters zen2_core() {
  CoreParameters core = zen3_core();
  core.dispatch_width = 5;
  core.window = 224;
  core.scheduler = 60;
  core.vector_scheduler = 100;
  core.store_queue = 48;
  core.page_walkers = 2;
  core.last_cache = cache_of(16 << 10, 16);
  return core;
}

CoreParameters skylake_core() {
  return {.fetch_width = 6,
          .decode_width = 4,
          .dispatch_width = 4,
          .commit_width = 4,
          .window = 224,
          .fetch_queue = 64,
          .scheduler = 97,
          .registers = 150,
          .load_queue = 72,
          .store_queue = 56,
          .miss_buffers = 12,
          .page_walkers = 2,
          .indirect_histories = 1024,
          .widest_access = 64,
          .store_alignment = 64,
          .operation_cache = {96, 8},
          .code_cache = cache_of(32, 8),
          .data_cache = cache_of(32, 8),
          .second_cache = cache_of(256, 4),
          .last_cache = cache_of(16 << 10, 16),
          .code_tlb = {128, 8},
          .data_tlb = {64, 4},
          .second_tlb = {1536, 12},
          .load_latency = {4, 14, 60, 250},
          .cycles_per_line = {0, 2, 6, 16},
          .second_tlb_latency = 9,
          .page_walk_latency = 40,
          .cold_walk_latency = 250,
          .forwarding_latency = 4,
          .failed_forwarding_latency = 12,
          .mispredict_penalty = 15};
}

CoreParameters haswell_core() {
  CoreParameters core = skylake_core();
  core.fetch_width = 4;
  core.window = 192;
  core.scheduler = 60;
  core.store_queue = 42;
  core.miss_buffers = 10;
  return core;
}

CoreParameters ice_lake_core() {
  CoreParameters core = skylake_core();
  core.dispatch_width = 5;
  core.commit_width = 8;
  core.window = 352;
  core.registers = 250;
  core.scheduler = 160;
  core.load_queue = 128;
  core.store_queue = 72;
  core.data_cache = cache_of(48, 12);
  core.second_tlb = {2048, 16};
  core.load_latency.front() = core.forwarding_latency = 5;
  return core;
}

CoreParameters golden_cove_core() {
  CoreParameters core = ice_lake_core();
  core.fetch_width = 8;
  core.dispatch_width = 6;
  core.window = 512;
  core.fetch_queue = 144;
  core.scheduler = 205;
  core.load_queue = 192;
  core.store_queue = 112;
  core.miss_buffers = 16;
  core.page_walkers = 4;
  core.branch_history = 128;
  core.code_tlb = {256, 8};
  core.data_tlb = {96, 6};
  return core;
}

std::optional<CoreParameters> known_core(const std::string& cpu) {
  const auto is_any_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, cpu) > 0;
  };
  if (cpu == "znver4") return zen4_core();
  if (cpu == "znver3") return zen3_core();
  if (cpu == "znver2") return zen2_core();
  if (is_any_of({"haswell", "broadwell"})) return haswell_core();
  if (is_any_of({"skylake", "skylake-avx512", "cascadelake", "cooperlake"})) return skylake_core();
  if (is_any_of({"icelake-client", "icelake-server", "tigerlake", "rocketlake"}))
    return ice_lake_core();
  if (is_any_of({"alderlake", "raptorlake", "sapphirerapids", "emeraldrapids", "graniterapids"}))
    return golden_cove_core();
  return std::nullopt;
}

// Picks the nearest modelled CPU for an unknown one, by its vendor and instruction set extensions.
const char* stand_in_for_host() {
  const bool has_avx512 = __builtin_cpu_supports("avx512f") != 0;
  if (__builtin_cpu_is("amd") != 0) return has_avx512 ? "znver4" : "znver2";
  if (__builtin_cpu_supports("gfni") != 0) return "sapphirerapids";
  return has_avx512 ? "skylake-avx512" : "haswell";
}

void take_host_shape(CacheShape& shape, int size_name, int ways_name) {
  const int64_t lines = ::sysconf(size_name) / static_cast<int64_t>(kLineSize);
  const int64_t ways = ::sysconf(ways_name);
  if (ways > 0 && lines >= ways)
    shape = {static_cast<uint32_t>(lines), static_cast<uint32_t>(ways)};
}

}  // namespace

CoreParameters core_named(const std::string& cpu) {
  std::optional<CoreParameters> core = known_core(cpu);
  if (!core) fail("there is no model of a CPU named '{}': try znver3 or skylake", cpu);
  core->cpu = cpu;
  return *core;
}

CoreParameters host_core() {
  const std::string cpu = host_cpu_name();
  CoreParameters core = core_named(known_core(cpu) ? cpu : stand_in_for_host());
  core.is_stand_in = core.cpu != cpu;
  take_host_shape(core.data_cache, _SC_LEVEL1_DCACHE_SIZE, _SC_LEVEL1_DCACHE_ASSOC);
  take_host_shape(core.second_cache, _SC_LEVEL2_CACHE_SIZE, _SC_LEVEL2_CACHE_ASSOC);
  return core;
}

}  // namespace microflow
