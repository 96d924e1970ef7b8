// Chooses a CPU for timing, and checks that its sibling hardware threads stay idle.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace microflow {

// Returns an isolated CPU if this thread may run on one, or else the current CPU.
int choose_quiet_cpu();

// Measures how busy the sibling hardware threads of a CPU have been since construction.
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
