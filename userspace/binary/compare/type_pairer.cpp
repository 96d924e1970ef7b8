// A difference that cannot be converted does not stop the reading. It is noted as the obstacle of
// its type, and matters only if a call touches a value of that type.
#include "binary/compare/type_pairer.h"

#include <algorithm>
#include <bit>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "binary/compare/layout_comparison.h"
#include "binary/compare/standard_containers.h"

namespace microflow {
namespace {

using PairKind = TypePair::Kind;

constexpr int kMaxNestingDepth = 128;
constexpr size_t kMaxPairedTypes = 200'000;
constexpr size_t kMaxPairNameLength = 100;

uint64_t size_in_memory(const Die& type) {
  Dwarf_Word size = 0;
  return type && dwarf_aggregate_size(type.raw(), &size) == 0 ? size : 0;
}

// Nothing unless it is an integer, a bool or an enum that fits in a word.
std::optional<bool> signedness_of(const Die& type) {
  const LayoutKind kind = layout_kind(type);
  if (kind == LayoutKind::kEnum && type.type()) return signedness_of(type.type().peeled());
  const auto [encoding, size] = scalar_format(type);
  const bool is_integer =
      encoding == DW_ATE_signed || encoding == DW_ATE_unsigned || encoding == DW_ATE_boolean;
  if ((kind != LayoutKind::kScalar && kind != LayoutKind::kEnum) || !is_integer || size > kWord)
    return std::nullopt;
  return encoding == DW_ATE_signed;
}

template <typename Number>
Number stated_number(const std::string& member, std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end())
    fail("--new-member: '{}' is not a value that `{}` can hold", printable(text), member);
  return number;
}

uint64_t stated_bits(const std::string& member, const LayoutField& field, std::string_view text) {
  const uint64_t size = size_in_memory(field.type);
  if (const auto is_signed = signedness_of(field.type)) {
    const uint64_t unused = 64 - (field.bit_size != 0 ? field.bit_size : 8 * size);
    const uint64_t bits =
        *is_signed ? stated_number<int64_t>(member, text) : stated_number<uint64_t>(member, text);
    if (bits != (*is_signed ? static_cast<uint64_t>(static_cast<int64_t>(bits << unused) >> unused)
                            : bits << unused >> unused))
      fail("--new-member: {} does not fit in the {} bits of `{}`", text, 64 - unused, member);
    return bits;
  }
  const bool is_float = scalar_format(field.type).first == DW_ATE_float;
  if (is_float && size == sizeof(double))
    return std::bit_cast<uint64_t>(stated_number<double>(member, text));
  if (is_float && size == sizeof(float))
    return std::bit_cast<uint32_t>(stated_number<float>(member, text));
  if (text != "0")
    fail("--new-member: `{}` is no number, so it can only be 0, which zeroes its bytes", member);
  return 0;
}

// The bytes up to the next field, for a member whose class is only declared.
uint64_t room_of(const LayoutField& field, const std::vector<LayoutField>& all, uint64_t size) {
  const uint64_t start = field.bit_offset.value_or(0);
  uint64_t end = 8 * size;
  for (const LayoutField& other : all) {
    if (other.bit_offset > start) end = std::min(end, *other.bit_offset);
  }
  return end > start ? (end - start) / 8 : 0;
}

// The members of anonymous unions are listed as the class's own. They can be copied one by one only
// if those that share bytes all move by the same distance.
const MemberPair* torn_union_member(const TypePairs& pairs, const std::vector<MemberPair>& members,
                                    const std::vector<size_t>& in_unions) {
  const auto shift = [](const MemberPair& each) { return each.bit_offset[1] - each.bit_offset[0]; };
  const auto starts_in = [&](const MemberPair& one, const MemberPair& two, size_t side) {
    return one.bit_offset.at(side) - two.bit_offset.at(side) < 8 * pairs[two.type].size.at(side);
  };
  for (const size_t first : in_unions) {
    for (const size_t second : in_unions) {
      const MemberPair& one = members[first];
      const MemberPair& two = members[second];
      if (shift(one) != shift(two) && (starts_in(one, two, 0) || starts_in(one, two, 1)))
        return &one;
    }
  }
  return nullptr;
}

void summarize_members(const TypePairs& pairs, TypePair& pair) {
  uint64_t end = 0;
  pair.is_changed |= !pair.lone_members.empty();
  for (const MemberPair& member : pair.members) {
    const TypePair& type = pairs[member.type];
    pair.is_changed |= type.is_changed || member.bit_offset[0] != member.bit_offset[1] ||
                       member.bit_size[0] != member.bit_size[1];
    pair.has_pointers |= type.has_pointers;
    for (size_t side = 0; side < 2; ++side)
      pair.alignment.at(side) = std::max(pair.alignment.at(side), type.alignment.at(side));
    const uint64_t bits = member.bit_size[0] != 0 ? member.bit_size[0] : 8 * type.size[0];
    end = std::max(end, (member.bit_offset[0] + bits + 7) / 8);
  }
  if (!pair.is_changed) pair.tail_padding = pair.size[0] - std::min(end, pair.size[0]);
}

}  // namespace

