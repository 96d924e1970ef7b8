// Runs `perf` as a child process.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/memory_file.h"

namespace microflow {

// The name under which a process opens a descriptor that it has.
std::string own_path_of(int fd);

// A child `perf` process. It is killed when this object is destroyed, or when the thread that
// created the object ends. Only one thread may use the object at a time.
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

  // Waits for perf to exit. Returns false on a time-out.
  bool wait(int64_t timeout_ns);
  bool has_succeeded() const { return status_ == 0; }
  // Returns one line for an error message: the end of perf's stderr, and any signal that killed it.
  std::string error_text() const;

 private:
  UniqueFd errors_;
  UniqueFd handle_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

}  // namespace microflow
