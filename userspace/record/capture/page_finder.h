// Copies the pages that a call needs while its thread is held, so all that counts is speed.
//
// The call is run in the sandbox, in legs. The first leg goes from the entry to the first system
// call. The real thread is then let run to that system call's exit, its result goes on the tape,
// and the sandbox goes on with the next leg. So the sandbox is always ahead of the thread, and each
// page is read before the real call has touched it.
#pragma once

#include <map>
#include <set>

#include "record/capture/holder.h"
#include "record/capture/page_predictor.h"
#include "target/live_memory.h"

namespace microflow {

class PageFinder {
 public:
  explicit PageFinder(RunnerFiles files) : sandbox_(files) {}

  // Does whatever can be done ahead of a hold. `checker` is where earlier calls were checked.
  void prepare(LiveMemory& memory, const PagePredictor& predictor, const Sandbox& checker,
               Address entry);
  bool is_prepared() const { return is_prepared_ && sandbox_.is_running(); }
  // Call right before the hold. It rehearses the first step, which then finds warm caches.
  void look_ahead(LiveMemory& memory);
  // Call right after it, since look_ahead() has raised the runner's priority.
  void relax();
  // The result has every page that the call touches before it returns, fails or runs out of time,
  // and perhaps some more. With `fears_races`, pages that others can write are read twice.
  HeldState find(LiveMemory& memory, const Call& call, HeldThread& thread, bool fears_races);

  Sandbox& sandbox() { return sandbox_; }

 private:
  class Search;

  void put(const Page& page, const PageBytes& bytes);
  void close(Address page);
  void load_code(LiveMemory& memory, const std::set<Address>& used);

  Sandbox sandbox_;
  bool is_prepared_ = false;
  uint64_t ticks_per_ms_ = 0;
  std::vector<Page> constants_;
  std::vector<Address> changing_;  // to be read while the thread is held; in ascending order
  std::set<Address> mapped_;
  std::set<Address> whole_images_;  // where those begin of which all code is loaded
};

}  // namespace microflow
