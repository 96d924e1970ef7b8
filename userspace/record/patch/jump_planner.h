// Chooses the jumps for one process, and the addresses at which their stubs will lie.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "record/patch/free_space.h"
#include "record/patch/jump_sites.h"
#include "stub/layout.h"

namespace microflow {

// Room for stubs near one object. Its first page is the gate, and the others are code.
struct StubArea {
  AddressRange range;
  uint64_t bytes_promised = 0;

  Address gate() const { return range.start; }
  AddressRange code() const { return {range.start + kPageSize, range.end}; }
};

struct PlannedJump {
  Address address;
  Bytes original;  // the instruction, and at least the bytes that the jump covers
  // One call can end where another begins.
  std::vector<stub::Action> exits;
  std::vector<stub::Action> entries;
  // The first is for when no breakpoint is near. There are none if it leads straight to its stub.
  std::vector<Address> landings;
  Address gate;  // names its area
};

// It only reads the process. For one thread at a time.
class JumpPlanner {
 public:
  // `landing_pages` were mapped by earlier recorders, and can be used again.
  JumpPlanner(std::shared_ptr<const Process> process, std::set<Address> landing_pages);

  // Moves the plan's probes to instructions that can be patched, and marks it as patched. If it is
  // marked already, the probes stay where they are. Fails, with the reason, and then changes
  // nothing.
  void add(FunctionPlan& plan);
  bool add_return_site(const Object& object, uint64_t address, uint16_t function);
  // Keeps jumps off the instructions on which that plan has uprobes.
  void avoid(const FunctionPlan& plan);

  // Those that have been planned since this was last called.
  std::vector<PlannedJump> take_jumps();
  std::vector<StubArea> areas() const;

 private:
  struct Place {
    uint64_t bias = 0;
    StubArea area;
  };

  void add_function(FunctionPlan& plan);
  void add_region(FunctionPlan& plan);
  Place& place_of(const Object& object);
  FreeSpace::Use use_of_landing(Address landing, const StubArea& area) const;
  // Without an `entry`, calls begin at the chosen instruction.
  std::optional<PlannedProbe> add_best(const Object& object, const Choices& choices,
                                       std::optional<uint64_t> entry);

  std::shared_ptr<const Process> process_;
  FreeSpace space_;
  std::set<Address> landing_pages_;
  std::map<const ElfFile*, Place> places_;
  std::set<Address> jump_starts_;  // of the sites and of the landings
  std::set<std::pair<const ElfFile*, uint64_t>> uprobes_;
  std::map<Address, PlannedJump> new_jumps_;
};

// Adds those of the plans that can be patched, and gives the others a note that says why not. If
// that was decided already for another process, it adds the same ones, or fails.
JumpPlanner plan_jumps(const JumpPlanner& empty, std::vector<FunctionPlan>& plans);

// The note for a function that gets uprobes after all.
std::string unpatched_note(const std::string& reason);

}  // namespace microflow
