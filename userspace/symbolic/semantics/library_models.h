// Symbolic models of the C library's memory and string functions. Their real code is vectorised and
// branches on alignment, so following it would give many paths that mean nothing to the caller.
#pragma once

#include <optional>
#include <string_view>

#include "symbolic/semantics/machine.h"

namespace microflow {

enum class LibraryFunction : uint8_t {
  kMemcmp,
  kStrcmp,
  kStrncmp,
  kStrlen,
  kStrnlen,
  kMemchr,
  kStrchr,
  kMemmove,
  kMemset,
};

std::optional<LibraryFunction> library_function_named(std::string_view symbol);

class LibraryCall {
 public:
  // Construct this at the function's entry. Pointers and counts are made concrete here, since the
  // function may never return.
  LibraryCall(Machine& machine, LibraryFunction function);

  // Applies the model, given the real return value. Returns false if a dependence on the inputs was
  // lost.
  bool finish(Machine& machine, uint64_t returned) const;

 private:
  Word compare(Machine& machine, uint64_t returned) const;
  Word search(Machine& machine) const;
  void fill(Machine& machine) const;

  LibraryFunction function_;
  Address first_;
  Word second_;
  uint64_t count_ = ~uint64_t{0};
};

}  // namespace microflow
