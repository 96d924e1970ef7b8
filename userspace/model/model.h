// What a recording holds, as plain values. recording/schema/ says how they are stored.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "model/region.h"
#include "model/registers.h"
#include "model/signature.h"
#include "model/tape.h"
#include "os/host.h"
#include "stats/histogram.h"

namespace microflow {

using RowId = int64_t;

enum class Status : uint8_t {
  kVerified,
  kUnchecked,
  kRaced,  // exact at its entry, but another thread or process then changed what it read
  kDiverged,
  kNeedsHold,
  kFault,
  kTimeout,
  kSyscall,
  kNotCaptured,
};

// Why a call is in the recording.
enum class Origin : uint8_t {
  kSampled,  // it was chosen at random
  kTail,     // it was slow
  kSolved,   // `explore` made it
  kEdited,   // `replay --set` changed its arguments
};

// How well a call's pages match the memory that it began with.
enum class Exactness : uint8_t {
  kReadAfter,  // they were read after it had returned, while the program ran on
  kAtEntry,    // its thread was held at the entry, or we made the call up
};

// What `merge --strip` takes out. Each level takes out all that the one before it does. The
// arguments are in the memory too, so they cannot go without it.
enum class Strip : uint8_t { kNothing, kMemory, kArguments };

enum class CaptureMode : uint8_t { kNone, kArgs, kLive, kHold, kAuto };

enum class ProbeMethod : uint8_t { kKernel, kPatch };

const char* name_of(ProbeMethod method);
const char* name_of(Status status);
const char* name_of(Origin origin);
const char* name_of(CaptureMode mode);
const char* name_of(Strip level);
ProbeMethod parse_probe_method(std::string_view name);
Status parse_status(std::string_view name);
Origin parse_origin(std::string_view name);
CaptureMode parse_capture_mode(std::string_view name);

constexpr bool can_be_timed(Status status) { return status <= Status::kRaced; }
constexpr bool shows_wrong_code(Status status) {
  return status == Status::kDiverged || status == Status::kFault || status == Status::kTimeout;
}
constexpr bool stands_for_production(Origin origin) { return origin == Origin::kSampled; }

// The state of the clock when calls were timed in the sandbox. It is stored because the runs of one
// replay are too close together to show that the CPU's speed has changed since another replay.
struct ReplayClock {
  std::optional<double> ns_per_cycle;
  std::optional<double> uncertainty_ns;  // of the timer
  // The share of timings in which the core's other thread was busy.
  std::optional<double> shared_core_share;
};

struct Run {
  RowId id = 0;
  std::string kind;  // record, replay or explore
  int64_t started_unix_ns = 0;
  bool finished = false;
  Host host;
  std::string command;  // the program that was recorded
  CaptureMode capture = CaptureMode::kNone;
  std::optional<double> budget;
  std::map<std::string, std::string> labels;  // the user's
  bool is_thinned = false;  // `watch` has dropped all but its slow calls, to save room
  Strip stripped = Strip::kNothing;
  std::optional<int> cpu;  // that a replay ran on
  ReplayClock clock;

  // The user's labels, and the three fields above as further labels. This is what output shows.
  std::map<std::string, std::string> shown_labels() const;
  // The label `host` if it has one, since a container's own host name says little.
  const std::string& host_name() const;
};

struct Function {
  RowId id = 0;
  RowId run = 0;
  std::string name;
  std::string symbol;
  RowId object = 0;
  uint64_t address = 0;  // in the object
  // Argument registers that were overwritten, unread, before the probe saw them.
  RegisterMask unseen_registers = 0;
  uint8_t unseen_vectors = 0;  // likewise for xmm0 to xmm7, in held calls
  // The argument registers that its code is sure to take. The others may hold leftovers.
  RegisterMask sure_arguments = 0;
  // The bits that the declared return type defines, if it is known.
  std::optional<ReturnRegisters> return_mask;
  std::optional<Signature> signature;
  std::vector<std::string> notes;
  ProbeMethod probes = ProbeMethod::kKernel;
  std::optional<double> overhead_ns;  // what the probes add to a call, as measured on an empty one
  // Set for a region or an inlined copy. Its "calls" are passes through it, from `address` on.
  std::shared_ptr<const Region> region;
  // If the compiler has made several copies of a function or a region, they all have its name here.
  std::string copy_of;

  // The name under which it is added up with other copies, and with other recordings.
  const std::string& common_name() const { return copy_of.empty() ? name : copy_of; }
};

struct ProbeSite {
  uint64_t address = 0;  // in the function's object
  std::string role;
  std::string instruction_kind;
};

// What the probes add to a raw latency.
struct ProbeFloor {
  double ns = 0;
  double uncertainty_ns = 0;
  // Whether it was measured on the same CPU as the calls, and within a second or two of them.
  bool is_local = false;
};

struct CallCounts {
  uint64_t entries = 0;
  uint64_t completed = 0;
  uint64_t abandoned = 0;
  uint64_t unpaired = 0;
  uint64_t lost = 0;
  uint64_t outlasted = 0;  // unpaired calls that were still running when the probes came out
  uint64_t untimed = 0;    // calls of a patched function that were sampled, which slows them
  uint64_t slow = 0;       // completed calls that set off --tail

