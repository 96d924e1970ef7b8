#pragma once

#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "collect/bpf_collector.h"
#include "collect/process.h"
#include "collect/ring_reader.h"
#include "collect/widening.h"
#include "recording/model.h"
#include "timeline.h"

namespace microflow {

// What BPF set out to copy into a buffer.
struct BufferWish {
  Address pointer;
  uint64_t size = 0;  // from the buffer's start
};

// What comes with a call that passed the --tail threshold.
struct SlowCall {
  mf_timeline_event event;
  Registers registers;  // at the entry, whether or not the recording may hold them
  Address stack_address;
  Bytes stack;
};

struct Sample {
  uint64_t id = 0;
  uint32_t function = 0;
  uint32_t process = 0;
  ProgramLayout layout;  // of the program that made the call
  uint32_t key = 0;
  int64_t entered_ns = 0;
  Call call;                         // its start_ns is still on the monotonic clock
  std::map<int, BufferWish> wishes;  // by slot
  bool was_held_throughout = false;
  std::unique_ptr<SlowCall> slow;
  std::set<WideningCut> widening_cuts;
};

// Puts samples together from the events in the ring buffer.
class SampleReader {
 public:
  explicit SampleReader(const BpfCollector& collector);

  // Waits up to `timeout_ms` for a first event, then reads all there are.
  void read(int timeout_ms);
  // Whether samples must be taken before more are read.
  bool is_full() const;

  // One that has not been taken yet, whether or not its call has returned; or null.
  Sample* find(uint64_t id);

  // Those whose calls have returned.
  std::vector<Sample> take_samples() { return std::exchange(finished_, {}); }
  std::vector<mf_return_site> take_return_sites() { return std::exchange(return_sites_, {}); }
  std::vector<mf_ticket_event> take_tickets() { return std::exchange(tickets_, {}); }

 private:
  void on_event(ByteView bytes);
  void on_entry(const mf_entry_event& event);
  void on_buffer(uint64_t id, const mf_buffer_event& event, ByteView bytes);
  void on_exit(const mf_exit_event& event);
  void on_slow_call(const mf_event& header, ByteView bytes);

  const BpfCollector& collector_;
  RingReader ring_;
  std::map<uint64_t, Sample> in_flight_;
  std::vector<Sample> finished_;
  std::vector<mf_return_site> return_sites_;
  std::vector<mf_ticket_event> tickets_;
};

}  // namespace microflow
