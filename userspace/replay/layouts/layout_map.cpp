#include "replay/layouts/layout_map.h"

#include <algorithm>
#include <utility>

namespace microflow {
namespace {

using Starts = std::array<Address, 2>;

// Each compilation unit has its own copy of a type.
bool is_same_type(const TypePair& one, const TypePair& two) {
  return one.kind != TypePair::Kind::kUnknown && one.name == two.name && one.size == two.size;
}

class LeafWalk {
 public:
  LeafWalk(const TypePairs& types, size_t side, AddressRange range,
           const LayoutMap::LeafVisitor& visit)
      : types_(types), side_(side), range_(range), visit_(visit) {}

  // `is_copied` says that an enclosing leaf of bytes has been visited already.
  void elements(const TypePair& type, Starts start, uint64_t count, const MemberPair* member,
                bool is_copied) const {
    const uint64_t size = type.size.at(side_);
    if (!type.is_changed && !std::exchange(is_copied, true))
      emit({Leaf::Kind::kBytes, &type, member, start, {}, {8 * size * count, 8 * size * count}});
    if (size == 0 || (is_copied && !type.has_pointers)) return;
    const Address own = start.at(side_);
    for (uint64_t index = range_.start > own ? (range_.start - own) / size : 0;
         index < count && own + index * size < range_.end; ++index) {
      value(type, {start[0] + index * type.size[0], start[1] + index * type.size[1]}, member,
            is_copied);
    }
  }

 private:
  void emit(const Leaf& leaf) const {
    if (leaf.range(side_).overlaps(range_)) visit_(leaf);
  }

  void value(const TypePair& type, Starts start, const MemberPair* member, bool is_copied) const {
    using enum TypePair::Kind;
    if (!range_.overlaps({start.at(side_), start.at(side_) + type.size.at(side_)})) return;
    Leaf leaf{Leaf::Kind::kRefused, &type, member, start, {}, {8 * type.size[0], 8 * type.size[1]}};
    if (!type.obstacle.empty()) return emit(leaf);
    if (!type.is_changed && !std::exchange(is_copied, true)) {
      const uint64_t bits = 8 * (type.size[0] - type.tail_padding);
      emit({Leaf::Kind::kBytes, &type, member, start, {}, {bits, bits}});
    }
    if (is_copied && !type.has_pointers) return;
    switch (type.kind) {
      case kArray: {
        const TypePair& element = types_[type.target];
        return elements(element, start, type.size[0] / std::max<uint64_t>(element.size[0], 1),
                        member, is_copied);
      }
      case kClass:
        for (const MemberPair& each : type.members) field(each, start, is_copied);
        return;
      case kVector:
        for (uint64_t place = 0; place < type.size[0]; place += kWord) {
          emit({Leaf::Kind::kPointer,
                &type,
                member,
                {start[0] + place, start[1] + place},
                {},
                {64, 64},
                place});
        }
        return;
      case kPointer: leaf.kind = Leaf::Kind::kPointer; break;
      case kText: leaf.kind = Leaf::Kind::kText; break;
      default: leaf.kind = Leaf::Kind::kInteger;
    }
    emit(leaf);
  }

  void field(const MemberPair& member, Starts outer, bool is_copied) const {
    const TypePair& type = types_[member.type];
    Leaf leaf{member.is_added ? Leaf::Kind::kAdded : Leaf::Kind::kInteger, &type, &member};
    for (size_t side = 0; side < 2; ++side) {
      const uint64_t bits = member.bit_size.at(side);
      leaf.start.at(side) = outer.at(side) + member.bit_offset.at(side) / 8;
      leaf.first_bit.at(side) = member.bit_offset.at(side) % 8;
      leaf.bits.at(side) = bits != 0 ? bits : 8 * type.size.at(side);
    }
    const bool is_bit_field = member.bit_size[0] != 0 || member.bit_size[1] != 0;
    if (!member.is_added && (!is_bit_field || !type.obstacle.empty()))
      return value(type, leaf.start, &member, is_copied);
    if (!is_copied) emit(leaf);
  }

