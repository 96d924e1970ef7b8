#pragma once

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "collect/bpf_collector.h"
#include "recording/model.h"

struct ring_buffer;

namespace microflow {

// A sampled call that has returned.
struct Sample {
  uint32_t function = 0;
  uint32_t process = 0;
  uint32_t key = 0;
  Call call;  // its start_ns is still on the monotonic clock
};

// Puts samples together from the events in the ring buffer.
class SampleReader {
 public:
  explicit SampleReader(const BpfCollector& collector);

  // Waits up to `timeout_ms` for a first event, then reads all there are.
  void read(int timeout_ms);

  std::vector<Sample> take_samples() { return std::exchange(finished_, {}); }
  std::vector<mf_return_site> take_return_sites() { return std::exchange(return_sites_, {}); }

 private:
  struct Closer {
    void operator()(ring_buffer* ring) const;
  };

  void on_event(ByteView bytes);
  void on_entry(const mf_entry_event& event);
  void on_buffer(const mf_buffer_event& event, ByteView bytes);
  void on_exit(const mf_exit_event& event);

  const BpfCollector& collector_;
  std::unique_ptr<ring_buffer, Closer> ring_;
  std::map<uint64_t, Sample> in_flight_;
  std::vector<Sample> finished_;
  std::vector<mf_return_site> return_sites_;
};

}  // namespace microflow
