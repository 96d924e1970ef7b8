// Times checked calls in a fresh runner that has all their pages mapped, so that nothing faults.
//
// Copying a page in would pull it into the caches that we are about to measure. So we keep track
// of what the runner's memory holds, and before each call write only the lines that must change.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "replay/verification.h"

namespace microflow {

struct Timing {
  double ticks = 0;  // including the timer's own cost
  std::optional<Verdict> failure;
};

class TimingSession {
 public:
  TimingSession(MemorySource& memory, const std::set<Address>& code,
                std::vector<const CheckedCall*> calls);

  // One timing for each entry of `schedule`, which may repeat calls.
  std::vector<Timing> run(std::span<const CheckedCall* const> schedule);

  // Timings of an empty function, taken between the others.
  const std::vector<double>& timer_ticks() const { return timer_ticks_; }

 private:
  struct PageState {
    const PageBytes* contents = nullptr;
    LineMask unknown = 0;
  };

  struct Write {
    Address address;
    ByteView bytes;
  };

  struct Pending {
    RunnerProcess::Slot call;
    std::vector<RunnerProcess::Slot> outputs;
  };

  void start_runner();
  std::vector<Write> writes_before(const CheckedCall& call) const;
  std::vector<Pending> fill_batch(std::span<const CheckedCall* const> schedule);
  void run_batch(std::span<const CheckedCall* const> schedule, std::vector<Timing>& timings);
  Timing collect(const CheckedCall& call, const Pending& pending) const;

  MemorySource& memory_;
  const std::set<Address>& code_;
  std::vector<const CheckedCall*> calls_;
  std::unique_ptr<RunnerProcess> runner_;
  std::map<Address, PageState> state_;
  std::map<const CheckedCall*, Verdict> stopped_;
  std::vector<double> timer_ticks_;
};

// Ranges that cover `pages`, at most `limit` of them if the runner's own range allows. Gaps are
// bridged as needed.
std::vector<AddressRange> coalesce(const std::set<Address>& pages, size_t limit);

}  // namespace microflow
