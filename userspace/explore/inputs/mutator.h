// Makes random changes to an input, as a fuzzer does, with no knowledge of the code.
#pragma once

#include <random>

#include "explore/inputs/seed.h"

namespace microflow {

class Mutator {
 public:
  // The result meets the seed's assumptions. Lengths that fit their buffers in `input` still do.
  Input mutate(const Seed& seed, const Input& input);
  uint64_t below(uint64_t limit) { return random_() % limit; }

 private:
  uint64_t new_value(const Variable& variable, uint64_t value);
  void rearrange(std::span<uint64_t> elements);
  void change_once(const Seed& seed, Input& input);

  std::mt19937_64 random_{1};
};

}  // namespace microflow
