#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace microflow {

// An isolated CPU if we may use one, or else the one that we are on.
int choose_quiet_cpu();

// Notices other work on the threads that share a core with a CPU, from its construction on.
class SiblingWatch {
 public:
  explicit SiblingWatch(int cpu);
  std::vector<std::string> warnings() const;

 private:
  struct Times {
    uint64_t busy = 0;
    uint64_t total = 0;
  };
  static Times times_of(int cpu);

  int cpu_;
  std::map<int, Times> siblings_;
};

}  // namespace microflow
