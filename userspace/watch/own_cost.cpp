#include "watch/own_cost.h"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <map>

#include "base/text.h"
#include "os/process.h"

namespace microflow {
namespace {

uint64_t number_in_field(std::string_view text, std::string_view key) {
  const std::string_view value = field_value(text, key);
  return parse_unsigned(value.substr(0, value.find(' '))).value_or(0);
}

}  // namespace

ProcessCost cost_of_process(pid_t pid) {
  ProcessCost cost;
  const std::vector<uint64_t> fields = stat_fields_of(pid, false);
  // User and system time, of the process and then of its children.
  for (size_t field = kUserTimeField; field < kUserTimeField + 4; ++field)
    cost.cpu_seconds +=
        static_cast<double>(fields[field]) / static_cast<double>(::sysconf(_SC_CLK_TCK));
  const std::string folder = fmt::format("/proc/{}/", pid);
  cost.memory_bytes =
      1024 * number_in_field(try_read_text(folder + "smaps_rollup").value_or(""), "Pss_Anon");
  // A map may have several descriptors.
  std::map<std::pair<uint64_t, uint64_t>, uint64_t> bpf_objects;
  std::error_code ignored;
  for (std::filesystem::directory_iterator entry(folder + "fdinfo", ignored), end; entry != end;
       entry.increment(ignored)) {
    const std::string info = try_read_text(entry->path()).value_or("");
    if (const uint64_t bytes = number_in_field(info, "memlock"); bytes > 0)
      bpf_objects[{number_in_field(info, "map_id"), number_in_field(info, "prog_id")}] = bytes;
  }
  for (const auto& [id, bytes] : bpf_objects) cost.memory_bytes += bytes;
  return cost;
}

}  // namespace microflow
