#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "binary/elf_file.h"
#include "collect/bpf_collector.h"
#include "collect/probe_plan.h"
#include "collect/process_table.h"

namespace microflow {

// Every probe site, and the links that put them into processes. Any thread may use it.
class ProbeSet {
 public:
  // Probes go into those of `processes`, or else `everywhere`.
  ProbeSet(BpfCollector& collector, const ProcessTable& processes, bool everywhere)
      : collector_(collector), processes_(processes), is_everywhere_(everywhere) {}

  void add_function(size_t index, const FunctionPlan& plan);
  void add(const std::shared_ptr<const ElfFile>& file, const PlannedProbe& probe);
  // From the next attach() on, there are no uretprobes.
  void remove_hooks();

  void attach();
  // While attached, also puts in the sites and processes that have been added since.
  void refresh();
  // Links that count nothing. Closing them makes the kernel look at every process that has these
  // breakpoints, and take them out of those that no link is for.
  Links attach_decoys();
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
  std::mutex mutex_;
  std::map<GroupKey, Group> groups_;
  bool is_attached_ = false;
  std::map<std::pair<uint32_t, GroupKey>, size_t> sites_attached_;
  Links links_;
};

}  // namespace microflow
