// The only code that sees Z3.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "explore/evaluator.h"

namespace z3 {
class context;
}

namespace microflow {

enum class Answer : uint8_t { kFound, kImpossible, kUnknown };

class Z3Queries {
 public:
  Z3Queries();
  ~Z3Queries();

  // Changes only the variables that the conditions have, and only if it finds values for them.
  Answer solve(std::span<const Term* const> conditions, int64_t limit_ns, Input& input);

 private:
  std::unique_ptr<z3::context> context_;
};

}  // namespace microflow
