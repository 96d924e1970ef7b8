// Adds up the calls' cycles by instruction, line and function, and compares groups of calls.
#pragma once

#include <map>
#include <vector>

#include "mfir/critical_path.h"
#include "mfir/studied_call.h"

namespace microflow {

class RollUp {
 public:
  RollUp(ExplainResult& result, const CoreParameters& core) : result_(result), core_(core) {}

  // In the order of the studied calls. It adds each to the result's.
  void add(const StudiedCall& call, const CriticalPath& path);
  void finish();
  // Once the calls have their measured cycles.
  void contrast_calls();

 private:
  using LineCosts = std::map<uint32_t, CallContrast::LineSide>;

  void add_instructions(const StudiedCall& call);

  ExplainResult& result_;
  const CoreParameters& core_;
  std::array<double, kWaitCount> critical_cycles_{};
  std::vector<LineCosts> line_costs_;  // for each call
};

}  // namespace microflow
