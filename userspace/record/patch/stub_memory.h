// The recorder's side of the memory that it shares with one process's stubs.
#pragma once

#include <functional>
#include <map>

#include "base/file.h"
#include "model/model.h"
#include "stub/layout.h"

namespace microflow {

// Empties a histogram of a stub's or of the BPF program's.
CpuHistogram drain_histogram(mf_histogram& source);

// The process can write this memory too, so no size or index is ever taken from it. Any thread may
// use it.
class StubMemory {
 public:
  static uint64_t size_for(size_t function_count);

  // The file holds that many zeroes.
  StubMemory(UniqueFd file, size_t function_count, double ns_per_tick);

  stub::Ledger& ledger() const { return memory().ledger; }
  stub::Settings& settings() const { return memory().settings; }
  stub::Function& function(size_t index) const { return memory().functions.at(index); }
  std::span<stub::Cpu> cpus() const;

  // Empties one set of a function's histograms.
  std::vector<CpuHistogram> drain(size_t function, uint32_t set) const;
  // Since the start.
  CallCounts counts(size_t function) const;
  uint64_t calls_in_flight() const;

  struct OpenCall {
    size_t function;
    Address stack_pointer;
    uint64_t return_address;
    bool is_counted;
  };
  // Frees the frames of the calls that `is_over` picks, and returns those calls.
  std::vector<OpenCall> remove_calls(const std::function<bool(const OpenCall&)>& is_over) const;

  int fd() const { return file_.get(); }

 private:
  stub::Shared& memory() const { return *mapping_.as<stub::Shared>(); }

  UniqueFd file_;
  size_t function_count_;
  MemoryMapping mapping_;
};

}  // namespace microflow
