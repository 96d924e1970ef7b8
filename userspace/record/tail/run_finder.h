// Finds long calls in a thread's samples, on the CPU and off it, without probes.
//
// If a function's calls are short, one sample says nothing about the next, so the chance of k
// samples in a row in it follows from how often the thread enters it. A run that is too long for
// chance is taken for one call. A program that spends whole phases making many short calls has such
// runs too. But when a window of the probes falls in one, they count those calls, and the
// function's runs are then no longer believed.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

namespace microflow {

struct RunSample {
  std::vector<uint64_t> path;  // a number for each function on the stack, outermost first
  uint32_t calls = 0;          // how many probed calls the thread has begun
};

struct SampleRun {
  size_t first = 0;
  size_t count = 0;
  size_t depth = 0;  // the position in the samples' paths of the function that they are all in
};

// For one thread. It learns from all the samples that it has been given.
class RunFinder {
 public:
  std::vector<SampleRun> find(std::span<const RunSample> samples);

 private:
  // For one function on one path.
  struct Counts {
    uint64_t samples = 0;
    uint64_t runs = 0;
    int refutations = 0;
  };

  bool is_beyond_chance(const Counts& counts, size_t length) const;

  uint64_t sample_count_ = 0;
  std::unordered_map<uint64_t, Counts> counts_;
};

}  // namespace microflow
