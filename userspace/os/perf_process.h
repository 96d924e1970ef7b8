#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/memory_file.h"

namespace microflow {

struct Pipe {
  Pipe();

  UniqueFd read_end;
  UniqueFd write_end;
};

// The name under which a process opens a descriptor that it has.
std::string own_path_of(int fd);

// A child `perf`. It is killed when this is destroyed, or when the thread that made this ends.
class PerfProcess {
 public:
  struct Descriptors {
    int input = -1;
    int output = -1;
    std::vector<int> inherited;
  };

  PerfProcess(std::vector<std::string> arguments, const Descriptors& descriptors);
  PerfProcess(const PerfProcess&) = delete;
  PerfProcess& operator=(const PerfProcess&) = delete;
  ~PerfProcess();

  // False if it is still running after that long.
  bool wait(int64_t timeout_ns);
  bool has_succeeded() const { return status_ == 0; }
  // How it ended, and the last of what it said, on one line.
  std::string complaint() const;

 private:
  UniqueFd errors_;
  UniqueFd handle_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

}  // namespace microflow
