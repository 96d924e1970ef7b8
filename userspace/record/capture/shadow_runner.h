// Shadow runs: running a sampled call again, to find its pages and to verify it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "record/backend/sample_source.h"
#include "record/capture/line_chooser.h"
#include "record/capture/page_finder.h"
#include "record/capture/widener.h"
#include "record/plan/probe_plan.h"
#include "target/live_memory.h"

namespace microflow {

struct SpaceIdentity {
  uint64_t number = 0;
  pid_t pid = 0;
  std::string executable;
};

// Makes the shadow runs for one process, and follows it through execve(). Only the capture thread
// may use it.
class ShadowRunner {
 public:
  ShadowRunner(std::shared_ptr<const Process> process, Widening widening);

  const Process& process() const { return *process_; }
  const SpaceIdentity& space() const { return space_; }

  // BPF cannot read a page that the target has not faulted in yet. This completes the buffers that
  // were cut short by such a page, if the page is constant.
  void fetch_constants(Sample& sample);

  // Does ahead of a hold whatever need not be done during it.
  void prepare(const HoldTicket& ticket);
  // Does the part of that which is soon out of date.
  void look_ahead() { finder_->look_ahead(*memory_); }
  void relax() { finder_->relax(); }
  // Copies the pages of a call whose thread is held at its entry. run() later finds out whether any
  // were missed.
  HeldState fetch_pages(const Call& call, HeldThread& thread, int64_t limit_ns);

  // The process that will do part of the next run; 0 if it is yet to be started.
  pid_t partner() { return sandbox_->is_running() ? sandbox_->runner().pid() : 0; }
  // Gives the call its verdict and its pages.
  void run(const FunctionPlan& plan, Sample& sample);
  // Adds the extra pages to the call that was run last.
  void widen(Sample& sample);
  // Call after each sample. Returns the mappings that calls have touched since the last time.
  std::vector<UsedMapping> end_call();

  // The CPU time that its runner processes have used since this was last called.
  int64_t take_cpu_ns() { return sandbox_->take_cpu_ns() + finder_->sandbox().take_cpu_ns(); }
  // Ends its runner processes. The next run starts new ones.
  void rest();

 private:
  void start_new_space();
  bool begin_call();
  CheckedCall check_held_call(const Function& function, Sample& sample);
  bool still_runs(const Sample& sample) const { return process_->layout() == sample.layout; }

  std::shared_ptr<const Process> process_;
  Widening widening_;
  SpaceIdentity space_;
  ProgramLayout layout_;
  // When we last noticed an execve() that left the layout unchanged; earlier samples are from the
  // old program.
  int64_t program_began_ns_ = 0;
  std::unique_ptr<LiveMemory> memory_;
  std::unique_ptr<Widener> widener_;
  std::vector<Page> held_pages_;  // the pages copied during the last call's hold, sorted by address
  std::unique_ptr<Sandbox> sandbox_;
  std::unique_ptr<PageFinder> finder_;
  // A function, and whether the calls are its slow ones.
  using CallKind = std::pair<uint32_t, bool>;
  std::map<CallKind, PagePredictor> predictors_;
  CallKind prepared_for_;
  LineChooser line_chooser_;
  // The lines that others have been seen to write while a thread was held.
  std::map<Address, LineMask> contended_;
  uint64_t holds_ = 0;
  uint64_t last_mismatch_ = 0;  // the value of `holds_` then
};

}  // namespace microflow
