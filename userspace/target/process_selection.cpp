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

// A field of /proc/PID/stat, as proc(5) counts them.
uint64_t stat_number(pid_t pid, size_t field) {
  const std::string text = proc_text(pid, "stat");
  const auto fields = split(std::string_view(text).substr(text.rfind(')') + 1), ' ');
  return field - 2 < fields.size() ? parse_unsigned(fields[field - 2]).value_or(0) : 0;
}

// Runtimes name a container's cgroup ID, or RUNTIME-ID.scope. Podman's monitor has one of its own.
bool is_container(std::string_view name, std::string_view id) {
  constexpr size_t kIdLength = 64;
  if (name.ends_with(".scope")) name.remove_suffix(sizeof ".scope" - 1);
  const std::string_view last = name.substr(name.rfind('-') + 1);
  return name == id || (last.size() == kIdLength && last.starts_with(id) &&
                        name.find("conmon") == std::string_view::npos);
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

std::vector<pid_t> select_processes(const ProcessSelector& selector) {
  const char* option = kSelectorOptions.at(static_cast<size_t>(selector.kind));
  if (selector.text.empty()) fail("{} is empty", option);
  // A wide glob or cgroup would otherwise take in the shell, sudo and perf that started us.
  std::set<pid_t> ours;
  constexpr size_t kParentField = 4;
  for (pid_t pid = ::getpid(); pid > 1 && ours.insert(pid).second;)
    pid = static_cast<pid_t>(stat_number(pid, kParentField));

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
  if (pids.empty()) {
    fail("{} '{}' matches no running process{}", option, selector.text,
         ::geteuid() == 0 ? "" : " that this user may read");
  }
  if (selector.kind == SelectorKind::kContainer && groups.size() > 1)
    fail("--container '{}' is the start of {} IDs; give more of it", selector.text, groups.size());

  constexpr size_t kUserTimeField = 14;
  std::map<std::string, uint64_t> ticks;
  for (const pid_t pid : pids)
    ticks[program_path(pid)] +=
        stat_number(pid, kUserTimeField) + stat_number(pid, kUserTimeField + 1);
  put_oldest_first(pids,
                   std::ranges::max(pids, {}, [&](pid_t pid) { return ticks[program_path(pid)]; }));
  return pids;
}

void put_oldest_first(std::vector<pid_t>& pids, pid_t pid) {
  constexpr size_t kStartTimeField = 22;
  const std::string program = program_path(pid);
  const auto oldest = std::ranges::min_element(pids, {}, [&](pid_t each) {
    return std::pair(program_path(each) != program, stat_number(each, kStartTimeField));
  });
  if (oldest != pids.end()) std::iter_swap(pids.begin(), oldest);
}

}  // namespace microflow
