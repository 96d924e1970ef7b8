#pragma once

#include <memory>
#include <string>
#include <vector>

#include "binary/object.h"

namespace microflow {

struct FoundFunction {
  std::shared_ptr<const Object> object;
  FunctionSymbol symbol;
  std::string name;  // for people
};

// The one function that `wanted` names, by symbol or demangled name. Like the dynamic linker, it
// prefers earlier objects. An unknown name fails with near ones, an ambiguous one with the choices.
FoundFunction find_function(const std::vector<std::shared_ptr<const Object>>& objects,
                            const std::string& wanted);

}  // namespace microflow
