// A call to start from, and which parts of it are inputs.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "explore/evaluator.h"
#include "explore/machine.h"
#include "recording/model.h"

namespace microflow {

struct Variable {
  std::string name;  // as C would write it
  const Term* term = nullptr;
  TypeKind kind = TypeKind::kUnsigned;
  bool is_signed = false;
  bool is_text = false;  // a character, or a byte of unknown type
  const std::vector<Enumerator>* enumerators = nullptr;

  Place place = Place::kStack;  // which stands for any memory
  uint64_t where = 0;           // a register's number, or an address
  uint8_t offset = 0;           // in the register
  bool fills_register = false;
  // What is stored is base + scale * value: a vector keeps its length as a pointer.
  uint64_t base = 0;
  uint64_t scale = 1;

  unsigned size() const { return term->width / 8; }
};

// What a pointer leads to.
struct Region {
  std::string name;
  AddressRange range;
  uint64_t element_size = 1;
  bool holds_numbers = false;  // then they are these variables, one for each
  size_t first_variable = 0;
  size_t end_variable = 0;
  bool is_text = false;
  bool can_be_null = false;
  AddressRange beyond;          // an access here has run over its end
  bool is_cut_short = false;    // its end is our choice
  std::vector<size_t> lengths;  // integer arguments beside it, which may give its length

  uint64_t count() const { return range.size() / element_size; }
};

struct Seed {
  uint64_t number = 0;
  Call call;
  std::vector<Variable> variables;
  Input input;
  std::vector<Region> regions;
  std::vector<const Term*> assumptions;
  std::set<std::string> nulls;  // pointers that were made null
  // Parts of the arguments that should be inputs and are not, with the reason.
  std::vector<std::pair<AddressRange, std::string>> unvaried;

  // `into` is a copy of `call`.
  void apply(const Input& values, Call& into) const;
  // `applied` has had the same values.
  void install(const Input& values, const Call& applied, Machine& machine) const;
  // Conditions that keep each possible length within its buffer.
  std::vector<const Term*> length_limits() const;
  const Region* region_named(std::string_view name) const;
};

// Into each of the call's buffers that has a part of it.
void write_to_buffers(Call& call, Address address, ByteView bytes);

bool sounds_like_length(std::string name);

}  // namespace microflow
