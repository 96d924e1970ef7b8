// The probe back end that uses the kernel's uprobes, with a BPF program behind them. It also
// drives the stubs of patched functions, which call the same program.
#pragma once

#include "base/progress.h"
#include "record/backend/probe_switch.h"
#include "record/plan/options.h"
#include "record/uprobes/calibrator.h"
#include "record/uprobes/exit_stop.h"
#include "record/uprobes/foreign_probes.h"
#include "record/uprobes/histogram_reader.h"
#include "record/uprobes/link_closer.h"
#include "record/uprobes/probe_hazards.h"
#include "record/uprobes/sample_reader.h"

namespace microflow {

// The governor's thread uses it as a ProbeSwitch. The other methods are for the session's thread.
class UprobeBackend final : public ProbeSwitch {
 public:
  // Without a target, every process is probed. `our_tracer` is null unless calls are held.
  UprobeBackend(const RecordOptions& options, UprobeMethod method,
                std::shared_ptr<const Process> target, std::vector<FunctionPlan>& plans,
                PatchSet& patches, ObjectCache& objects, const Tracer* our_tracer,
                Progress& progress);

  const BpfCollector& collector() const { return collector_; }
  const Process* target() const { return target_.get(); }
  const ProcessTable& processes() const { return processes_; }
  SampleSource& samples() { return samples_; }
  Calibrator& calibrator() { return calibrator_; }
  ForeignProbes& foreign_probes() { return foreign_probes_; }

  // Finds the processes to probe. Call it once, before the first attach().
  void add_processes();
  // Whether add_process() would add it.
  bool would_add(const Process& process) const;
  // The probes must be out, so that the process is checked for hazards before it gets any.
  void add_process(std::shared_ptr<const Process> process);
  // Those that have exited, and in a continuous recording those that now run another program.
  void forget_ended_processes();
  // How many children could not be followed because the table of processes was full.
  uint64_t children_left_out() const { return children_left_out_; }
  // From the next attach() on, probes on `ret` take the place of uretprobes. It changes the plans.
  void give_up_uretprobes();
  // Call it every few milliseconds. Returns the functions that have just turned out to have calls
  // whose end no stub can see.
  std::vector<size_t> tend_patches(Progress& progress);
  // Adds a probe at each place that calls have been found to return to unseen.
  void probe_return_sites();
  // A probe on the `ret` of a function that is tail-called is also hit when a call uses that
  // function on its way, which distorts the call's time. If that is the rule, and the call's return
  // site has a probe by now, such probes are better dropped. They must be out for that.
  bool has_distorting_probes() const;
  void drop_distorting_probes();
  // Waits until the kernel has taken out every breakpoint that detach() began to remove.
  void await_removal() { closer_.wait(); }
  void set_cpus(const CpuSet& cpus) { closer_.set_cpus(cpus); }

  // For a command that we have started, so that its last calls can be captured. See ExitStop.
  void stop_command_at_exit();
  bool is_command_stopped() const { return exit_stop_ && exit_stop_->is_reached(); }
  void release_command() { exit_stop_.reset(); }

  // The CPUs on which calls have completed since this was last called.
  CpuSet take_active_cpus();
  uint64_t completed_calls() const;
  // Empties that set of histograms into an interval that began at `since_ns`, with probe floors.
  void read_interval(Interval& interval, uint32_t histogram_set, int64_t since_ns);

  void prepare() override;
  void attach() override;
  int64_t detach() override;
  void detach_now() override;
  void admit_calls(bool admits) override;
  int64_t begin_period(int64_t cost_limit_ns) override;
  int64_t period_cost_ns() const override;
  bool is_past_limit() const override;
  int alarm_fd() const override { return collector_.alarms_fd(); }
  bool take_alarms() override;
  uint64_t calls_in_flight() const override;
  void drop_dead_calls() override;
  void give_up_on_calls() override;
  void end_window() override;
  uint32_t switch_histograms() override;
  std::optional<ProbeHazard> find_hazard() const override { return hazards_.find(); }

 private:
  void close_soon(Links links);
  void steer_patches();
  void on_fork(pid_t child);
  bool runs_another_program(const Process& process) const;
  bool is_distorted(size_t function) const;

  const RecordOptions& options_;
  std::shared_ptr<const Process> target_;
  const std::optional<FileId> program_ = target_ ? program_file_of(target_->pid()) : std::nullopt;
  std::vector<FunctionPlan>& plans_;
  PatchSet& patches_;
  ObjectCache& objects_;

  BpfCollector collector_;
  ProcessTable processes_;
  Calibrator calibrator_;
  HistogramReader histograms_;
  ProbeSet probes_;
  ProbeHazards hazards_;
  ForeignProbes foreign_probes_;
  WantedReturnSites return_sites_;
  std::set<size_t> with_return_sites_;  // functions, by their index
  SampleReader samples_;
  Objects command_objects_;  // the objects that a launched command had mapped at its start
  std::optional<ExitStop> exit_stop_;
  LinkCloser closer_;
  std::atomic<uint64_t> children_left_out_ = 0;

  // Only the governor's thread uses these.
  std::vector<mf_alarm> alarms_;
  RingReader alarm_reader_;
  Links system_call_links_;
  bool is_attached_ = false;
  // A forked child has inherited our breakpoints and is not followed.
  bool has_stray_child_ = false;
  int64_t swept_ns_ = 0;
};

}  // namespace microflow
