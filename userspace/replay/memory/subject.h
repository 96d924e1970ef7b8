// A captured call, with all that a replay learns about it.
#pragma once

#include <string>

#include "sandbox/footprint.h"

namespace microflow {

// Whether it is replayed without being named by --call.
inline bool is_in_mix(const Call& call) {
  return stands_for_production(call.origin) || call.origin == Origin::kSolved;
}

// One call on its way through a replay.
struct Subject {
  Call call;  // without its pages
  CheckedCall checked;
  Footprint footprint;
  std::string group;         // such as "n=5", where --set lists few values
  bool has_trapped = false;  // in a timing, for a system call

  bool timeable() const { return can_be_timed(checked.verdict.status); }
};

}  // namespace microflow
