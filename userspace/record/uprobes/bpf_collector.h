#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "base/counter.h"
#include "binary/instruction.h"
#include "collect/uprobe.h"
#include "collector.h"

struct collector_bpf;

namespace microflow {

// For the fields that BPF programs use while we do.
template <typename T>
std::atomic_ref<T> shared(T& field) {
  return std::atomic_ref<T>(field);
}

// What the BPF program does besides timing and sampling calls.
struct BpfExtras {
  bool watches_tails = false;
  CounterEvents counters;  // for sampled calls; each must be countable
};

// The loaded BPF program, with its arrays mapped into our memory.
class BpfCollector {
 public:
  // After the user's functions come the calibration stubs, two for each ProbeKind.
  BpfCollector(UprobeMethod method, size_t function_count, size_t ring_size, BpfExtras extras = {});

  UprobeMethod method() const { return method_; }
  size_t function_count() const { return function_count_; }
  size_t cpu_count() const { return cpu_count_; }
  const CounterEvents& counted_events() const { return extras_.counters; }

  mf_control& control() const;
  mf_site& site(size_t index) const { return sites_.as<mf_site>()[index]; }
  mf_function& function(size_t index) const { return functions_.as<mf_function>()[index]; }
  std::span<mf_cpu> cpus() const { return {cpus_.as<mf_cpu>(), cpu_count_}; }
  mf_histogram& histogram(size_t set, size_t function, size_t cpu) const {
    return histograms_.as<mf_histogram>()[(set * function_count_ + function) * cpu_count_ + cpu];
  }

  int events_fd() const;
  int alarms_fd() const;
  int frames_fd() const;
  int samples_fd() const;
  int return_sites_fd() const;
  int triggers_fd() const;
  // By its function's name.
  int program_fd(const char* name) const;

  // From now on, that process's forks raise alarms; and its children's too, if asked.
  void watch_forks(pid_t pid, bool of_descendants);
  void stop_watching_forks(pid_t pid) const;

  // A number for a new probe site.
  uint32_t new_site();
  bool attach(const UprobeRequest& request, Links& links) const;

 private:
  struct Closer {
    void operator()(collector_bpf* skeleton) const;
  };

  void prepare_extras();
  void open_counters();

  UprobeMethod method_;
  size_t function_count_;
  size_t cpu_count_;
  BpfExtras extras_;
  std::atomic<uint32_t> site_count_ = 0;
  std::unique_ptr<collector_bpf, Closer> skeleton_;
  MemoryMapping sites_;
  MemoryMapping functions_;
  MemoryMapping histograms_;
  MemoryMapping cpus_;
};

}  // namespace microflow
