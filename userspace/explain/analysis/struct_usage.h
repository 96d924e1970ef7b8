// Finds which members of the user's structs the calls touch, and how much of each cache line.
#pragma once

#include <map>
#include <set>

#include "explain/analysis/studied_call.h"
#include "explain/source/pointer_tracker.h"

namespace microflow {

// What the calls would gain if a struct had only the members that they touch.
struct Packing {
  StructUse use;
  Site chief;  // the access that takes the most time
  // The lines that a call would no longer fetch, since their data would share one that it has.
  std::map<const DecodedCall*, std::set<Address>> spared_lines;
};

class StructUsage {
 public:
  explicit StructUsage(SpaceOrigins& origins) : tracker_(origins) {}

  // It also gives the result's instructions their structs, and a member where they have no
  // variable.
  void add(const StudiedCall& call, ExplainResult& result);
  // The structs whose accesses take the most time, that first.
  std::vector<Packing> largest() const;

 private:
  struct Touch {
    Address object;
    uint64_t offset = 0;
  };
  struct Tally {
    StructUse use;
    std::map<Site, double> cycles;
    // The first access to each line, in the order of the call.
    std::map<const DecodedCall*, std::vector<Touch>> first_touches;
  };

  Tally& count_members(const Nesting& nesting, const Access& access, double weight);
  static Packing packed(const Tally& tally);

  PointerTracker tracker_;
  std::map<std::pair<std::string, uint64_t>, Tally> tallies_;  // by name and size
};

}  // namespace microflow
