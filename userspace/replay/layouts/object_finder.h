// Finds the typed objects that a call of the recorded build uses.
//
// The search starts at the arguments and the variables, and follows only the pointers that the call
// itself followed. So a stale pointer cannot make unrelated memory pass for an object.
#pragma once

#include "replay/layouts/layout_map.h"
#include "replay/memory/call_effects.h"

namespace microflow {

struct FoundObjects {
  std::vector<TypedObject> objects;  // in order of address, with the same start on both sides
  std::string obstacle;              // why the call's memory cannot be converted, if so
  // What had to be guessed, if anything. If the builds then differ, the guess may be to blame.
  std::string doubt;
};

// Adds the doubt to the description of a difference.
inline std::string with_doubt(const std::string& difference, const std::string& doubt) {
  return fmt::format("{}; the conversion of its memory may be to blame, since {}", difference,
                     doubt);
}

// `effects` has the argument registers as a page of their own; see slot_of().
FoundObjects find_objects(const TypePairs& types, const std::vector<TypedObject>& roots,
                          const CallEffects& effects);

// Checks that the conversion changes all that it must, once the objects have their new places.
// Returns the obstacle, if there is one.
std::string check_conversion(const LayoutMap& map, const CallEffects& effects);

}  // namespace microflow
