#pragma once

#include <map>

#include "base/signature.h"
#include "binary/debug_info.h"

namespace microflow {

// Turns DWARF types into a Signature's.
class TypeReader {
 public:
  // How many pointers are followed from an argument. The elements of a sequence count as one.
  static constexpr int kMaxIndirections = 3;

  TypeReader(DebugInfo& debug, Signature& signature) : debug_(debug), signature_(signature) {}

  TypeId read(const Die& type) { return read(type, kMaxIndirections, 0); }

  // The type itself, without typedefs, and defined if the program defines it anywhere.
  Die complete(const Die& type);

 private:
  TypeId read(const Die& type, int indirections, int depth);
  TypeId add(Type type);
  Type read_class(const Die& die, int indirections, int depth);
  Type read_array(const Die& die, int indirections, int depth);
  Type read_enum(const Die& die);
  std::optional<Type> read_sequence(const Die& die, int indirections, int depth);
  std::optional<std::pair<Die, uint64_t>> find_field(const Die& type, std::string_view name,
                                                     int depth = 0);

  DebugInfo& debug_;
  Signature& signature_;
  std::map<std::pair<const void*, int>, TypeId> known_;
  std::map<const void*, Die> definitions_;
};

// Where a member or base class begins, in bits. Nothing for a virtual base.
std::optional<uint64_t> bit_offset_of(const Die& field);

// Whether this only names libstdc++'s std::string, as clang's DWARF does.
bool is_undescribed_string(const Die& type);

}  // namespace microflow
