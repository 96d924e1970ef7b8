// Sorts the instructions that calls run by what could hold them up. A timer sample lands just after
// a load that missed, at the start of a line of code that missed, or where a mispredicted branch
// went. So the kinds tell states apart even where no single instruction has many samples.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <unordered_set>

#include "sandbox/trace/trace.h"

namespace microflow {

class CodeKinds {
 public:
  // The other kinds are sums of bits below this one.
  static constexpr uint8_t kNeverRun = 8;

  void add(const Trace& trace);

  bool empty() const { return kinds_.empty(); }
  uint8_t kind_of(Address instruction) const;

 private:
  std::unordered_map<uint64_t, uint8_t> kinds_;
  std::unordered_set<uint64_t> seen_blocks_;
};

}  // namespace microflow
