// Indexes one build's types and variables, so that their counterparts in another build can be
// found.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "binary/dwarf/die.h"

namespace microflow {

class LayoutIndex {
 public:
  // Reads the compilation unit that contains `entry`, and all others if `reads_all_units` is set.
  LayoutIndex(const Die& entry, bool reads_all_units);

  // Strips typedefs, and replaces a forward declaration with the definition if that is unambiguous.
  Die complete(const Die& type) const;
  bool has_definitions(const Die& declaration) const;
  // Returns the classes that have `base` as a direct base class.
  std::vector<Die> derived_from(const Die& base) const;
  // Returns this build's definition of a type from `other`, or a null Die if there is no unique
  // match.
  Die counterpart(const LayoutIndex& other, const Die& type) const;
  // Returns the type's name. An anonymous type takes the name of its typedef.
  std::string_view name_of(const Die& type) const;
  // For a thread-local variable, `address` is its offset in the TLS block.
  std::vector<Die> variables_at(uint64_t address) const;

 private:
  struct Name {
    std::string_view own;
    uint64_t exact = 0;       // a hash of the name with its scopes
    uint64_t portable = 0;    // the same, in a spelling that compilers share
    bool is_private = false;  // another unit may use the name for a different type
  };

  static Name nested_name(const Name& scope, std::string_view own);
  void scan(const Die& scope, const Name& scope_name, int depth);
  Name add_type(const Die& type, const Name& name);
  void add_variable(const Die& variable);
  void link_derived_classes();
  const Name* find_name(const Die& type) const;
  std::string_view unit_label(const Die& die) const;
  std::vector<Die> definitions_named(const Name& name) const;
  std::vector<Die> in_unit(std::vector<Die> types, std::string_view label) const;
  bool are_one_type(const std::vector<Die>& definitions) const;

  Die entry_unit_;
  std::unordered_map<const void*, Name> names_;
  std::unordered_map<uint64_t, std::vector<Die>> definitions_;  // by portable name
  std::vector<std::pair<Die, Die>> inheritances_;               // class and base
  std::unordered_map<uint64_t, std::vector<Die>> derived_;      // by the base's exact name
  std::unordered_multimap<uint64_t, Die> variables_;
  mutable std::unordered_map<uint64_t, Die> completed_;  // by exact name
};

// Normalises a type's name, removing the differences in how GCC and clang spell template arguments.
std::string portable_spelling(std::string_view name);

// Follows DW_AT_abstract_origin from an inlined or cloned copy to the entry that describes the
// original function or variable.
Die origin_of(Die die);

}  // namespace microflow
