// The part of a probe back end that chooses calls and hands over what it has copied of them.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "model/model.h"
#include "os/process.h"
#include "record/plan/condition.h"
#include "record/plan/widening.h"
#include "sandbox/work_check.h"

namespace microflow {

// Each call gets a random key below this, and is sampled if its key is under a threshold.
inline constexpr uint64_t kSampleKeyRange = uint64_t{1} << 32;

// What the probe set out to copy into a buffer.
struct BufferRequest {
  Address pointer;
  uint64_t size = 0;  // from the buffer's start
};

// The kernel's events during a call that passed the --tail threshold. See record/tail.
struct SlowCall;

// A system call that the probes saw a held call make.
struct SeenSystemCall {
  int number = 0;
  int64_t kernel_ns = 0;
};

// What the capture thread has found out about a call while its thread was held.
struct HeldState {
  std::vector<Page> pages;  // read during the hold, or before it if they are constant
  // The first copies of those that were read again, and had been changed by others.
  std::vector<Page> first_copies;
  Tape tape;
  std::map<Address, LineMask> contended;  // lines that others wrote while the thread was stopped

  // Why the search did not get to the call's end, if that is known.
  std::optional<Verdict> obstacle;
  std::optional<int> unmade_system_call;  // the replay made it, and the thread was not seen to
  std::string interruption;               // what ended the trace instead
  bool was_let_go = false;                // at the limit of the pause
  bool was_in_time = false;               // the thread was still stopped when we released it
  int64_t max_pause_ns = 0;

  bool resembles_slow_calls = false;  // it was chosen for that, and not at random
  // These three are filled in after it has returned.
  bool has_late_pages = false;  // it needs writable pages of which there is no exact copy
  bool shares_memory = false;   // with another thread or process
  std::vector<int> untaped_system_calls;
};

// One call on its way from the probes to the recording.
struct Sample {
  uint64_t id = 0;
  uint32_t function = 0;  // index into the function plans
  uint32_t process = 0;   // its number in the ProcessTable
  ProgramLayout layout;   // of the program that made the call
  uint32_t key = 0;
  int64_t entered_ns = 0;
  Call call;        // its start_ns is still on the monotonic clock
  RegionPass pass;  // it goes into the call if its function is a region
  std::map<int, BufferRequest> buffer_requests;  // by slot
  std::shared_ptr<SlowCall> slow;
  uint32_t page_faults = 0;  // known only for a slow call
  double nested_ns = 0;      // what probes in its callees are taken to have cost it
  // These two are only for a held call.
  std::vector<SeenSystemCall> system_calls;
  int64_t returned_ns = 0;

  // The capture thread fills in the remaining fields.
  std::optional<HeldState> held;
  // By page; empty unless only some lines of its pages are to be kept.
  std::map<Address, LineMask> touched_lines;
  std::optional<ReplayedWork> work;
  std::set<WideningCut> widening_cuts;
};

// A sampled call of a function whose calls are held. It is not itself held, but entitles a later
// call of the same thread to be.
struct HoldTicket {
  uint32_t function = 0;
  uint32_t process = 0;
  pid_t thread = 0;
  Address entry;
  uint32_t key = 0;
  uint64_t threshold = 0;  // the sampling threshold that the key was under
  Condition resemblance;   // if there is one, only a call that meets it is held
};

struct HoldOutcome {
  uint64_t sample = 0;         // the ID of the call that was sent the signal; 0 if none was
  bool was_claimed = false;    // a call has been chosen, though `sample` may not be known yet
  uint32_t calls_to_skip = 0;  // how many of the requested skips were still left
};

class SampleSource {
 public:
  virtual ~SampleSource() = default;

  // How many calls of the function have begun. Any thread may call this and set_threshold().
  virtual uint64_t entries(size_t function) const = 0;
  // Calls with a key under `threshold` are sampled, but no more than about `burst` of them until
  // the threshold is next set.
  virtual void set_threshold(size_t function, uint64_t threshold, uint64_t burst) = 0;

  // From now on, the function's sampled calls give tickets, and are not samples themselves.
  virtual void start_holding(size_t function) = 0;
  virtual void stop_sampling(size_t function) = 0;
  // The raw latency from which a call counts as slow; 0 if there is none yet.
  virtual int64_t slow_call_threshold_ns(size_t function) const = 0;

  // The methods below are for one thread at a time. That is the capture thread, or the session's
  // thread in Capture::read_ahead().

  // Waits up to `timeout_ms` for a first event, then reads all there are.
  virtual void read(int timeout_ms) = 0;
  // Whether samples must be taken before more are read.
  virtual bool is_full() const = 0;
  // A sample that has not been taken yet, whether or not its call has returned. Null if none has
  // that ID.
  virtual Sample* find(uint64_t id) = 0;
  // Takes the samples whose calls have returned.
  virtual std::vector<Sample> take_samples() = 0;
  // Asks for one ticket. The probes then stay in until the hold that follows is over, or until
  // take_samples() finds that none has followed.
  virtual void ask_for_ticket() = 0;
  virtual std::optional<HoldTicket> take_ticket() = 0;

  // After `calls_to_skip` calls, the ticket's thread gets `signal` as it enters the next.
  virtual void request_hold(const HoldTicket& ticket, uint32_t calls_to_skip, int signal) = 0;
  // Withdraws the request if no call has claimed it. Calling it again is allowed, in order to learn
  // the sample's ID, but only the first answer's `was_claimed` is valid.
  virtual HoldOutcome end_hold_request() = 0;
};

}  // namespace microflow
