// Types are paired by where they are used and not by name, because compilers spell names
// differently and renaming a type is harmless. Members that are held by value are compared at once,
// so that a conflict names the innermost cause. Types behind pointers wait in a queue, so that the
// conflict nearest to the function is found first. Memory that is reached only through a cast is
// not checked.
#include "binary/compare/layout_comparison.h"

#include <fmt/core.h>

#include <algorithm>

namespace microflow {
namespace {

constexpr int kMaxComparisonDepth = 128;
constexpr size_t kMaxComparisonSteps = 2'000'000;
constexpr size_t kMaxLayoutWarnings = 8;
constexpr size_t kMaxTitleLength = 160;

// Returns, for each element of `recorded`, its partner in `other` or null. The tests are applied in
// order, each to the elements that are still unpaired.
template <typename Part, typename... Tests>
std::vector<const Part*> pair_up(const std::vector<Part>& recorded, const std::vector<Part>& other,
                                 const Tests&... tests) {
  std::vector<const Part*> partners(recorded.size());
  std::vector<bool> is_taken(other.size());
  const auto pass = [&](const auto& test) {
    for (size_t index = 0; index < recorded.size(); ++index) {
      // Start searching at the same index, where the partner nearly always is.
      for (size_t step = 0; step < other.size() && partners[index] == nullptr; ++step) {
        const size_t candidate = (index + step) % other.size();
        if (is_taken[candidate] || !test(recorded[index], other[candidate])) continue;
        is_taken[candidate] = true;
        partners[index] = &other[candidate];
      }
    }
  };
  (pass(tests), ...);
  return partners;
}

template <typename Part>
std::vector<const Part*> unpaired(const std::vector<Part>& other,
                                  const std::vector<const Part*>& partners) {
  const std::set<const Part*> taken(partners.begin(), partners.end());
  std::vector<const Part*> rest;
  for (const Part& part : other) {
    if (!taken.contains(&part)) rest.push_back(&part);
  }
  return rest;
}

std::vector<Die> children_tagged(const Die& die, int tag) {
  std::vector<Die> children = die.children();
  std::erase_if(children, [&](const Die& child) { return child.tag() != tag; });
  return children;
}

bool is_only_declared(const Die& type) { return type.has_own(DW_AT_declaration); }

uint64_t byte_size_of(const Die& type) { return type.number(DW_AT_byte_size).value_or(0); }

// Returns an enumerator's value truncated to `size` bytes, because compilers differ in whether they
// sign-extend it.
uint64_t enumerator_bits(const Die& enumerator, uint64_t size) {
  const uint64_t value = enumerator.number(DW_AT_const_value).value_or(0);
  return size >= 8 ? value : value & ((uint64_t{1} << (8 * size)) - 1);
}

std::string enumerator_text(const Die& enumerator) {
  auto attribute = enumerator.attribute(DW_AT_const_value);
  const uint64_t value = enumerator.number(DW_AT_const_value).value_or(0);
  return attribute && dwarf_whatform(&*attribute) == DW_FORM_sdata
             ? std::to_string(static_cast<int64_t>(value))
             : std::to_string(value);
}

// Depending on the compiler, libstdc++'s variant holds either a T or raw storage for a T. If only
// `type` is such storage, this returns the T.
Die without_raw_storage(const LayoutIndex& index, const Die& type, const Die& counterpart) {
  const auto is_storage = [](const Die& die) {
    return die.name().starts_with("__aligned_membuf<");
  };
  if (!is_storage(type) || is_storage(counterpart.peeled())) return type;
  const std::vector<Die> arguments = type.template_type_arguments();
  return arguments.empty() ? Die() : index.complete(arguments[0].type());
}

std::string width_text(const LayoutField& field) {
  return std::to_string(field.bit_size != 0 ? field.bit_size : 8 * byte_size_of(field.type));
}

}  // namespace

FieldPairing pair_fields(const LayoutIndex& recorded_index,
                         const std::vector<LayoutField>& recorded, const LayoutIndex& other_index,
                         const std::vector<LayoutField>& other) {
  using Field = LayoutField;
  const auto same_name = [](const Field& one, const Field& two) {
    return one.role == two.role && one.key == two.key;
  };
  const auto same_place = [](const Field& one, const Field& two) {
    return one.role == two.role && one.bit_offset == two.bit_offset;
  };
  const auto unchanged = [&](const Field& one, const Field& two) {
    return same_name(one, two) && same_place(one, two);
  };
  // The offset alone does not identify a renamed field, because an empty base class shares its
  // offset with the next field.
  const auto renamed = [&](const Field& one, const Field& two) {
    return same_place(one, two) && is_only_declared(one.type) == is_only_declared(two.type) &&
           holds_no_data(recorded_index, one.type) == holds_no_data(other_index, two.type);
  };
  const auto undescribed = [&](const Field& one, const Field& two) {
    return same_place(one, two) && (is_only_declared(one.type) || is_only_declared(two.type));
  };
  const auto partners = pair_up(recorded, other, unchanged, same_name, renamed, undescribed);
  return {partners, unpaired(other, partners)};
}

void LayoutComparison::refuse(std::string conflict) {
  if (!result_.conflict) result_.conflict = std::move(conflict);
}

void LayoutComparison::warn(std::string warning) {
  if (warned_.insert(warning).second && result_.warnings.size() < kMaxLayoutWarnings) {
    result_.warnings.push_back(std::move(warning));
  }
}

std::string LayoutComparison::title_of(const Die& type, const std::string& subject) const {
  const std::string_view name = recorded_.name_of(type);
  if (name.empty()) return subject;
  const char* keyword = type.tag() == DW_TAG_enumeration_type ? "enum"
                        : type.tag() == DW_TAG_union_type     ? "union"
                        : type.tag() == DW_TAG_class_type     ? "class"
                                                              : "struct";
  return fmt::format("{} {}{}", keyword, name.substr(0, kMaxTitleLength),
                     name.size() > kMaxTitleLength ? "..." : "");
}

void LayoutComparison::compare(const Die& recorded, const Die& other, const std::string& subject) {
  // Behind a pointer, void is compatible with any type. Here it means that there is no value, so it
  // matches only void.
  if (static_cast<bool>(recorded.peeled()) != static_cast<bool>(other.peeled()) ||
      !have_same_shape({recorded, other, subject}, Reach::kByValue, 0)) {
    refuse(fmt::format("{} changed from {} to {}", subject, layout_text(recorded),
                       layout_text(other)));
  }
}

void LayoutComparison::compare_meanings(const Die& recorded, const Die& other) {
  const std::string title = title_of(recorded, "its type");
  if (recorded.is_class()) {
    compare_slots({recorded, other}, title);
  } else if (layout_kind(other) == LayoutKind::kEnum) {
    compare_enumerators({recorded, other}, title);
  }
}

void LayoutComparison::compare_recorded_by_name(const Die& type) {
  if (const Die other = other_.counterpart(recorded_, type)) {
    have_same_shape({type, other, ""}, Reach::kByPointer, 0);
  } else {
    warn(title_of(type, "a type") + " was not compared: it has no one match in the new build");
  }
}

void LayoutComparison::compare_other_by_name(const Die& type) {
  if (const Die recorded = recorded_.counterpart(other_, type)) {
    have_same_shape({recorded, type, ""}, Reach::kByPointer, 0);
  }
}

// Returns false for a difference that the caller must report. Differences inside classes and enums
// are reported here or later, through refuse().
bool LayoutComparison::have_same_shape(const Pair& types, Reach reach, int depth) {
  if (result_.conflict || ++steps_ > kMaxComparisonSteps) return true;
  if (depth > kMaxComparisonDepth) {
    warn(fmt::format("types nested more than {} deep were not compared", kMaxComparisonDepth));
    return true;
  }
  const Pair pair{without_raw_storage(recorded_, recorded_.complete(types.recorded), types.other),
                  without_raw_storage(other_, other_.complete(types.other), types.recorded),
                  types.subject};
  const LayoutKind kind = layout_kind(pair.recorded);
  if (kind == LayoutKind::kUnknown || layout_kind(pair.other) == LayoutKind::kUnknown) return true;
  if (kind != layout_kind(pair.other)) return false;
  switch (kind) {
    case LayoutKind::kScalar: return scalar_format(pair.recorded) == scalar_format(pair.other);
    case LayoutKind::kFunction: return are_same_functions(pair, depth);
    case LayoutKind::kPointer:
      return have_same_shape({pair.recorded.type(), pair.other.type(), pair.subject},
                             Reach::kByPointer, depth + 1);
    case LayoutKind::kArray: {
      const ArrayShape recorded = array_shape(pair.recorded);
      const ArrayShape other = array_shape(pair.other);
      const auto agree = [](const auto& one, const auto& two) {
        return !one || !two || one == two;
      };
      return std::ranges::equal(recorded.bounds, other.bounds, agree) &&
             have_same_shape({recorded.element, other.element, pair.subject}, reach, depth + 1);
    }
    case LayoutKind::kEnum:
    case LayoutKind::kClass:
      if (reach == Reach::kByValue) {
        compare_definitions(pair, depth);
      } else if (queued_.emplace(pair.recorded.identity(), pair.other.identity()).second) {
        pending_.push_back(pair);
      }
      return true;
    default: return true;
  }
}

bool LayoutComparison::are_same_functions(const Pair& types, int depth) {
  const auto agree = [&](const Die& recorded, const Die& other) {
    return have_same_shape({recorded.type(), other.type(), types.subject}, Reach::kByPointer,
                           depth + 1);
  };
  return agree(types.recorded, types.other) &&
         std::ranges::equal(children_tagged(types.recorded, DW_TAG_formal_parameter),
                            children_tagged(types.other, DW_TAG_formal_parameter), agree);
}

void LayoutComparison::compare_definitions(const Pair& types, int depth) {
  if (!compared_.emplace(types.recorded.identity(), types.other.identity()).second) return;
  const std::string title = title_of(types.recorded, types.subject);
  const bool lacks_recorded = is_only_declared(types.recorded);
  const bool lacks_other = is_only_declared(types.other);
  if (lacks_recorded || lacks_other) {
    if (lacks_recorded ? recorded_.has_definitions(types.recorded)
                       : other_.has_definitions(types.other)) {
      warn(title + " was not compared: several types have that name");
    } else if (lacks_recorded != lacks_other) {
      warn(fmt::format("{} was not compared: the {} build only declares it", title,
                       lacks_recorded ? "recorded" : "new"));
    }
    // A type that neither build defines belongs to a library, and both builds run with the recorded
    // copy of that library.
    return;
  }
  if (types.recorded.is_class()) {
    compare_fields(types, title, depth);
    compare_slots(types, title);
    follow_template_arguments(types, title);
  }
  if (byte_size_of(types.recorded) != byte_size_of(types.other)) {
    refuse(fmt::format("{}: its size changed from {} to {} bytes", title,
                       byte_size_of(types.recorded), byte_size_of(types.other)));
  }
  if (!types.recorded.is_class()) compare_enumerators(types, title);
}

void LayoutComparison::compare_enumerators(const Pair& types, const std::string& title) {
  const std::vector<Die> recorded = children_tagged(types.recorded, DW_TAG_enumerator);
  const std::vector<Die> other = children_tagged(types.other, DW_TAG_enumerator);
  const auto same_name = [](const Die& one, const Die& two) { return one.name() == two.name(); };
  const auto same_value = [size = byte_size_of(types.recorded)](const Die& one, const Die& two) {
    return enumerator_bits(one, size) == enumerator_bits(two, size);
  };
  const std::vector<const Die*> partners = pair_up(recorded, other, same_name, same_value);
  for (size_t index = 0; index < recorded.size(); ++index) {
    const Die& each = recorded[index];
    if (partners[index] == nullptr) {
      refuse(fmt::format("{}: enumerator `{}` was removed", title, each.name()));
    } else if (!same_value(each, *partners[index])) {
      refuse(fmt::format("{}: enumerator `{}` changed from {} to {}", title, each.name(),
                         enumerator_text(each), enumerator_text(*partners[index])));
    }
  }
}

void LayoutComparison::compare_fields(const Pair& types, const std::string& title, int depth) {
  const std::vector<LayoutField> recorded = layout_fields(recorded_, types.recorded);
  const std::vector<LayoutField> other = layout_fields(other_, types.other);
  const auto [partners, added] = pair_fields(recorded_, recorded, other_, other);
  for (size_t index = 0; index < recorded.size(); ++index) {
    if (partners[index] != nullptr) compare_field(recorded[index], *partners[index], title, depth);
  }
  for (const LayoutField* field : added) {
    // A new member of a union is harmless, because recorded memory holds one of the old members.
    if (field->is_in_union && types.recorded.tag() == DW_TAG_union_type) continue;
    if (holds_no_data(other_, field->type)) continue;
    refuse(
        fmt::format("{}: {} was added at offset {}", title, field->label(), field->offset_text()));
  }
  for (size_t index = 0; index < recorded.size(); ++index) {
    if (partners[index] == nullptr && !holds_no_data(recorded_, recorded[index].type)) {
      refuse(fmt::format("{}: {} was removed", title, recorded[index].label()));
    }
  }
}

void LayoutComparison::compare_field(const LayoutField& recorded, const LayoutField& other,
                                     const std::string& title, int depth) {
  const std::string subject = fmt::format("{}: {}", title, recorded.label());
  if (recorded.bit_offset != other.bit_offset) {
    if (holds_no_data(recorded_, recorded.type) && holds_no_data(other_, other.type)) return;
    refuse(fmt::format("{} moved from offset {} to {}", subject, recorded.offset_text(),
                       other.offset_text()));
  } else if (recorded.bit_size != other.bit_size) {
    refuse(fmt::format("{} changed from {} to {} bits", subject, width_text(recorded),
                       width_text(other)));
  } else if (recorded.role != LayoutField::Role::kVtablePointer &&
             !have_same_shape({recorded.type, other.type, subject}, Reach::kByValue, depth + 1)) {
    refuse(fmt::format("{} changed from {} to {}", subject, layout_text(recorded.die.type()),
                       layout_text(other.die.type())));
  }
}

void LayoutComparison::compare_slots(const Pair& types, const std::string& title) {
  using Slot = VirtualSlot;
  const std::vector<Slot> recorded = virtual_slots(types.recorded);
  const std::vector<Slot> other = virtual_slots(types.other);
  const auto same_symbol = [](const Slot& one, const Slot& two) {
    return !one.function.linkage_name().empty() &&
           one.function.linkage_name() == two.function.linkage_name();
  };
  const auto same_name = [](const Slot& one, const Slot& two) {
    return one.function.name() == two.function.name();
  };
  const auto same_slot = [](const Slot& one, const Slot& two) { return one.slot == two.slot; };
  const auto unchanged = [&](const Slot& one, const Slot& two) {
    return same_name(one, two) && same_slot(one, two);
  };
  const auto partners = pair_up(recorded, other, same_symbol, unchanged, same_name, same_slot);
  for (size_t index = 0; index < recorded.size(); ++index) {
    const std::string_view name = recorded[index].function.name();
    if (partners[index] == nullptr) {
      refuse(fmt::format("{}: virtual function `{}` was removed", title, name));
    } else if (partners[index]->slot != recorded[index].slot) {
      refuse(fmt::format("{}: virtual function `{}` moved from slot {} to {}", title, name,
                         recorded[index].slot, partners[index]->slot));
    }
  }
  for (const Slot* added : unpaired(other, partners)) {
    refuse(fmt::format("{}: virtual function `{}` was added", title, added->function.name()));
  }
}

// A node-based container keeps its elements in raw storage, so only its template arguments lead to
// the element type.
void LayoutComparison::follow_template_arguments(const Pair& types, const std::string& title) {
  const std::vector<Die> recorded = types.recorded.template_type_arguments();
  const std::vector<Die> other = types.other.template_type_arguments();
  // GCC omits some template arguments, so unnamed ones can be paired by position only if both lists
  // have the same length.
  const auto partners = pair_up(recorded, other, [&](const Die& one, const Die& two) {
    return one.name() == two.name() && (recorded.size() == other.size() || !one.name().empty());
  });
  for (size_t index = 0; index < recorded.size(); ++index) {
    if (partners[index] == nullptr) continue;
    const Pair pair{recorded[index].type(), partners[index]->type(),
                    title + ": a template argument"};
    if (!have_same_shape(pair, Reach::kByPointer, 0)) {
      refuse(fmt::format("{} changed from {} to {}", pair.subject, layout_text(pair.recorded),
                         layout_text(pair.other)));
    }
  }
}

void LayoutComparison::follow_derived_classes(const Die& base) {
  if (!followed_bases_.insert(base.identity()).second) return;
  if (!is_only_declared(base) && !is_polymorphic(recorded_, base)) return;
  for (const Die& derived : recorded_.derived_from(base)) {
    if (is_polymorphic(recorded_, derived)) compare_recorded_by_name(derived);
  }
}

LayoutCheck LayoutComparison::finish() {
  while (!pending_.empty() && !result_.conflict && steps_ <= kMaxComparisonSteps) {
    const Pair pair = std::move(pending_.front());
    pending_.pop_front();
    compare_definitions(pair, 0);
    follow_derived_classes(pair.recorded);
  }
  if (const size_t more = warned_.size() - result_.warnings.size(); more > 0) {
    result_.warnings.push_back(fmt::format("{} more could not be compared", more));
  }
  if (steps_ > kMaxComparisonSteps) {
    result_.warnings.push_back(
        fmt::format("only the nearest {} types were compared", compared_.size()));
  }
  return std::move(result_);
}

}  // namespace microflow
