// Turns planned probes into uprobes in the recorded processes.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "binary/elf/elf_file.h"
#include "record/backend/process_table.h"
#include "record/plan/probe_plan.h"
#include "record/uprobes/bpf_collector.h"

namespace microflow {

mf_condition condition_for_bpf(const Condition& condition);

// Every probe site, and the links that put them into processes. Any thread may use it.
class ProbeSet {
 public:
  // The probes go into each of `processes`, or with `everywhere` into every process on the machine.
  ProbeSet(BpfCollector& collector, const ProcessTable& processes, bool everywhere)
      : collector_(collector), processes_(processes), is_everywhere_(everywhere) {}

  void add_function(size_t index, const FunctionPlan& plan);
  void add(const std::shared_ptr<const ElfFile>& file, const PlannedProbe& probe);
  // From the next attach() on, there are no uretprobes.
  void remove_uretprobes();
  // Only while the probes are out.
  void remove(const ElfFile& file, const PlannedProbe& probe);
  bool has_uretprobes() const;
  std::vector<std::shared_ptr<const ElfFile>> files() const;
  // Whether we probe that offset in the file, when we are attached.
  bool has_site(const ElfFile& file, uint64_t offset) const;

  void attach();
  // While attached, also puts in the sites and processes that have been added since.
  void refresh();
  // Attaches links that count nothing and exist only to be closed. Closing them makes the kernel
  // look at every process that has these breakpoints, and remove them where no link wants them.
  // That cleans a forked child that we do not follow.
  Links attach_removers();
  // Hands over the links, whose closing removes the probes. Their hits no longer count.
  Links release_links();

 private:
  // A file, and whether these are its uretprobes.
  using GroupKey = std::pair<const ElfFile*, bool>;

  struct Group {
    std::shared_ptr<const ElfFile> file;
    std::vector<uint64_t> offsets;
    std::vector<uint32_t> sites;
  };

  void attach_missing(uint32_t number, pid_t pid);

  BpfCollector& collector_;
  const ProcessTable& processes_;
  bool is_everywhere_;
  mutable std::mutex mutex_;
  std::map<GroupKey, Group> groups_;
  bool is_attached_ = false;
  std::map<std::pair<uint32_t, GroupKey>, size_t> sites_attached_;
  Links links_;
};

}  // namespace microflow
