// Converts DWARF types into the simpler types that a Signature stores.
#pragma once

#include <map>

#include "binary/dwarf/debug_info.h"
#include "model/signature.h"

namespace microflow {

// Adds each type that it reads, and the types that it refers to, to one Signature.
class TypeReader {
 public:
  // The most pointers that are followed from an argument. Going from a string, vector or span to
  // its elements counts as one.
  static constexpr int kMaxIndirections = 3;

  TypeReader(DebugInfo& debug, Signature& signature) : debug_(debug), signature_(signature) {}

  TypeId read(const Die& type) { return read(type, kMaxIndirections, 0); }
  TypeId read(const Die& type, int indirections, int depth);
  TypeId add(Type type);

  // Strips typedefs, and replaces a forward declaration with the definition if the program has one.
  Die complete(const Die& type);

  uint64_t alignment_of(const Die& type, int depth = 0);

 private:
  Type read_class(const Die& die, int indirections, int depth);
  Type read_array(const Die& die, int indirections, int depth);
  Type read_enum(const Die& die);

  DebugInfo& debug_;
  Signature& signature_;
  std::map<std::pair<const void*, int>, TypeId> known_;
  std::map<const void*, Die> definitions_;
};

inline uint64_t round_up(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }

bool is_simd_vector(const Die& type);
uint64_t size_of(const Die& type);

// Returns the offset of a member or base class in bits, or nullopt for a virtual base.
std::optional<uint64_t> bit_offset_of(const Die& field);

// Returns whether `type` is a declaration of libstdc++'s std::string without a definition, which is
// what clang emits.
bool is_undescribed_string(const Die& type);

}  // namespace microflow
