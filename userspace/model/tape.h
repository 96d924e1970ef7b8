// What the kernel and the clocks gave to a held call, so that a replay can give it the same.
#pragma once

#include <optional>
#include <vector>

#include "base/address.h"
#include "base/bytes.h"
#include "runner/tape_format.h"

namespace microflow {

struct TapeBytes {
  Address address;
  Bytes bytes;
};

struct SystemCall {
  int number = 0;
  runner::SystemCallArguments arguments{};
  int64_t result = 0;                // minus errno if it failed
  std::optional<int64_t> kernel_ns;  // measured in production, including any time blocked
  int64_t clock_ns = 0;              // how far the clocks had advanced when it returned
  std::vector<TapeBytes> regions;    // the data that it passed and received, in the table's order
  std::vector<TapeBytes> updates;    // what a new mapping holds, or others wrote during a wait
};

struct Tape {
  runner::TapeHeader start{};
  std::vector<SystemCall> system_calls;
};

Bytes encode_tape(const Tape& tape);
// What encode_tape() gives for one system call.
Bytes encode_tape_entry(const SystemCall& call);
// Fails, with the reason, unless the bytes are a whole tape within the limits.
Tape decode_tape(ByteView bytes);

}  // namespace microflow
