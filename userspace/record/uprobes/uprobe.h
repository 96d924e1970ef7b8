// Attaches a BPF program to places in a file. Closing the descriptors removes the probes, and the
// kernel closes them however we die.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "base/file.h"

namespace microflow {

enum class UprobeMethod : uint8_t {
  kMultiLink,   // one link for all of a file's probes
  kPerfEvents,  // an event and a link for each
};

// BPF_TRACE_UPROBE_MULTI, which Debian 12's headers do not have.
inline constexpr int kUprobeMultiAttachType = 48;

// Tries the kernel. Fails, naming what is missing, if we may not load BPF programs at all.
UprobeMethod detect_uprobe_method();

struct UprobeRequest {
  int file_fd = -1;
  pid_t pid = 0;  // 0 for every process
  std::vector<uint64_t> offsets;
  std::vector<uint64_t> cookies;
  bool at_return = false;  // uretprobes
};

using Links = std::vector<UniqueFd>;

// Adds to `links`. False if the process is gone.
bool attach_uprobes(UprobeMethod method, int program_fd, const UprobeRequest& request,
                    Links& links);

}  // namespace microflow
