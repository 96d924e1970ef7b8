#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "binary/elf_file.h"
#include "collect/bpf_collector.h"
#include "collect/probe_plan.h"
#include "collect/process.h"

namespace microflow {

// The processes being recorded. Any thread may use it.
class ProcessTable {
 public:
  // Returns the process's number in BPF, which is never reused.
  uint32_t add(std::shared_ptr<const Process> process);
  void remove(uint32_t number);
  // Null if it was removed.
  std::shared_ptr<const Process> find(uint32_t number) const;
  std::map<uint32_t, std::shared_ptr<const Process>> all() const;

 private:
  mutable std::mutex mutex_;
  std::map<uint32_t, std::shared_ptr<const Process>> processes_;
  uint32_t last_number_ = MF_RECORDER_PROCESS;
};

// Every probe site, and the links that put them into processes. Any thread may use it.
class ProbeSet {
 public:
  ProbeSet(BpfCollector& collector, const ProcessTable& processes)
      : collector_(collector), processes_(processes) {}

  void add_function(size_t index, const FunctionPlan& plan);
  void add(const std::shared_ptr<const ElfFile>& file, const PlannedProbe& probe);

  // Puts every site into every process that does not have it yet.
  void attach();
  // Hands over the links, whose closing removes the probes.
  Links release_links();

 private:
  struct File {
    std::shared_ptr<const ElfFile> elf;
    std::vector<uint64_t> offsets;
    std::vector<uint32_t> sites;
  };

  struct Attachment {
    std::map<const ElfFile*, size_t> sites_attached;
    Links links;
  };

  BpfCollector& collector_;
  const ProcessTable& processes_;
  std::mutex mutex_;
  std::map<const ElfFile*, File> files_;
  std::map<uint32_t, Attachment> attachments_;
};

}  // namespace microflow
