// The cache lines that a call touches, worked out from its trace.
#pragma once

#include <vector>

#include "replay/trace.h"
#include "replay/verification.h"

namespace microflow {

// Where the lines behind an argument or a symbol begin.
struct LineSource {
  RegisterMask registers = 0;       // hold pointers at the entry
  std::vector<AddressRange> stack;  // likewise, as offsets from rsp
  std::vector<AddressRange> data;   // count themselves, and so does what is reached from them
  std::vector<AddressRange> code;
};

struct Line {
  Address address;
  bool is_code = false;
  int8_t source = -1;       // the last that it is behind
  uint32_t popularity = 0;  // how many calls touch it
};

struct Footprint {
  // Without the call's own stack frame, which is always left warm.
  std::vector<Line> lines;
  AddressRange frame;
  // For each page of `lines`: a line that brings it into the TLB, untouched if there is one.
  std::vector<Address> tlb_lines;
  uint64_t instruction_count = 0;
  bool is_whole = true;
  bool reads_what_it_changes = false;
};

Footprint footprint_of(const Trace& trace, const CheckedCall& call,
                       const std::vector<LineSource>& sources);

// Fills in each line's popularity.
void count_popularity(const std::vector<Footprint*>& footprints);

}  // namespace microflow