  const TypePairs& types_;
  size_t side_;
  AddressRange range_;
  const LayoutMap::LeafVisitor& visit_;
};

__int128 integer_value(uint64_t bits, uint64_t width, bool is_signed) {
  const uint64_t high = bits << (64 - std::min<uint64_t>(width, 64));
  const uint64_t unused = 64 - std::min<uint64_t>(width, 64);
  return is_signed ? __int128{static_cast<int64_t>(high) >> unused} : __int128{high >> unused};
}

}  // namespace

std::optional<uint64_t> read_bits(const ByteReader& read, Address start, uint64_t first_bit,
                                  uint64_t bits) {
  bits = std::min<uint64_t>(bits, 64);
  unsigned __int128 all = 0;
  for (uint64_t offset = (first_bit + bits + 7) / 8; offset-- > 0;) {
    const auto byte = read(start + offset);
    if (!byte) return std::nullopt;
    all = all << 8 | *byte;
  }
  return static_cast<uint64_t>(all >> first_bit) & ~uint64_t{0} >> (64 - bits);
}

AddressRange LayoutMap::range_of(const TypedObject& object, size_t side) const {
  const Address start = object.start.at(side);
  return {start, start + object.count * type_of(object).size.at(side)};
}

void LayoutMap::add(const TypedObject& object) {
  for (size_t side = 0; side < 2; ++side) objects_.at(side)[object.start.at(side)] = object;
}

void LayoutMap::remove(size_t side, AddressRange range) {
  for (const TypedObject* object : objects_in(side, range)) {
    const Starts start = object->start;
    for (size_t each = 0; each < 2; ++each) objects_.at(each).erase(start.at(each));
  }
}

std::vector<const TypedObject*> LayoutMap::objects_in(size_t side, AddressRange range) const {
  const auto& objects = objects_.at(side);
  auto each = objects.upper_bound(range.start);
  if (each != objects.begin()) --each;
  std::vector<const TypedObject*> found;
  for (; each != objects.end() && each->first < range.end; ++each) {
    if (range_of(each->second, side).overlaps(range)) found.push_back(&each->second);
  }
  return found;
}

const TypedObject* LayoutMap::object_at(size_t side, Address address) const {
  const auto after = objects_.at(side).upper_bound(address);
  if (after == objects_.at(side).begin()) return nullptr;
  const TypedObject& object = std::prev(after)->second;
  return range_of(object, side).contains(address) ? &object : nullptr;
}

void LayoutMap::for_each_leaf(const TypedObject& object, size_t side, AddressRange range,
                              const LeafVisitor& visit) const {
  LeafWalk(types(), side, range, visit)
      .elements(type_of(object), object.start, object.count, nullptr, false);
}

std::optional<Leaf> LayoutMap::pointer_at(const TypedObject& object, size_t side,
                                          Address slot) const {
  std::optional<Leaf> found;
  for_each_leaf(object, side, {slot, slot + 1}, [&](const Leaf& leaf) {
    if (leaf.kind == Leaf::Kind::kPointer && leaf.start.at(side) == slot) found = leaf;
  });
  return found;
}

std::vector<LayoutMap::Place> LayoutMap::places_at(const TypedObject& object, size_t side,
                                                   Address address) const {
  const size_t to = 1 - side;
  std::vector<Place> places;
  const TypePair* type = &type_of(object);
  uint64_t offset = address - object.start.at(side);
  Address other = object.start.at(to);
  for (bool is_element = true; type->size.at(side) > 0;) {
    if (is_element) other = other + offset / type->size.at(side) * type->size.at(to);
    offset %= type->size.at(side);
    const bool is_last = !type->is_changed || type->kind == TypePair::Kind::kText;
    if (offset == 0 || is_last) places.push_back({type, other + offset});
    if (is_last || !type->obstacle.empty()) break;
    is_element = type->kind == TypePair::Kind::kArray;
    if (is_element) {
      type = &types()[type->target];
      continue;
    }
    const auto member = std::ranges::find_if(type->members, [&](const MemberPair& each) {
      return offset - each.bit_offset.at(side) / 8 <
             types()[each.type].size.at(side) - types()[each.type].tail_padding;
    });
    if (member == type->members.end() || member->is_added) {
      // Only one side has what is there.
      if (type->kind == TypePair::Kind::kClass) places.push_back({&types()[TypePairs::kUnknown]});
      break;
    }
    offset -= member->bit_offset.at(side) / 8;
    other = other + member->bit_offset.at(to) / 8;
    type = &types()[member->type];
  }
  return places;
}

bool LayoutMap::holds(const TypedObject& object, Address recorded, PairId type) const {
  return std::ranges::any_of(places_at(object, 0, recorded), [&](const Place& place) {
    return is_same_type(*place.type, types()[type]);
  });
}

std::optional<Address> LayoutMap::translate_exactly(Address address, const TypePair& target,
                                                    size_t from) const {
  const TypedObject* object = object_at(from, address);
  if (object == nullptr) return std::nullopt;
  for (const Place& place : places_at(*object, from, address)) {
    if (is_same_type(*place.type, target)) return place.other;
  }
  return std::nullopt;
}

std::optional<Address> LayoutMap::translate(Address address, const TypePair& pointer,
                                            size_t from) const {
  const TypePair& target = types()[pointer.target];
  if (const auto exact = translate_exactly(address, target, from)) return exact;
  // It may be just past the end of an array.
  if (target.is_changed && pointer.link == 0) {
    if (const auto last = translate_exactly(address - target.size.at(from), target, from))
      return *last + target.size.at(1 - from);
  }
  const TypedObject* object = object_at(from, address);
  if (object == nullptr) return address;
  if (!type_of(*object).is_changed)
    return object->start.at(1 - from) + (address - object->start.at(from));
  const std::vector<Place> places = places_at(*object, from, address);
  if (places.empty() || (target.is_changed && pointer.link == 0)) return std::nullopt;
  // A class and its first member have one address, but the member may move. A void* could mean
  // either, and so could a char* that does not point to characters.
  const bool could_mean_any =
      target.kind == TypePair::Kind::kUnknown || (target.is_char && !places.back().type->is_char);
  const auto agrees = [&](const Place& place) { return place.other == places.back().other; };
  return !could_mean_any || std::ranges::all_of(places, agrees) ? places.back().other
                                                                : std::nullopt;
}

// These pointers are worked out from the first, since they may be beyond any element.
ConvertedValue LayoutMap::convert_vector_end(const Leaf& leaf, size_t from, Address value,
                                             const ByteReader& read) const {
  const TypePair& element = types()[leaf.type->target];
  const auto first = read_bits(read, leaf.start.at(from) - *leaf.place_in_vector);
  if (!first) return {};
  const auto start = translate(Address(*first), *leaf.type, from);
  const uint64_t bytes = value.value() - *first;
  if (start && element.size[0] == element.size[1]) return {start->value() + bytes};
  if (!start || value.value() < *first || element.size.at(from) == 0 ||
      bytes % element.size.at(from) != 0)
    return {.problem = "does not hold a valid vector"};
  return {start->value() + bytes / element.size.at(from) * element.size.at(1 - from)};
}

ConvertedValue LayoutMap::convert(const Leaf& leaf, size_t from, const ByteReader& read) const {
  const size_t to = 1 - from;
  const auto bits =
      read_bits(read, leaf.start.at(from), leaf.first_bit.at(from), leaf.bits.at(from));
  if (!bits) return {};
  if (leaf.place_in_vector) return convert_vector_end(leaf, from, Address(*bits), read);
  if (leaf.kind == Leaf::Kind::kPointer) {
    if (const auto address = translate(Address(*bits), *leaf.type, from)) return {address->value()};
    return {.problem = "points into a changed object, and its type does not tell to which part"};
  }
  const __int128 value = integer_value(*bits, leaf.bits.at(from), leaf.type->is_signed.at(from));
  const auto converted = static_cast<uint64_t>(value);
  if (integer_value(converted, leaf.bits.at(to), leaf.type->is_signed.at(to)) == value)
    return {converted};
  return {.problem = fmt::format("holds {}, which does not fit in the other build's {} bits", value,
                                 leaf.bits.at(to))};
}

}  // namespace microflow