PairId TypePairer::append(TypePair type) {
  pairs_.types.push_back(std::move(type));
  return pairs_.types.size() - 1;
}

PairId TypePairer::add(const Die& recorded, const Die& other) {
  return by_value({{recorded, other}});
}

PairId TypePairer::add_pointer_to(PairId target) {
  return append({.kind = PairKind::kPointer,
                 .name = pairs_[target].name + "*",
                 .size = {kWord, kWord},
                 .target = target,
                 .has_pointers = true});
}

PairId TypePairer::reserve(Source source) {
  for (size_t side = 0; side < 2; ++side)
    source.types.at(side) = indexes_.at(side)->complete(source.types.at(side));
  if (!source.types[0] || !source.types[1]) return TypePairs::kUnknown;
  if (source.node[0] && is_node_storage(source.types[0]) && is_node_storage(source.types[1]))
    return reserve({{first_type_argument(source.types[0]), first_type_argument(source.types[1])}});
  const auto [known, is_new] = known_.try_emplace(
      {source.types[0].identity(), source.types[1].identity(), source.node[0].identity()});
  if (!is_new) return known->second;
  if (pairs_.types.size() > kMaxPairedTypes)
    fail("its data is laid out differently, and has over the limit of {} types", kMaxPairedTypes);
  undefined_[known->second = append({})] = source;
  return known->second;
}

PairId TypePairer::by_value(Source source) {
  const PairId id = reserve(source);
  define(id);
  return id;
}

std::string TypePairer::difference_of(const Dies& types, const std::string& subject) const {
  LayoutComparison comparison(*indexes_[0], *indexes_[1]);
  comparison.compare(types[0], types[1], subject);
  return comparison.conflict().value_or("");
}

std::string TypePairer::difference_in_derived(const Die& base, int depth) const {
  for (const Die& derived : indexes_[0]->derived_from(base)) {
    const Die other = indexes_[1]->counterpart(*indexes_[0], derived);
    std::string difference = other ? difference_of({derived, other}, "a derived class") : "";
    if (difference.empty() && depth < kMaxNestingDepth)
      difference = difference_in_derived(derived, depth + 1);
    if (!difference.empty()) return difference;
  }
  return "";
}

void TypePairer::define(PairId id) {
  const auto waiting = undefined_.extract(id);
  if (!waiting) return;
  if (++depth_ > kMaxNestingDepth) fail("its types are nested over {} deep", kMaxNestingDepth);
  const Source& source = waiting.mapped();
  const Dies& types = source.types;
  const std::string_view name = indexes_[0]->name_of(types[0]);
  TypePair pair{
      .name =
          (name.empty() ? layout_text(types[0]) : std::string(name)).substr(0, kMaxPairNameLength),
      .size = {size_in_memory(types[0]), size_in_memory(types[1])}};
  const LayoutKind kind = layout_kind(types[0]);
  const bool is_alike = kind == layout_kind(types[1]);
  const auto is_union = [](const Die& type) { return type.tag() == DW_TAG_union_type; };
  if (kind == LayoutKind::kFunction ||
      std::ranges::any_of(types, [](const Die& each) { return each.has_own(DW_AT_declaration); })) {
    pair.size = {};
  } else if (is_alike && kind == LayoutKind::kPointer) {
    define_pointer(source, pair);
  } else if (is_alike && kind == LayoutKind::kArray) {
    define_array(source, pair);
  } else if (is_alike && kind == LayoutKind::kClass && std::ranges::none_of(types, is_union)) {
    define_class(source, pair);
  } else {
    define_scalar(types, pair);
  }
  for (size_t side = 0; side < 2; ++side) {
    pair.alignment.at(side) =
        std::max(pair.alignment.at(side), types.at(side).number(DW_AT_alignment).value_or(1));
  }
  pair.is_changed |= pair.size[0] != pair.size[1] || !pair.obstacle.empty();
  pairs_.types[id] = std::move(pair);
  --depth_;
}

