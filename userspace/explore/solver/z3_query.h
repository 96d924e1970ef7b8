// Solves conditions with Z3. No other code includes Z3's headers.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "symbolic/terms/evaluator.h"

namespace z3 {
class context;
}

namespace microflow {

enum class Answer : uint8_t { kFound, kImpossible, kUnknown };

class Z3Queries {
 public:
  Z3Queries();
  ~Z3Queries();

  // On success, changes only the variables that occur in the conditions. Otherwise changes nothing.
  Answer solve(std::span<const Term* const> conditions, int64_t limit_ns, Input& input);

 private:
  std::unique_ptr<z3::context> context_;
};

}  // namespace microflow
