// The System V calling convention for x86-64, with the Itanium C++ ABI's rule for classes.
#pragma once

#include <optional>

#include "binary/dwarf/type_reader.h"

namespace microflow {

// Works out where a function's result and parameters are passed. Call place_result() first, and
// then place() for each parameter in order.
class ArgumentPlacer {
 public:
  ArgumentPlacer(TypeReader& types, const Signature& signature)
      : types_(types), signature_(signature) {}

  void place_result(const Die& type, Parameter& result);
  // Once a type cannot be classified, the locations of all later parameters are unknown too.
  void place(const Die& type, Parameter& parameter);

  // Returns whether a C++ class of this type is passed by invisible reference.
  bool goes_by_reference(const Die& type, int depth = 0);

 private:
  enum class Class : uint8_t { kNone, kSse, kSseUp, kInteger, kX87, kMemory };
  // The ABI's class for each eightbyte of a value.
  using Classes = std::vector<Class>;

  std::optional<Classes> classify(const Die& type, uint64_t size);
  bool merge_into(Classes& classes, const Die& type, uint64_t offset, int depth);

  TypeReader& types_;
  const Signature& signature_;
  size_t registers_used_ = 0;
  size_t vectors_used_ = 0;
  uint64_t stack_used_ = 0;
  bool is_lost_ = false;
};

}  // namespace microflow
