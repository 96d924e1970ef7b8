// The series of machine states, each from hot to cold, among which a fit chooses.
#pragma once

#include "replay/fit/fit.h"

namespace microflow {

// Simplest first.
enum class Family : uint8_t {
  kRareData,
  kProfiledData,
  kData,
  kMemoryAndTlb,
  kBranches,
  kCode,
  kFrontEnd,
  kEverything
};
inline constexpr std::array kFamilyNames = {
    "rare data cold",         "stalled-on data cold", "cold data",
    "cold data and TLB",      "cold branches",        "cold code",
    "cold code and branches", "everything cold"};

// `coldness` is from 0 to 1.
Conditions state_of(Family family, double coldness);

Conditions mean_state(const Fit& fit);
std::vector<FitResult::Aspect> aspects_of(const Fit& fit);

}  // namespace microflow
