#pragma once

#include <string>

#include "replay/footprint.h"

namespace microflow {

// One call on its way through a replay.
struct Subject {
  Call call;  // without its pages
  CheckedCall checked;
  Footprint footprint;
  std::string group;  // such as "n=5", where --set lists few values

  bool timeable() const { return can_be_timed(checked.verdict.status); }
};

}  // namespace microflow