  CallCounts& operator+=(const CallCounts& more);
  bool operator==(const CallCounts&) const = default;
};

struct CpuHistogram {
  RowId function = 0;
  int cpu = 0;
  Histogram raw;
  uint64_t nested_cost_ns = 0;
  ProbeFloor floor;
  // These two are worked out on reading.
  double weight = 1;      // its interval's duration over its admitted time
  int64_t middle_ns = 0;  // of its interval, since the run began
};

struct Interval {
  int64_t start_ns = 0;  // since the run began
  int64_t duration_ns = 0;
  int64_t probed_ns = 0;    // how long probes were attached
  int64_t admitted_ns = 0;  // how long new calls were being timed
  int64_t overhead_ns = 0;
  std::map<RowId, CallCounts> counts;
  std::vector<CpuHistogram> histograms;
  // Of latencies less the time in system calls. Only functions whose calls are held have these.
  std::vector<CpuHistogram> user_histograms;
  std::vector<CpuHistogram> kernel_histograms;  // and that time; they have no floor
  // Of the calls in `histograms` that the operating system disturbed, by the name of the cause.
  // They are for all CPUs together, and have no floor.
  std::map<std::string, std::vector<CpuHistogram>> disturbed_histograms;
};

struct RunTimes {
  double duration_ns = 0;
  double probed_ns = 0;
  double overhead_ns = 0;
  double admitted_ns = 0;  // how long new calls were being timed
  // Where the first interval starts and the last one ends, since the run began.
  int64_t first_ns = 0;
  int64_t last_ns = 0;
};

struct Mapping {
  AddressRange range;
  int protection = 0;
  uint64_t file_offset = 0;
  std::string path;
  std::optional<uint64_t> page_size;
  // Set for code, whose bytes come from the object and not from captured pages.
  std::optional<RowId> object;
};

inline constexpr std::string_view kVdsoPath = "[vdso]";

// Memory that BPF copied while the call's thread stood at a probe.
struct Buffer {
  int slot = 0;  // its place in the function's capture plan
  Address address;
  Bytes at_entry;
  std::optional<Bytes> at_exit;

  AddressRange range() const { return {address, address + at_entry.size()}; }
};

struct Page {
  Address address;
  int protection = 0;
  std::shared_ptr<const PageBytes> bytes;
  bool is_extra = false;  // `record --widen` kept it, although the call did not touch it
  LineMask absent = 0;    // lines that the recording does not have; it gives zeroes for them

  // Takes those of its absent lines that the other copy has.
  void complete_from(const Page& other);
};

// How one execution of a call compares with production's.
struct Verdict {
  Status status = Status::kNotCaptured;
  std::string detail;
  bool compared_return = false;
  uint64_t compared_bytes = 0;
  bool wrote_long_lived = false;
};

struct Thread {
  int id = 0;
  std::string name;
  uint64_t tls_base = 0;
};

struct Call {
  RowId id = 0;
  RowId function = 0;
  RowId space = 0;
  Thread thread;
  Origin origin = Origin::kSampled;
  Exactness exactness = Exactness::kReadAfter;
  double weight = 1;     // how many calls it stands for
  int64_t start_ns = 0;  // since the run began
  int cpu = 0;
  std::optional<int64_t> raw_latency_ns;
  std::optional<double> latency_ns;  // nothing if too short to tell from the probe floor
  bool single_threaded = false;
  std::optional<int64_t> pause_ns;           // how long its thread was held
  std::map<std::string, uint64_t> counters;  // by event; empty unless it kept its CPU throughout

  Address entry;
  Registers registers;
  std::optional<VectorRegisters> vector_registers;
  ReturnRegisters returned{};
  std::shared_ptr<const RegionPass> pass;  // for a region
  std::vector<Buffer> buffers;
  std::vector<Page> pages;
  std::shared_ptr<const Tape> tape;  // only a held call has one
  // In its shadow run, as far as that was traced. It ranks held calls, which have no latency.
  std::optional<uint64_t> instruction_count;
  Verdict verdict;  // of the shadow run

  std::span<const SystemCall> system_calls() const {
    return tape ? tape->system_calls : std::span<const SystemCall>();
  }
  bool is_live() const { return exactness == Exactness::kReadAfter; }
  // Its origin as output shows it, where a sampled call that was held is "held".
  const char* shown_origin() const;
};

// One timing of one call.
struct Execution {
  RowId call = 0;
  std::string scenario;
  int repetition = 0;
  Status status = Status::kVerified;
  std::string detail;
  std::optional<double> latency_ns;
  bool is_disturbed = false;  // by an interrupt or a fault
};

}  // namespace microflow
