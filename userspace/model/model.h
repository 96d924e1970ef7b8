// What a recording holds, as plain values. schema.sql says how they are stored.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "base/host.h"
#include "base/registers.h"
#include "base/signature.h"
#include "stats/histogram.h"

namespace microflow {

using RowId = int64_t;

enum class Status : uint8_t {
  kVerified,
  kUnchecked,
  kDiverged,
  kNeedsHold,
  kFault,
  kTimeout,
  kSyscall,
  kNotCaptured,
};

enum class Origin : uint8_t { kSampled, kTail, kHeld, kSolved, kEdited };
enum class CaptureMode : uint8_t { kNone, kArgs, kLive, kHold };

const char* name_of(Status status);
const char* name_of(Origin origin);
const char* name_of(CaptureMode mode);
Status parse_status(std::string_view name);
Origin parse_origin(std::string_view name);
CaptureMode parse_capture_mode(std::string_view name);

constexpr bool can_be_timed(Status status) { return status <= Status::kUnchecked; }
constexpr bool stands_for_production(Origin origin) {
  return origin == Origin::kSampled || origin == Origin::kHeld;
}

struct Run {
  RowId id = 0;
  std::string kind;  // record, replay or explore
  int64_t started_unix_ns = 0;
  bool finished = false;
  Host host;
  std::string command;  // the program that was recorded
  CaptureMode capture = CaptureMode::kNone;
  std::optional<double> budget;
  std::map<std::string, std::string> labels;
};

// rax and rdx.
using ReturnRegisters = std::array<uint64_t, 2>;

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
  // The bits that the declared return type defines, if it is known.
  std::optional<ReturnRegisters> return_mask;
  std::optional<Signature> signature;
  std::vector<std::string> notes;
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
  uint64_t outlasted = 0;  // of the unpaired

  CallCounts& operator+=(const CallCounts& more);
  bool operator==(const CallCounts&) const = default;
};

struct CpuHistogram {
  RowId function = 0;
  int cpu = 0;
  Histogram raw;
  uint64_t nested_cost_ns = 0;
  ProbeFloor floor;
  // Its interval's duration over its admitted time. Worked out on reading.
  double weight = 1;
};

struct Interval {
  int64_t start_ns = 0;  // since the run began
  int64_t duration_ns = 0;
  int64_t probed_ns = 0;    // probes were attached
  int64_t admitted_ns = 0;  // and calls that began were timed
  int64_t overhead_ns = 0;
  std::map<RowId, CallCounts> counts;
  std::vector<CpuHistogram> histograms;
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
  std::vector<Buffer> buffers;
  std::vector<Page> pages;
  Verdict verdict;  // of the shadow run
};

// One timing of one call.
struct Execution {
  RowId call = 0;
  std::string scenario;
  int repetition = 0;
  Status status = Status::kVerified;
  std::string detail;
  std::optional<double> latency_ns;
};

}  // namespace microflow
