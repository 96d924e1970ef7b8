#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace microflow {

// One DWARF entry, or none. Attributes that it inherits from a declaration count as its own.
class Die {
 public:
  Die() = default;
  explicit Die(const Dwarf_Die& die) : die_(die) {}

  explicit operator bool() const { return die_.addr != nullptr; }
  const void* identity() const { return die_.addr; }
  Dwarf_Die* raw() const { return &die_; }

  int tag() const { return *this ? dwarf_tag(&die_) : 0; }
  std::string_view name() const { return text(DW_AT_name); }
  std::string_view linkage_name() const;
  std::string_view text(unsigned attribute) const;
  std::optional<Dwarf_Attribute> attribute(unsigned attribute) const;
  std::optional<uint64_t> number(unsigned attribute) const;
  bool flag(unsigned attribute) const;
  bool has_own(unsigned attribute) const { return *this && dwarf_hasattr(&die_, attribute) != 0; }
  Die reference(unsigned attribute) const;
  Die unit() const;
  std::vector<Die> children() const;

  // None stands for void.
  Die type() const { return reference(DW_AT_type); }
  // This type without typedefs and qualifiers.
  Die peeled() const;
  bool is_class() const;
  // A member or base class that is stored in each object.
  bool is_field() const;

  // This type as a declaration would spell it, without namespaces.
  std::string type_name(int depth = 0) const;

 private:
  mutable Dwarf_Die die_{};  // libdw caches in it
};

}  // namespace microflow
