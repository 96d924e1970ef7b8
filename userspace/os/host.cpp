#include "os/host.h"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>

#include "base/file.h"
#include "base/text.h"

namespace microflow {
namespace {

// Most flags in /proc/cpuinfo describe virtualisation or mitigations, which do not matter to a
// replay.
bool is_instruction_set(std::string_view flag) {
  static constexpr std::array kPrefixes = {
      "sse", "ssse",   "avx",   "amx",    "apx",     "bmi",  "fma", "f16c", "aes", "vaes", "sha",
      "adx", "popcnt", "movbe", "pclmul", "vpclmul", "gfni", "rtm", "xop",  "abm", "xsave"};
  return std::ranges::any_of(kPrefixes,
                             [&](const char* prefix) { return flag.starts_with(prefix); });
}

}  // namespace

Host this_host() {
  utsname system{};
  ::uname(&system);
  const std::string all = try_read_text("/proc/cpuinfo").value_or("");
  const std::string_view cpu = std::string_view(all).substr(0, all.find("\n\n"));
  return {.name = system.nodename,
          .kernel = system.release,
          .cpu_model = std::string(field_value(cpu, "model name")),
          .cpu_signature = fmt::format("{}-{}-{}-{}", field_value(cpu, "vendor_id"),
                                       field_value(cpu, "cpu family"), field_value(cpu, "model"),
                                       field_value(cpu, "stepping")),
          .cpu_features = std::string(field_value(cpu, "flags"))};
}

std::vector<std::string> missing_cpu_features(const Host& recorded, const Host& here) {
  const auto present = split(here.cpu_features, ' ');
  std::vector<std::string> missing;
  for (const std::string_view flag : split(recorded.cpu_features, ' ')) {
    if (is_instruction_set(flag) && std::ranges::find(present, flag) == present.end()) {
      missing.emplace_back(flag);
    }
  }
  return missing;
}

}  // namespace microflow
