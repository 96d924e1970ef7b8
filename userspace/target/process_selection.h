// Finds the processes that a name, a cgroup, a systemd unit or a container stands for.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace microflow {

struct ProcessSelector {
  enum class Kind : uint8_t { kName, kCgroup, kUnit, kContainer };

  Kind kind = Kind::kName;
  std::string text;
};

// The part of a cgroup's path that the selector means, if the cgroup is in it. Not for kName.
std::optional<std::string> match_cgroup(const ProcessSelector& selector, std::string_view path);

// The ID of the container that the process is in, or an empty string.
std::string container_of(pid_t pid);

// In no particular order, and perhaps none. Fails if the selector could mean several things.
std::vector<pid_t> matching_processes(const ProcessSelector& selector);

// Never empty; fails if nothing matches. The first is the oldest of the processes that run the
// busiest program, such as a server's master process.
std::vector<pid_t> select_processes(const ProcessSelector& selector);

// Puts first the oldest of the processes that run the same program as `pid`.
void put_oldest_first(std::vector<pid_t>& pids, pid_t pid);

}  // namespace microflow
