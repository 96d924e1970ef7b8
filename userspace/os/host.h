// Describes the machine that this process runs on.
#pragma once

#include <string>
#include <vector>

namespace microflow {

// What identifies a machine for the purpose of comparing timings.
struct Host {
  std::string name;
  std::string kernel;
  std::string cpu_model;      // the brand string
  std::string cpu_signature;  // vendor-family-model-stepping
  std::string cpu_features;   // the flags of /proc/cpuinfo
};

Host this_host();

// Instruction-set extensions of `recorded` that `here` lacks.
std::vector<std::string> missing_cpu_features(const Host& recorded, const Host& here);

}  // namespace microflow
