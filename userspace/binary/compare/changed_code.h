// Finds code that differs between two builds but that none of the replayed calls ran. A comparison
// of the builds says nothing about what such code does or costs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "binary/compare/link_map.h"

namespace microflow {

struct UnrunCode {
  std::string function;
  uint64_t instructions = 0;
  std::vector<std::string> lines;  // "file.c:12", in order; empty without debug information
};

// Examines the functions of `changed` that were run or that `entry` can reach. `run` maps the start
// of each executed block to its end. A sequence of instructions counts as changed unless the
// function of the same name in `baseline` contains the same sequence, with the same registers.
std::vector<UnrunCode> find_unrun_changes(const LinkMap& baseline, const LinkMap& changed,
                                          uint64_t entry, const std::map<uint64_t, uint64_t>& run);

}  // namespace microflow
