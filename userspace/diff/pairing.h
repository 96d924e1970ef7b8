// Decides which series of input A is compared with which series of input B.
#pragma once

#include <string>
#include <vector>

#include "diff/source.h"

namespace microflow {

struct SeriesPair {
  std::string name;
  const DiffSeries* a = nullptr;
  const DiffSeries* b = nullptr;
};

struct Pairing {
  std::vector<SeriesPair> pairs;  // never empty
  std::vector<std::string> only_in_a;
  std::vector<std::string> only_in_b;

  // Sentences that list the unpaired series, those of A first.
  std::vector<std::string> unpaired_in_words() const;
};

// Pairs the series by function and scenario. If each side has one series, they are paired whatever
// their names. If only one side has several scenarios, all but one of them are removed from it.
Pairing pair_series(DiffSource& a, DiffSource& b, const std::string& function);

}  // namespace microflow
