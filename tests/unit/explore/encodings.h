#pragma once

#include <map>
#include <random>
#include <vector>

#include "explore/semantics.h"

namespace microflow {

// Every opcode under every prefix, with random operands, for each entry of all_semantics().
std::map<const Semantics*, std::vector<Bytes>> find_encodings(std::mt19937_64& random);

// Mostly values at which something changes: zero, all ones, a sign, one bit, a small count.
inline uint64_t awkward_number(std::mt19937_64& random) {
  switch (random() % 8) {
    case 0: return random() % 3 - 1;
    case 1: return sign_bit(8 << random() % 4) - random() % 2;
    case 2: return uint64_t{1} << random() % 64;
    case 3: return random() % 70;
    case 4: return random() >> random() % 64;
    default: return random();
  }
}

}  // namespace microflow
