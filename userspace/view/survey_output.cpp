#include "view/survey_output.h"

#include <array>

namespace microflow {

const char* name_of(Finding::State state) {
  static constexpr std::array kNames = {"ok", "limited", "missing"};
  return kNames.at(static_cast<size_t>(state));
}

}  // namespace microflow
