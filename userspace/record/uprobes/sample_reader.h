// The uprobe back end's SampleSource.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "record/backend/sample_source.h"
#include "record/patch/patch_set.h"
#include "record/uprobes/bpf_collector.h"
#include "record/uprobes/return_sites.h"
#include "record/uprobes/ring_reader.h"
#include "timeline.h"

namespace microflow {

// What comes with a call that passed the --tail threshold.
struct SlowCall {
  mf_timeline_event event;
  Registers registers;  // at the entry, whether or not the recording may hold them
  Address stack_address;
  Bytes stack;
};

// Puts samples together from the events in the ring buffer. SampleSource says which threads may use
// it.
class SampleReader final : public SampleSource {
 public:
  SampleReader(const BpfCollector& collector, WantedReturnSites& return_sites, PatchSet& patches);

  uint64_t entries(size_t function) const override;
  void set_threshold(size_t function, uint64_t threshold, uint64_t burst) override;
  void start_holding(size_t function) override;
  void stop_sampling(size_t function) override { is_stopped_.at(function) = true; }
  int64_t slow_call_threshold_ns(size_t function) const override;
  void read(int timeout_ms) override;
  bool is_full() const override;
  Sample* find(uint64_t id) override;
  std::vector<Sample> take_samples() override;
  void ask_for_ticket() override;
  std::optional<HoldTicket> take_ticket() override { return std::exchange(ticket_, std::nullopt); }
  void request_hold(const HoldTicket& ticket, uint32_t calls_to_skip, int signal) override;
  HoldOutcome end_hold_request() override;

 private:
  void on_event(ByteView bytes);
  void on_entry(const mf_entry_event& event);
  void on_buffer(uint64_t id, const mf_buffer_event& event, ByteView bytes);
  void on_system_call(const mf_system_call_event& event);
  void on_exit(const mf_exit_event& event);
  void on_slow_call(const mf_event& header, ByteView bytes);

  const BpfCollector& collector_;
  WantedReturnSites& return_sites_;
  PatchSet& patches_;
  RingReader ring_;
  std::map<uint64_t, Sample> in_flight_;
  std::vector<Sample> finished_;
  std::optional<HoldTicket> ticket_;
  std::array<std::atomic<bool>, kMaxFunctions> is_stopped_{};
};

}  // namespace microflow
