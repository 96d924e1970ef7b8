#include "target/process_selection.h"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "os/process.h"

namespace microflow {
namespace {

using SelectorKind = ProcessSelector::Kind;

constexpr std::array kSelectorOptions = {"--name", "--cgroup", "--unit", "--container"};

std::string proc_text(pid_t pid, const char* file) {
  return try_read_text(fmt::format("/proc/{}/{}", pid, file)).value_or("");
}

// Empty for a kernel thread, or for a process that has ended or that we may not read.
std::string program_path(pid_t pid) {
  return try_read_link(fmt::format("/proc/{}/exe", pid)).value_or("");
}

// Runtimes name a container's cgroup ID, or RUNTIME-ID.scope. Podman's monitor has one of its own.
// Empty for any other name.
std::string_view container_id_in(std::string_view name) {
  constexpr size_t kIdLength = 64;
  if (name.ends_with(".scope")) name.remove_suffix(sizeof ".scope" - 1);
  const std::string_view last = name.substr(name.rfind('-') + 1);
  return last.size() == kIdLength && name.find("conmon") == std::string_view::npos ? last : "";
}

bool is_container(std::string_view name, std::string_view id) {
  // Kubernetes gives an ID as RUNTIME://ID.
  if (const size_t end = id.find("://"); end != std::string_view::npos) id.remove_prefix(end + 3);
  return !id.empty() && (name == id || name == fmt::format("{}.scope", id) ||
                         container_id_in(name).starts_with(id));
}

bool has_name(pid_t pid, const std::string& glob) {
  return std::ranges::any_of(
      std::array{std::string(trim(proc_text(pid, "comm"))),
                 std::string(base_name(program_path(pid)))},
      [&](const std::string& name) { return ::fnmatch(glob.c_str(), name.c_str(), 0) == 0; });
}

}  // namespace

std::optional<std::string> match_cgroup(const ProcessSelector& selector, std::string_view path) {
  constexpr std::string_view kMount = "/sys/fs/cgroup";
  std::string_view wanted = selector.text;
  if (wanted.starts_with(kMount)) wanted.remove_prefix(kMount.size());
  while (wanted.starts_with('/')) wanted.remove_prefix(1);
  while (wanted.ends_with('/')) wanted.remove_suffix(1);
  std::string above;
  for (const std::string_view name : split(path, '/')) {
    if (name.empty()) continue;
    above += fmt::format("/{}", name);
    if (selector.kind == SelectorKind::kCgroup ? above.substr(1) == wanted
        : selector.kind == SelectorKind::kUnit
            ? name == wanted || name == fmt::format("{}.service", wanted)
            : is_container(name, wanted))
      return above;
  }
  return std::nullopt;
}

std::string container_of(pid_t pid) {
  const std::string cgroups = proc_text(pid, "cgroup");
  std::string_view innermost;
  for (const std::string_view line : split(cgroups, '\n')) {
    for (const std::string_view name : split(line, '/')) {
      if (!container_id_in(name).empty()) innermost = container_id_in(name);
    }
  }
  return std::string(innermost);
}

std::vector<pid_t> matching_processes(const ProcessSelector& selector) {
  const char* option = kSelectorOptions.at(static_cast<size_t>(selector.kind));
  if (selector.text.empty()) fail("{} is empty", option);
  // A wide glob or cgroup would otherwise take in the shell, sudo and perf that started us.
  std::set<pid_t> ours;
  for (pid_t pid = ::getpid(); pid > 1 && ours.insert(pid).second;)
    pid = static_cast<pid_t>(stat_fields_of(pid)[kParentField]);

  std::vector<pid_t> pids;
  std::set<std::string> groups;
  for (const pid_t pid : all_pids()) {
    if (ours.contains(pid) || program_path(pid).empty()) continue;
    bool matches = selector.kind == SelectorKind::kName && has_name(pid, selector.text);
    const std::string cgroups =
        selector.kind == SelectorKind::kName ? "" : proc_text(pid, "cgroup");
    for (const std::string_view line : split(cgroups, '\n')) {
      const auto group = match_cgroup(selector, line.substr(line.find(":/") + 1));
      if (group) groups.emplace(base_name(*group));
      matches |= group.has_value();
    }
    if (matches) pids.push_back(pid);
  }
  if (selector.kind == SelectorKind::kContainer && groups.size() > 1)
    fail("--container '{}' is the start of {} IDs; give more of it", selector.text, groups.size());
  return pids;
}

std::vector<pid_t> select_processes(const ProcessSelector& selector) {
  std::vector<pid_t> pids = matching_processes(selector);
  if (pids.empty()) {
    fail("{} '{}' matches no running process{}",
         kSelectorOptions.at(static_cast<size_t>(selector.kind)), selector.text,
         ::geteuid() == 0 ? "" : " that this user may read");
  }
  std::map<std::string, uint64_t> ticks;
  for (const pid_t pid : pids) {
    const std::vector<uint64_t> fields = stat_fields_of(pid, false);
    ticks[program_path(pid)] += fields[kUserTimeField] + fields[kUserTimeField + 1];
  }
  put_oldest_first(pids,
                   std::ranges::max(pids, {}, [&](pid_t pid) { return ticks[program_path(pid)]; }));
  return pids;
}

void put_oldest_first(std::vector<pid_t>& pids, pid_t pid) {
  const std::string program = program_path(pid);
  const auto oldest = std::ranges::min_element(pids, {}, [&](pid_t each) {
    return std::pair(program_path(each) != program, stat_fields_of(each)[kStartTimeField]);
  });
  if (oldest != pids.end()) std::iter_swap(pids.begin(), oldest);
}

}  // namespace microflow
