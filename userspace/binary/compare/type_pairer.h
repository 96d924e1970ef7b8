// Reads two builds' DWARF into TypePairs.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "binary/compare/layout_parts.h"
#include "binary/compare/type_pairs.h"

namespace microflow {

// The text of each added member's value, by a name such as "Level::count".
using StatedValues = std::map<std::string, std::string>;

class TypePairer {
 public:
  TypePairer(const LayoutIndex& recorded, const LayoutIndex& other, const StatedValues& values,
             TypePairs& pairs)
      : indexes_{&recorded, &other}, values_(values), pairs_(pairs) {}

  PairId add(const Die& recorded, const Die& other);
  PairId add_pointer_to(PairId target);
  // Reads the types behind the pointers. Returns the names of the stated values that were not used.
  std::vector<std::string> finish();

 private:
  using Dies = std::array<Die, 2>;

  struct Source {
    Dies types;
    Dies node;  // within a node-based container: the class of its nodes
  };

  PairId reserve(Source source);
  PairId by_value(Source source);
  PairId append(TypePair type);
  void define(PairId id);
  void define_scalar(const Dies& types, TypePair& pair) const;
  void define_pointer(const Source& source, TypePair& pair);
  void define_array(const Source& source, TypePair& pair);
  void define_class(Source source, TypePair& pair);
  bool define_container(const Dies& types, TypePair& pair);
  void add_member(const Source& source, const std::array<const LayoutField*, 2>& field,
                  uint64_t room, TypePair& pair);
  void add_new_member(const LayoutField& field, TypePair& pair);
  std::string difference_of(const Dies& types, const std::string& subject) const;
  std::string difference_in_derived(const Die& base, int depth) const;
  void mark_what_leads_to_changes();

  std::array<const LayoutIndex*, 2> indexes_;
  const StatedValues& values_;
  TypePairs& pairs_;
  std::map<std::array<const void*, 3>, PairId> known_;
  std::map<PairId, Source> undefined_;
  std::set<std::string> used_values_;
  int depth_ = 0;
};

}  // namespace microflow
