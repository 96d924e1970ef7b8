// Adds up the calls' cycles by instruction, line and function, and compares groups of calls.
#pragma once

#include <map>
#include <vector>

#include "explain/analysis/critical_path.h"
#include "explain/analysis/studied_call.h"

namespace microflow {

class RollUp {
 public:
  RollUp(ExplainResult& result, const CoreParameters& core) : result_(result), core_(core) {}

  // Also appends the call to the result's calls, so call this in the order of the studied calls.
  void add(const StudiedCall& call, const CriticalPath& path);
  void finish();
  // Compares slow calls with typical ones. The calls' measured cycles must have been filled in.
  void contrast_calls();

 private:
  using LineCosts = std::map<uint32_t, CallContrast::LineSide>;

  void add_instructions(const StudiedCall& call);
  void add_wrong_paths(const StudiedCall& call);

  ExplainResult& result_;
  const CoreParameters& core_;
  std::array<double, kWaitCount> critical_cycles_{};
  std::vector<LineCosts> line_costs_;  // for each call
};

}  // namespace microflow
