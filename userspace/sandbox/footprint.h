// The cache lines that a call touches, worked out from its trace.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "sandbox/trace/trace.h"
#include "sandbox/verification.h"

namespace microflow {

// An argument or a symbol, as the starting point for finding the lines that are reached from it.
struct LineSource {
  RegisterMask registers = 0;       // registers that hold its pointers at the entry
  std::vector<AddressRange> stack;  // stack slots that hold its pointers, as offsets from rsp
  // These ranges belong to it, and so does what is reached from them.
  std::vector<AddressRange> data;
  std::vector<AddressRange> code;
};

struct Line {
  Address address;
  bool is_code = false;
  int8_t source = -1;       // the index of the last LineSource that reaches it, or -1
  uint32_t popularity = 0;  // how many calls touch it
  // For data: the first instruction that read it, and the next, at which a timer sample would land
  // if that missed. And the time that production spent there, for each such line.
  Address read_at;
  Address sampled_at;
  float stall = 0;
  bool is_converted = false;  // to another build's layout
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
  // In another build: the lines of the same call in the recorded build. A state says how cold those
  // are, and a line that both builds touch must be as cold in both.
  std::shared_ptr<const std::vector<Line>> recorded_lines;
};

Footprint footprint_of(const Trace& trace, const CheckedCall& call,
                       const std::vector<LineSource>& sources);

// Sets `recorded_lines`, and copies what is known of the lines that both have. `converted` gives,
// for each line of converted data, a recorded line that held some of it.
void relate_to_recorded(Footprint& footprint, const Footprint& recorded,
                        const std::map<Address, Address>& converted = {});

// Fills in each line's popularity.
void count_popularity(const std::vector<Footprint*>& footprints);

}  // namespace microflow
