#include "explain/parameters/measured_core.h"

#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/output_file.h"
#include "binary/x86/instruction.h"
#include "explain/core/recent_steps.h"
#include "explain/parameters/measurements.h"
#include "os/host.h"

namespace microflow {
namespace {

// Raise it whenever a measurement changes.
constexpr int kCacheVersion = 1;

// `Core` is CoreParameters, with or without const.
template <typename Core>
auto cached_fields(Core& core) {
  return std::array{std::pair{"fetch_width", &core.fetch_width},
                    std::pair{"decode_width", &core.decode_width},
                    std::pair{"dispatch_width", &core.dispatch_width},
                    std::pair{"commit_width", &core.commit_width},
                    std::pair{"operation_cache_lines", &core.operation_cache.entries},
                    std::pair{"window", &core.window},
                    std::pair{"registers", &core.registers},
                    std::pair{"scheduler", &core.scheduler},
                    std::pair{"vector_scheduler", &core.vector_scheduler},
                    std::pair{"load_queue", &core.load_queue},
                    std::pair{"store_queue", &core.store_queue},
                    std::pair{"data_tlb_entries", &core.data_tlb.entries},
                    std::pair{"data_tlb_ways", &core.data_tlb.ways},
                    std::pair{"second_tlb_cycles", &core.second_tlb_latency},
                    std::pair{"l1_cycles", &core.load_latency.front()},
                    std::pair{"addition_bypass_cycles", &core.addition_bypass},
                    std::pair{"forwarding_cycles", &core.forwarding_latency},
                    std::pair{"failed_forwarding_cycles", &core.failed_forwarding_latency},
                    std::pair{"mispredict_cycles", &core.mispredict_penalty}};
}

// Empty if the user has no home.
std::filesystem::path cache_path() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::filesystem::path(value != nullptr ? value : "");
  };
  std::filesystem::path folder = variable("XDG_CACHE_HOME");
  if (!folder.is_absolute()) folder = variable("HOME") / ".cache";
  if (!folder.is_absolute()) return {};
  return folder / "perf-microflow" / fmt::format("core-{}.json", this_host().cpu_signature);
}

void store_in_cache(const std::filesystem::path& path, const CoreParameters& core) {
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  try {
    OutputFile file(path);
    file.write(core_cache_text(core));
    file.replace();
  } catch (const Error&) {
    // Without a cache, the next run measures again.
  }
}

}  // namespace

std::vector<std::pair<const char*, uint32_t>> measured_parameters(const CoreParameters& core) {
  std::vector<std::pair<const char*, uint32_t>> all;
  for (const auto& [name, field] : cached_fields(core)) all.emplace_back(name, *field);
  all.insert(all.end(), {{"l2_cycles", core.load_latency[1]},
                         {"l3_cycles", core.load_latency[2]},
                         {"dram_cycles", core.load_latency[3]},
                         {"page_walk_cycles", core.page_walk_latency},
                         {"cold_page_walk_cycles", core.cold_walk_latency},
                         {"miss_buffers", core.miss_buffers},
                         {"code_miss_buffers", core.code_miss_buffers}});
  return all;
}

std::string core_cache_text(const CoreParameters& core) {
  nlohmann::ordered_json json = {
      {"version", kCacheVersion},        {"taken_cycles", core.taken_cycles},
      {"call_cycles", core.call_cycles}, {"renames_memory", core.renames_memory},
      {"binds_ports", core.binds_ports}, {"pairs_two_lines", core.pairs_two_lines}};
  for (const auto& [name, field] : cached_fields(core)) json[name] = *field;
  for (const auto& [example, latency, cycles_each] : core.operations) {
    json["operations"].push_back({{"text", disassemble(example, 0)},
                                  {"code", example},
                                  {"latency", latency},
                                  {"cycles_each", cycles_each}});
  }
  return json.dump(1) + '\n';
}

std::optional<CoreParameters> read_core_cache(std::string_view text, CoreParameters core) try {
  const auto json = nlohmann::ordered_json::parse(text);
  bool is_sound = json.at("version") == kCacheVersion;
  const auto number = [&](const nlohmann::ordered_json& value, double least) {
    is_sound &= value >= least && value < RecentSteps::kCount;
    return is_sound ? value.get<double>() : 1;
  };
  for (const auto& [name, field] : cached_fields(core))
    *field = static_cast<uint32_t>(number(json.at(name), *field == 0 ? 0 : 1));
  core.taken_cycles = number(json.at("taken_cycles"), 0.1);
  core.call_cycles = number(json.at("call_cycles"), 0.1);
  core.renames_memory = json.at("renames_memory");
  core.binds_ports = json.at("binds_ports");
  core.pairs_two_lines = json.at("pairs_two_lines");
  for (const auto& each : json.at("operations")) {
    core.operations.push_back({each.at("code").get<Bytes>(), number(each.at("latency"), 0),
                               number(each.at("cycles_each"), 0.01)});
    is_sound &= decode(core.operations.back().example, 0).has_value();
  }
  for (const CacheShape& shape : {core.data_tlb, core.operation_cache})
    is_sound &= shape.entries >= shape.ways;
  return is_sound ? std::optional(std::move(core)) : std::nullopt;
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

MeasuredCore measure_core(OwnCore& own_core, int64_t patience_ns) {
  own_core.bring_up_to_speed();
  const std::filesystem::path path = cache_path();
  const auto cached = read_core_cache(try_read_text(path).value_or(""), host_core());
  if (cached) own_core.expect_width(cached->dispatch_width);
  MeasuredCore core{cached.value_or(host_core()), calibrate_closely(own_core)};
  // A core that is shared all the time looks like a narrower one, until it is once seen free.
  if (!cached || own_core.full_width() > cached->dispatch_width) {
    OwnCore patient(patience_ns);
    patient.expect_width(own_core.full_width());
    core.parameters = host_core();
    measure_capacities(core.parameters, patient);
    measure_operations(core.parameters, patient);
    measure_front_end(core.parameters, patient);
    core.was_shared = !patient.has_patience() || patient.full_width() > own_core.full_width();
    own_core.expect_width(patient.full_width());
    if (!core.was_shared && !path.empty()) store_in_cache(path, core.parameters);
  }
  measure_memory(core.parameters, core.calibration, own_core);
  return core;
}

}  // namespace microflow
