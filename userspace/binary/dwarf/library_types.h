// Recognises the types of libstdc++, libc++ and Rust's library, so that a value is shown as what it
// holds. A type is known by its name and by those of its private members. One that does not match
// in full is left as a struct.
#pragma once

#include <initializer_list>
#include <optional>

#include "binary/dwarf/type_reader.h"

namespace microflow {

// Looks at one class.
class LibraryTypes {
 public:
  LibraryTypes(TypeReader& types, const Die& die, int indirections, int depth)
      : types_(types), die_(die), indirections_(indirections), depth_(depth + 1) {}

  // For a string, a vector, a view or a slice.
  std::optional<Type> as_sequence();
  // A Type::shown_as.
  std::optional<Type> meaning();

 private:
  struct Field {
    Die type;
    uint64_t bit_offset = 0;
    uint32_t bit_size = 0;

    uint64_t offset() const { return bit_offset / 8; }
  };
  using Names = std::initializer_list<std::string_view>;

  bool is(Names templates) const;
  // The least deeply nested member of one of those names.
  std::optional<Field> find(Names names) { return find(names, {die_}); }
  std::optional<Field> find(Names names, const Field& within);
  Member member(const Field& field, std::string name = "");
  TypeId element(const Die& type);
  TypeId character();

  std::optional<Type> rust_sequence();
  std::optional<Type> rust_meaning();
  std::optional<Type> rust_enum(const Die& variants);
  Type rust_tuple(const Die& type);
  std::optional<Type> short_or_long_string();
  std::optional<Type> flagged(Names flag, Names value, Member otherwise);
  std::optional<Type> variant();
  void add_tuple_elements(const Field& part, int depth, std::map<uint64_t, Member>& elements);
  std::optional<Type> nodes();
  std::optional<Type> deque();
  std::optional<Type> size_only(Names names);
  std::optional<Type> wrapper(const std::optional<Field>& inner);

  TypeReader& types_;
  Die die_;
  int indirections_;
  int depth_;
};

}  // namespace microflow
