// Charges library code to the user's own line that calls it or has inlined it.
//
// One instruction of malloc may run for many lines. So each call gets a copy of such an instruction
// for each of them, with a site of its own, and the model can then treat the copies apart.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "explain/core/decoded_call.h"
#include "explain/source/space_origins.h"
#include "model/results/explain_result.h"

namespace microflow {

struct Site {
  CodeIndex code = 0;
  uint32_t line = 0;
  // The library function that the line calls, and in which the instruction runs. It is null for the
  // user's own instruction.
  const std::string* callee = nullptr;

  auto operator<=>(const Site&) const = default;  // NOLINT(modernize-use-nullptr)
};

// Fills in the result's lines, from its instructions. Returns each call's sites, by
// InstructionIndex. They point into the result's instructions.
std::vector<std::vector<Site>> fold_into_own_lines(const std::vector<DecodedCall*>& calls,
                                                   SpaceOrigins& origins, ExplainResult& result);

// Names a library function as the line of source calls it, such as "orders.find". Without that text
// it gives "unordered_map::find".
std::string spell_library_call(std::string_view function, std::string_view line);

}  // namespace microflow
