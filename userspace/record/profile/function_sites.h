// Tells which of the recorded functions an instruction belongs to.
#pragma once

#include <unordered_map>

#include "record/plan/probe_plan.h"
#include "record/profile/stack_unwinder.h"

namespace microflow {

// One thread at a time may use it.
class FunctionSites {
 public:
  explicit FunctionSites(const std::vector<FunctionPlan>& plans);

  // By the function's index, the position of its outermost frame, for each that is on the stack.
  std::map<size_t, size_t> find_in(const std::vector<const CodeSite*>& stack);

 private:
  const std::vector<size_t>& functions_at(const CodeSite& site);

  const std::vector<FunctionPlan>& plans_;
  std::vector<std::vector<CodeRange>> own_code_;  // by function
  std::unordered_map<const CodeSite*, std::vector<size_t>> known_;
};

}  // namespace microflow
