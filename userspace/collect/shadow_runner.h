#pragma once

#include <memory>
#include <string>
#include <vector>

#include "collect/live_memory.h"
#include "collect/sample_reader.h"
#include "collect/widener.h"
#include "replay/page_finder.h"

namespace microflow {

struct SpaceIdentity {
  uint64_t number = 0;
  pid_t pid = 0;
  std::string executable;
};

// Shadow runs for one process, through all the programs it runs.
class ShadowRunner {
 public:
  ShadowRunner(std::shared_ptr<const Process> process, Widening widening);

  const Process& process() const { return *process_; }
  const SpaceIdentity& space() const { return space_; }

  // Fills in what BPF could not read because the target had not touched it yet, if it is constant.
  void fetch_constants(Sample& sample);

  // Does ahead of a hold whatever need not be done during it.
  void prepare(Address entry);
  // For a call whose thread is held at its entry. False if the time ran out first.
  bool fetch_pages(Sample& sample, int64_t limit_ns);

  // Gives the call its verdict and its pages.
  void run(const Function& function, Sample& sample);
  // Adds the extra pages to the call that was run last.
  void widen(Sample& sample);
  std::vector<UsedMapping> take_used_mappings() { return memory_->take_used_mappings(); }

  // Frees its processes. The next run starts others.
  void rest();

 private:
  void start_new_space();
  bool begin_call();
  bool still_runs(const Sample& sample) const { return process_->layout() == sample.layout; }

  std::shared_ptr<const Process> process_;
  Widening widening_;
  SpaceIdentity space_;
  ProgramLayout layout_;
  int64_t program_began_ns_ = 0;  // of the last one that had the layout of the one before
  std::unique_ptr<LiveMemory> memory_;
  std::unique_ptr<Widener> widener_;
  std::vector<Page> held_pages_;  // of the call that was run last, in order
  std::unique_ptr<Sandbox> sandbox_;
  std::unique_ptr<PageFinder> finder_;
};

}  // namespace microflow
