// A seed is a call that the search starts from, with a description of which of its values are
// inputs that may be varied.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "model/model.h"
#include "symbolic/semantics/machine.h"
#include "symbolic/terms/evaluator.h"

namespace microflow {

struct Variable {
  std::string name;  // as C would write it
  const Term* term = nullptr;
  TypeKind kind = TypeKind::kUnsigned;
  bool is_signed = false;
  bool is_text = false;  // a character, or a byte of unknown type
  const std::vector<Enumerator>* enumerators = nullptr;

  Place place = Place::kStack;  // kStack stands for any memory
  uint64_t where = 0;           // a register's number, or an address
  uint8_t offset = 0;           // the byte offset within the register
  bool fills_register = false;
  // The stored value is base + scale * value, because std::vector keeps its length as an end
  // pointer.
  uint64_t base = 0;
  uint64_t scale = 1;

  unsigned size() const { return term->width / 8; }
};

// The memory that one pointer points to.
struct InputArea {
  std::string name;
  AddressRange range;
  uint64_t element_size = 1;
  bool holds_numbers = false;  // if so, each element is one of the variables in the range below
  size_t first_variable = 0;
  size_t end_variable = 0;
  bool is_text = false;
  bool can_be_null = false;
  AddressRange beyond;        // an access in this range has overrun the region
  bool is_cut_short = false;  // its size was chosen by the planner, and is not the program's
  // Neighbouring integer arguments that may be its length, as variable indexes.
  std::vector<size_t> lengths;

  uint64_t count() const { return range.size() / element_size; }
};

struct Seed {
  uint64_t number = 0;
  Call call;
  std::vector<Variable> variables;
  Input input;
  std::vector<InputArea> regions;
  std::vector<const Term*> assumptions;
  std::set<std::string> nulls;  // pointers that were made null
  // Parts of the arguments that should be inputs and are not, with the reason.
  std::vector<std::pair<AddressRange, std::string>> unvaried;

  // Writes `values` into the registers and buffers of `into`, which must be a copy of `call`.
  void apply(const Input& values, Call& into) const;
  // Sets up `machine` for the call's entry, with the inputs symbolic. `applied` must have been
  // through apply() with the same values.
  void install(const Input& values, const Call& applied, Machine& machine) const;
  // Conditions that keep each argument that may be a length within the size of its buffer.
  std::vector<const Term*> length_limits() const;
  const InputArea* region_named(std::string_view name) const;
};

// Writes the bytes into every buffer of the call that overlaps them.
void write_to_buffers(Call& call, Address address, ByteView bytes);

bool sounds_like_length(std::string name);

}  // namespace microflow