// This also takes unions, and types whose kinds differ.
void TypePairer::define_scalar(const Dies& types, TypePair& pair) const {
  constexpr uint64_t kLargestAlignment = 16;
  const std::array is_signed = {signedness_of(types[0]), signedness_of(types[1])};
  if (is_signed[0] && is_signed[1]) {
    pair.kind = PairKind::kInteger;
    pair.is_signed = {*is_signed[0], *is_signed[1]};
    pair.is_changed = is_signed[0] != is_signed[1];
    pair.is_char = pair.size[0] == 1 && layout_kind(types[0]) == LayoutKind::kScalar;
    LayoutComparison comparison(*indexes_[0], *indexes_[1]);
    comparison.compare_meanings(types[0], types[1]);
    pair.obstacle = comparison.conflict().value_or("");
  } else {
    pair.kind = PairKind::kBytes;
    pair.obstacle = difference_of(types, "its type");
    if (!pair.obstacle.empty() && types[0].tag() == DW_TAG_union_type)
      pair.obstacle += ", and nothing tells which member of a union is in use";
  }
  for (size_t side = 0; side < 2 && layout_kind(types[0]) != LayoutKind::kClass; ++side)
    pair.alignment.at(side) =
        std::bit_floor(std::clamp<uint64_t>(pair.size.at(side), 1, kLargestAlignment));
}

void TypePairer::define_pointer(const Source& source, TypePair& pair) {
  pair.kind = PairKind::kPointer;
  pair.size = pair.alignment = {kWord, kWord};
  pair.has_pointers = true;
  pair.target = reserve({{source.types[0].type(), source.types[1].type()}, source.node});
  if (source.node[0] && is_base_of(*indexes_[0], source.types[0].type(), source.node[0]))
    pair.link = std::exchange(pair.target, reserve({source.node, source.node}));
}

void TypePairer::define_array(const Source& source, TypePair& pair) {
  const std::array shapes = {array_shape(source.types[0]), array_shape(source.types[1])};
  pair.target = by_value({{shapes[0].element, shapes[1].element}, source.node});
  const TypePair& element = pairs_[pair.target];
  pair.kind = element.kind == PairKind::kUnknown ? PairKind::kBytes : PairKind::kArray;
  pair.alignment = element.alignment;
  pair.is_changed = element.is_changed;
  pair.has_pointers = element.has_pointers;
  pair.is_char = element.is_char;
  for (size_t side = 0; side < 2 && element.kind != PairKind::kUnknown; ++side) {
    pair.size.at(side) = element.size.at(side);
    for (const auto& bound : shapes.at(side).bounds) pair.size.at(side) *= bound.value_or(0);
  }
  if (shapes[0].bounds == shapes[1].bounds) return;
  if (element.name == "char" && !element.is_changed && shapes[0].bounds.size() == 1 &&
      shapes[1].bounds.size() == 1) {
    pair.kind = PairKind::kText;
  } else {
    pair.obstacle = difference_of(source.types, "its type");
  }
}

// Returns true if nothing more need be read of it.
bool TypePairer::define_container(const Dies& types, TypePair& pair) {
  const Dies elements = {first_type_argument(types[0]), first_type_argument(types[1])};
  if (is_vector(types[0]) && is_vector(types[1])) {
    pair.kind = PairKind::kVector;
    pair.alignment = {kWord, kWord};
    pair.has_pointers = true;
    pair.target = reserve({elements});
    return true;
  }
  if (is_deque(types[0]) && size_in_memory(indexes_[0]->complete(elements[0])) !=
                                size_in_memory(indexes_[1]->complete(elements[1]))) {
    pair.obstacle = "the size of a std::deque's elements decides how they are split into blocks";
  }
  return !pair.obstacle.empty();
}

void TypePairer::add_new_member(const LayoutField& field, TypePair& pair) {
  const uint64_t size = size_in_memory(field.type);
  MemberPair member{.name = fmt::format("{}::{}", pair.name, field.key),
                    .type = append({.kind = PairKind::kBytes, .size = {0, size}}),
                    .bit_offset = {0, field.bit_offset.value_or(0)},
                    .bit_size = {0, field.bit_size},
                    .is_added = true};
  if (const auto stated = values_.find(member.name); stated != values_.end()) {
    member.stated_value = stated_bits(member.name, field, stated->second);
    used_values_.insert(member.name);
  }
  if (field.role != LayoutField::Role::kMember || size == 0)
    pair.obstacle = fmt::format("{}: {} was added", pair.name, field.label());
  pair.lone_members.push_back(member.name);
  pair.members.push_back(std::move(member));
}

