// One build's types and variables, arranged for finding their counterparts in another build.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "binary/die.h"

namespace microflow {

class LayoutIndex {
 public:
  // Reads the unit that has `entry`, and if asked all the others.
  LayoutIndex(const Die& entry, bool reads_all_units);

  // Without typedefs, and defined if the build defines it in one way only.
  Die complete(const Die& type) const;
  bool has_definitions(const Die& declaration) const;
  // The definitions that name that class as a direct base.
  std::vector<Die> derived_from(const Die& base) const;
  // This build's definition of a type that `other` defines; none if it could be several.
  Die counterpart(const LayoutIndex& other, const Die& type) const;
  // Its own name, or that of the typedef that gives it one.
  std::string_view name_of(const Die& type) const;
  // A thread-local variable's address is its offset in the block.
  std::vector<Die> variables_at(uint64_t address) const;

 private:
  struct Name {
    std::string_view own;
    uint64_t exact = 0;       // a hash of the name with its scopes
    uint64_t portable = 0;    // the same, in a spelling that compilers share
    bool is_private = false;  // another unit may mean another type by it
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

// A type's name without what GCC and clang spell differently in template arguments.
std::string portable_spelling(std::string_view name);

// Where the source declares a function or variable that the compiler has made copies of.
Die origin_of(Die die);

}  // namespace microflow
