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

  // Of A first.
  std::vector<std::string> unpaired_in_words() const;
};

// By function and scenario. Two lone series are a pair whatever their names. Against anything but
// a whole replay, a whole replay is stood for by one scenario, and loses the others.
Pairing pair_series(DiffSource& a, DiffSource& b, const std::string& function);

}  // namespace microflow