void TypePairer::add_member(const Source& source, const std::array<const LayoutField*, 2>& field,
                            uint64_t room, TypePair& pair) {
  const Dies types = {field[0]->type, field[1]->type};
  MemberPair member{.name = fmt::format("{}::{}", pair.name, field[0]->key),
                    .bit_offset = {*field[0]->bit_offset, *field[1]->bit_offset},
                    .bit_size = {field[0]->bit_size, field[1]->bit_size}};
  if (field[0]->role != LayoutField::Role::kVtablePointer)
    member.type = by_value({types, source.node});
  const TypePair type = pairs_[member.type];
  if (type.kind == PairKind::kUnknown) {
    member.type = append({.kind = PairKind::kBytes, .size = {room, room}});
  } else if (field[0]->is_in_union) {
    member.type = append({.kind = PairKind::kBytes,
                          .size = type.size,
                          .obstacle = type.is_changed ? "it has changed, and is in a union" : "",
                          .is_changed = type.is_changed});
  } else if (type.kind == PairKind::kArray && type.size[0] == 0) {
    pair.stands_alone = true;
    if (type.is_changed || member.bit_offset[0] != member.bit_offset[1])
      pair.obstacle = fmt::format("`{}` has moved, and its length is not known", member.name);
  }
  pair.members.push_back(std::move(member));
}

void TypePairer::define_class(Source source, TypePair& pair) {
  const Dies& types = source.types;
  pair.kind = PairKind::kClass;
  if (define_container(types, pair)) return;
  const Dies node = {node_class_of(*indexes_[0], types[0]), node_class_of(*indexes_[1], types[1])};
  if (node[0] && node[1]) source.node = node;
  const std::array fields = {layout_fields(*indexes_[0], types[0]),
                             layout_fields(*indexes_[1], types[1])};
  const FieldPairing pairing = pair_fields(*indexes_[0], fields[0], *indexes_[1], fields[1]);
  std::vector<const LayoutField*> added = pairing.added;
  std::vector<size_t> in_unions;
  bool has_virtual_base = false;
  for (size_t index = 0; index < fields[0].size(); ++index) {
    const LayoutField& field = fields[0][index];
    const LayoutField* partner = pairing.partners[index];
    if (holds_no_data(*indexes_[0], field.type)) continue;
    // A member that has taken another's place is that one renamed, unless the user says otherwise.
    if (partner != nullptr && partner->key != field.key &&
        (values_.contains(fmt::format("{}::{}", pair.name, partner->key)) ||
         size_in_memory(partner->type) != size_in_memory(field.type)) &&
        field.role == LayoutField::Role::kMember)
      added.push_back(std::exchange(partner, nullptr));
    if (!field.bit_offset || (partner != nullptr && !partner->bit_offset)) {
      has_virtual_base = true;
    } else if (partner == nullptr) {
      pair.lone_members.push_back(fmt::format("{}::{}", pair.name, field.key));
    } else {
      if (field.is_in_union) in_unions.push_back(pair.members.size());
      add_member(source, {&field, partner},
                 std::min(room_of(field, fields[0], pair.size[0]),
                          room_of(*partner, fields[1], pair.size[1])),
                 pair);
    }
  }
  for (const LayoutField* field : added) {
    if (!field->is_in_union && !holds_no_data(*indexes_[1], field->type))
      add_new_member(*field, pair);
  }
  summarize_members(pairs_, pair);
  if (const MemberPair* torn = torn_union_member(pairs_, pair.members, in_unions))
    pair.obstacle = fmt::format("`{}` has moved within a union", torn->name);
  if (has_virtual_base) {
    pair.tail_padding = 0;
    pair.obstacle = difference_of(types, pair.name);
    if (!pair.obstacle.empty()) pair.obstacle += ", in a class with a virtual base";
  }
  if (!is_polymorphic(*indexes_[0], types[0])) return;
  pair.stands_alone = true;
  LayoutComparison comparison(*indexes_[0], *indexes_[1]);
  comparison.compare_meanings(types[0], types[1]);
  pair.obstacle = comparison.conflict().value_or(pair.obstacle);
  pair.obstacle_behind_pointer = difference_in_derived(types[0], 0);
}

void TypePairer::mark_what_leads_to_changes() {
  std::multimap<PairId, PairId> users;
  std::vector<PairId> reached;
  for (PairId id = 0; id < pairs_.types.size(); ++id) {
    const TypePair& type = pairs_[id];
    users.emplace(type.target, id);
    for (const MemberPair& member : type.members) users.emplace(member.type, id);
    if (type.is_changed) reached.push_back(id);
  }
  while (!reached.empty()) {
    const PairId id = reached.back();
    reached.pop_back();
    if (std::exchange(pairs_.types[id].leads_to_change, true)) continue;
    for (auto [user, end] = users.equal_range(id); user != end; ++user)
      reached.push_back(user->second);
  }
}

std::vector<std::string> TypePairer::finish() {
  while (!undefined_.empty()) define(undefined_.begin()->first);
  mark_what_leads_to_changes();
  std::vector<std::string> unused;
  for (const auto& [name, value] : values_) {
    if (!used_values_.contains(name)) unused.push_back(name);
  }
  return unused;
}

}  // namespace microflow
