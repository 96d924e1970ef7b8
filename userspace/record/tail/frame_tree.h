// Names sampled stacks, and keeps them as the tree that a recording stores.
#pragma once

#include <tuple>

#include "binary/functions/code_origin.h"
#include "model/stack_times.h"
#include "record/tail/kernel_symbols.h"
#include "record/tail/thread_sampler.h"

namespace microflow {

// The function that a site is in, without debug information, and so without inlined calls.
StackFrame frame_of_symbol(const CodeSite& site);
// How `record -e` selects exactly that function, with no inlined copies.
std::string address_name(const Object& object, uint64_t address);

// One thread at a time may use it.
class FrameTree {
 public:
  // Returns the ID of the stack's innermost frame, or 0 if the tree is full. `root` is the position
  // of the recorded function in the stack.
  RowId add(size_t function, const SampledStack& stack, size_t root);
  // The frames that have been added since the last call, by function.
  std::map<size_t, StackTimes> take_new_frames() { return std::exchange(new_frames_, {}); }
  KernelSymbols& kernel() { return kernel_; }

 private:
  const std::vector<StackFrame>& frames_at(const CodeSite& site);
  RowId add_frame(size_t function, RowId caller, const StackFrame& frame);

  KernelSymbols kernel_;
  std::map<const Object*, CodeOrigins> origins_;
  std::unordered_map<const CodeSite*, std::vector<StackFrame>> named_;
  std::map<std::tuple<size_t, RowId, std::string, std::string>, RowId> ids_;
  std::map<size_t, StackTimes> new_frames_;
};

}  // namespace microflow
