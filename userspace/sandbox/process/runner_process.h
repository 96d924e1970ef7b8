#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>

#include "base/address.h"
#include "base/file.h"
#include "runner/protocol.h"

namespace microflow {

// One runner, and the batch of steps being put together for it.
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
  explicit RunnerProcess(int counter_fd = -1);
  RunnerProcess(const RunnerProcess&) = delete;
  RunnerProcess& operator=(const RunnerProcess&) = delete;

  // Whether recorded memory may go there.
  static bool can_map(AddressRange range);

  bool alive() const { return process_.alive(); }
  Address vdso_address() const { return vdso_address_; }
  void move_to_cpu(int cpu);

  bool has_room(size_t steps, size_t bytes) const;

  // These carry out the batch so far if it is full, so they must not follow a call or a read
  // without a check of has_room().
  void map(AddressRange range);
  void protect(AddressRange range, int protection);
  void unmap(AddressRange range);
  void write(Address address, ByteView bytes);
  Slot read(AddressRange range);
  Slot call(const runner::CallInput& input);
  Slot resume();
  Slot read_counters(size_t size);
  Slot gauge_width();
  void condition(std::span<const uint64_t> actions);

  // Kills the runner if one step takes more than `limit_ns` of CPU time.
  BatchResult submit(int64_t limit_ns);
  // For a batch without calls, which has no reason to fail.
  void flush();

  ByteView bytes(Slot slot) const;
  runner::CallFrame frame(Slot slot) const;
  // In instructions a cycle.
  double width(Slot slot) const;
  // For the step of the last batch that trapped.
  runner::CallFrame frame_of_step(uint32_t step) const;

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
  // It inherits the priority of a thread that has a watchdog, and has none itself.
  void keep_from_starving() const;

  MemoryMapping memory_;
  UniqueFd channel_;
  Child process_;
  Address vdso_address_;
  int cpu_ = -1;
  uint32_t step_count_ = 0;
  uint64_t data_used_ = 0;
};

}  // namespace microflow
