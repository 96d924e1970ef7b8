// Where one call's objects lie in each of two builds, and how their values correspond. The recorded
// build is side 0, and the new build side 1.
#pragma once

#include <functional>
#include <map>

#include "base/address.h"
#include "binary/compare/type_pairs.h"

namespace microflow {

inline constexpr AddressRange kAllAddresses{Address(), Address(UINT64_MAX)};

// One object of a known type, or an array of them.
struct TypedObject {
  std::array<Address, 2> start;
  PairId type = 0;
  uint64_t count = 1;
  std::string name;  // of the variable, parameter or member that leads to it
};

// A part of an object that is converted as one.
struct Leaf {
  enum class Kind : uint8_t { kBytes, kInteger, kText, kPointer, kAdded, kRefused };

  Kind kind = Kind::kBytes;
  const TypePair* type = nullptr;
  const MemberPair* member = nullptr;  // the innermost, if there is any
  std::array<Address, 2> start;
  std::array<uint64_t, 2> first_bit{};
  std::array<uint64_t, 2> bits{};
  // For one of a vector's pointers: how many bytes it lies after the first of them.
  std::optional<uint64_t> place_in_vector;

  AddressRange range(size_t side) const {
    return {start.at(side), start.at(side) + (first_bit.at(side) + bits.at(side) + 7) / 8};
  }
  std::string name(const TypedObject& object) const { return member ? member->name : object.name; }
};

// Gives nothing for a byte that was not captured.
using ByteReader = std::function<std::optional<uint8_t>(Address)>;

std::optional<uint64_t> read_bits(const ByteReader& read, Address start, uint64_t first_bit = 0,
                                  uint64_t bits = 64);

// A leaf's value in the other build's form.
struct ConvertedValue {
  std::optional<uint64_t> bits;
  std::string problem;  // why there are none; empty if the value was not captured
};

class LayoutMap {
 public:
  using LeafVisitor = std::function<void(const Leaf&)>;

  explicit LayoutMap(const TypePairs& types) : types_(&types) {}

  const TypePairs& types() const { return *types_; }
  const TypePair& type_of(const TypedObject& object) const { return types()[object.type]; }
  AddressRange range_of(const TypedObject& object, size_t side) const;

  // Objects must not overlap.
  void add(const TypedObject& object);
  void remove(size_t side, AddressRange range);
  std::vector<const TypedObject*> objects_in(size_t side, AddressRange range) const;
  const TypedObject* object_at(size_t side, Address address) const;

  // Visits the leaves that overlap `range` on that side. An unchanged class is one leaf of bytes,
  // which is followed by a leaf for each pointer in it.
  void for_each_leaf(const TypedObject& object, size_t side, AddressRange range,
                     const LeafVisitor& visit) const;
  // The pointer that starts at that address, if there is one.
  std::optional<Leaf> pointer_at(const TypedObject& object, size_t side, Address slot) const;
  // Whether a value of that type starts there.
  bool holds(const TypedObject& object, Address recorded, PairId type) const;

  // What a pointer of that type becomes on the other side. Nothing if that is ambiguous, or if the
  // other side has no such place.
  std::optional<Address> translate(Address address, const TypePair& pointer, size_t from) const;
  // For an integer or a pointer.
  ConvertedValue convert(const Leaf& leaf, size_t from, const ByteReader& read) const;

 private:
  // A value that starts at some address, and where the other side has it.
  struct Place {
    const TypePair* type = nullptr;
    std::optional<Address> other;
  };

  // From the outermost value to the innermost that has changed, and then the unchanged value that
  // the address is in.
  std::vector<Place> places_at(const TypedObject& object, size_t side, Address address) const;
  std::optional<Address> translate_exactly(Address address, const TypePair& target,
                                           size_t from) const;
  ConvertedValue convert_vector_end(const Leaf& leaf, size_t from, Address value,
                                    const ByteReader& read) const;

  const TypePairs* types_;
  std::array<std::map<Address, TypedObject>, 2> objects_;  // by their start on each side
};

}  // namespace microflow
