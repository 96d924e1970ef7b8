// Compares the layouts of types between two builds.
#pragma once

#include <deque>
#include <set>
#include <string>

#include "binary/compare/layout_check.h"
#include "binary/compare/layout_parts.h"

namespace microflow {

struct FieldPairing {
  std::vector<const LayoutField*> partners;  // for each recorded field; null if it was removed
  std::vector<const LayoutField*> added;
};

// Pairs a class's fields by name, and then those that have been renamed in place.
FieldPairing pair_fields(const LayoutIndex& recorded_index,
                         const std::vector<LayoutField>& recorded, const LayoutIndex& other_index,
                         const std::vector<LayoutField>& other);

// Walks the types of two builds side by side, and stops at the first conflict.
class LayoutComparison {
 public:
  LayoutComparison(const LayoutIndex& recorded, const LayoutIndex& other)
      : recorded_(recorded), other_(other) {}

  // Compares two types. `subject` names their user in messages, for example "variable `book`".
  void compare(const Die& recorded, const Die& other, const std::string& subject);
  // Compares only what the values stand for: an enum's enumerators, or a class's virtual functions.
  void compare_meanings(const Die& recorded, const Die& other);
  // These take a type from one build and look for its counterpart by name. They are for types that
  // no member or variable pairs up, such as derived classes.
  void compare_recorded_by_name(const Die& type);
  void compare_other_by_name(const Die& type);

  void refuse(std::string conflict);
  void warn(std::string warning);

  // The first conflict so far. Classes behind pointers have not been compared yet.
  const std::optional<std::string>& conflict() const { return result_.conflict; }
  // Compares the types behind the pointers seen so far, and returns the result.
  LayoutCheck finish();

 private:
  struct Pair {
    Die recorded;
    Die other;
    std::string subject;
  };

  // How a type was reached. An object behind a pointer may be of a derived class.
  enum class Reach : uint8_t { kByValue, kByPointer };

  bool have_same_shape(const Pair& types, Reach reach, int depth);
  bool are_same_functions(const Pair& types, int depth);
  void compare_definitions(const Pair& types, int depth);
  void compare_enumerators(const Pair& types, const std::string& title);
  void compare_fields(const Pair& types, const std::string& title, int depth);
  void compare_field(const LayoutField& recorded, const LayoutField& other,
                     const std::string& title, int depth);
  void compare_slots(const Pair& types, const std::string& title);
  void follow_template_arguments(const Pair& types, const std::string& title);
  void follow_derived_classes(const Die& base);
  std::string title_of(const Die& type, const std::string& subject) const;

  const LayoutIndex& recorded_;
  const LayoutIndex& other_;
  std::deque<Pair> pending_;
  std::set<std::pair<const void*, const void*>> queued_;
  std::set<std::pair<const void*, const void*>> compared_;
  std::set<const void*> followed_bases_;
  std::set<std::string> warned_;
  size_t steps_ = 0;
  LayoutCheck result_;
};

}  // namespace microflow
