// Generates instructions and operand values for the semantics tests.
#pragma once

#include <map>
#include <random>
#include <vector>

#include "symbolic/semantics/semantics.h"

namespace microflow {

// Finds encodings for each entry of all_semantics(), by trying every opcode under every prefix with
// random operands.
std::map<const Semantics*, std::vector<Bytes>> find_encodings(std::mt19937_64& random);

// Returns mostly edge cases: zero, all ones, a sign boundary, a single bit or a small count.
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
