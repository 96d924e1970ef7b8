// Starts a runner and drives it. Steps are queued in shared memory, and run in batches.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "base/address.h"
#include "base/file.h"
#include "model/region.h"
#include "runner/protocol.h"

namespace microflow {

struct RegionStart {
  std::shared_ptr<const Region> region;
  Address start;
  runner::RegionInput input;
};

// How a call begins, with its encoded tape if it has one.
struct CallStart : runner::CallInput {
  std::shared_ptr<const Bytes> tape;
  std::shared_ptr<const RegionStart> region;

  // What it takes in a batch.
  size_t size() const {
    return sizeof(runner::CallFrame) + (region ? sizeof region->input : 0) + tape_size();
  }
  size_t tape_size() const { return tape ? tape->size() : 0; }
};

// The descriptors that a runner gets besides its channel; -1 for those that it does not.
struct RunnerFiles {
  int counters = -1;
  // With both of these, the runner can fetch pages by itself.
  int target_memory = -1;
  int target_pagemap = -1;
};

// One runner, and the batch of steps being put together for it. Only one thread may use it.
class RunnerProcess {
 public:
  // Where a step's result will be. It is valid until the next batch begins.
  struct Slot {
    uint32_t step = 0;
    uint64_t offset = 0;
    uint64_t size = 0;
  };

  enum class Ending : uint8_t { kDone, kTrapped, kRefused, kTimedOut, kDied };

  struct BatchResult {
    Ending ending = Ending::kDone;
    uint32_t steps_done = 0;
    int error = 0;  // kRefused: the errno
  };

  // The runner inherits the calling thread's CPU affinity, and dies with that thread.
  explicit RunnerProcess(RunnerFiles files = {});
  RunnerProcess(const RunnerProcess&) = delete;
  RunnerProcess& operator=(const RunnerProcess&) = delete;

  // Whether recorded memory may go there.
  static bool can_map(AddressRange range);

  bool alive() const { return process_.alive(); }
  pid_t pid() const { return process_.pid(); }
  Address vdso_address() const { return vdso_address_; }
  Address tape_player() const { return tape_player_; }
  const runner::RegionExit& region_exit() const { return region_exit_; }
  // Whether a vDSO that is loaded from now on reads the clocks by system calls, which tapes serve.
  bool plays_clocks() const { return plays_clocks_; }
  void set_plays_clocks(bool plays) { plays_clocks_ = plays; }
  void move_to_cpu(int cpu);
  // An urgent runner has the highest ordinary priority, if we may give it that. It loses that as
  // soon as a batch has taken longer than its limit, in case the call spins.
  void set_urgent(bool is_urgent);
  int64_t take_cpu_ns();
  // While a batch runs, a timer notes the calls' instructions this often. 0 turns that off.
  void set_sample_period(uint32_t microseconds) { shared().sample_period_us = microseconds; }
  std::vector<Address> take_samples();

  bool has_room(size_t steps, size_t bytes) const;

  // These queue a step, and first run the batch so far if it is full. That would lose the result of
  // a queued call or read, so check has_room() before adding to one.
  void map(AddressRange range);
  void protect(AddressRange range, int protection);
  void unmap(AddressRange range);
  void discard(AddressRange range);
  void write(Address address, ByteView bytes);
  Slot read(AddressRange range);
  Slot call(const CallStart& input);
  void extend_tape(ByteView entries);
  Slot resume();
  Slot read_counters(size_t size);
  Slot gauge_width();
  void condition(std::span<const uint64_t> actions);

  // Kills the runner if one step takes more than `limit_ns` of CPU time.
  BatchResult submit(int64_t limit_ns);
  // Runs a batch that has no calls, and so has no reason to fail. Throws if it does.
  void flush();

  ByteView bytes(Slot slot) const;
  runner::CallFrame frame(Slot slot) const;
  // The result of gauge_width(), in instructions per cycle.
  double width(Slot slot) const;
  // For the step of the last batch that trapped.
  runner::CallFrame frame_of_step(uint32_t step) const;
  // These two are for the last call, if its input asked for the logs.
  ByteView tape_log(const runner::Playback& played) const;
  std::span<const runner::KernelAccess> kernel_accesses(const runner::Playback& played) const;
  // The pages that the runner has fetched since this was last called. Their bytes are valid until
  // the next batch.
  std::vector<std::pair<runner::FetchEvent, ByteView>> take_fetched_pages();
  // Sets the bytes to be laid over the pages that it fetches. False if there are too many.
  bool set_overlays(const std::vector<std::pair<Address, ByteView>>& overlays);

 private:
  class Child {
   public:
    Child() = default;
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;
    ~Child() { kill(); }

    void adopt(pid_t pid) { pid_ = pid; }
    pid_t pid() const { return pid_; }
    bool alive() const { return pid_ != 0; }
    // Returns the wait status.
    int kill();

   private:
    pid_t pid_ = 0;
  };

  runner::Shared& shared() const { return *memory_.as<runner::Shared>(); }
  Slot add(runner::Operation operation, AddressRange range, int protection, size_t data_size);
  uint32_t steps_done() const;
  Ending await_reply(int64_t limit_ns);
  // A runner can inherit idle priority from our thread. Unlike that thread it has no watchdog to
  // rescue it from starving, so it is moved to SCHED_BATCH.
  void keep_from_starving() const;

  MemoryMapping memory_;
  UniqueFd channel_;
  Child process_;
  Address vdso_address_;
  Address tape_player_;
  runner::RegionExit region_exit_{};
  bool plays_clocks_ = false;
  bool is_urgent_ = false;
  int cpu_ = -1;
  int64_t taken_cpu_ns_ = 0;
  uint32_t step_count_ = 0;
  uint64_t data_used_ = 0;
};

}  // namespace microflow
