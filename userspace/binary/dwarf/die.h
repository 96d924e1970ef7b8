// A small wrapper around libdw's debugging information entries (DIEs).
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace microflow {

// One DWARF entry, or a null one. Attribute lookups follow DW_AT_specification and
// DW_AT_abstract_origin; only has_own() does not.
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
  // The source file that declares it. It is empty if that is not known.
  std::string_view file() const;
  // The entry that its abstract origins and specifications lead to, which may be itself.
  Die declaration() const;
  std::vector<Die> children() const;

  // A null result stands for void.
  Die type() const { return reference(DW_AT_type); }
  // This type without typedefs and qualifiers.
  Die peeled() const;
  bool is_class() const;
  // Returns whether this is a base class or a non-static data member.
  bool is_field() const;

  std::vector<Die> template_type_arguments() const;
  bool is_rust() const { return unit().number(DW_AT_language) == DW_LANG_Rust; }

  // This type as a declaration would spell it, without namespaces.
  std::string type_name(int depth = 0) const;

 private:
  mutable Dwarf_Die die_{};  // mutable because libdw caches data in it
};

}  // namespace microflow
