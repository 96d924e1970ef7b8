#include <algorithm>
#include <numeric>
#include <random>

#include "../property.h"
#include "replay/layouts/converted_memory.h"

namespace microflow {
namespace {

constexpr Address kRecorded(0x7000'0000);
constexpr Address kMoved(0x9000'0000);

// An array of a class of signed integers, which the new build has shuffled and resized.
struct Shuffled {
  explicit Shuffled(uint64_t seed) : random(seed) {
    TypePair record{.kind = TypePair::Kind::kClass, .name = "Record", .is_changed = true};
    record.members.resize(1 + random() % 6);
    for (MemberPair& member : record.members) {
      const std::array<uint64_t, 2> size = {1U << random() % 4, 1U << random() % 4};
      member.type = types.types.size();
      types.types.push_back({.kind = TypePair::Kind::kInteger,
                             .name = fmt::format("integer {}", member.type),
                             .size = size,
                             .is_signed = {true, true},
                             .is_changed = size[0] != size[1]});
    }
    for (size_t side = 0; side < 2; ++side) {
      std::ranges::shuffle(record.members, random);
      for (MemberPair& member : record.members) {
        member.bit_offset.at(side) = 8 * record.size.at(side);
        record.size.at(side) += types[member.type].size.at(side) + random() % 3;
      }
    }
    const Address start = kRecorded + random() % kPageSize;
    object = {{start, record.size[1] > record.size[0] ? kMoved : start},
              static_cast<PairId>(types.types.size()),
              200};
    types.types.push_back(record);
    map.add(object);
  }

  Address address_of(size_t side, uint64_t index, const MemberPair& member) const {
    return object.start.at(side) + index * types[object.type].size.at(side) +
           member.bit_offset.at(side) / 8;
  }

  std::mt19937_64 random;
  TypePairs types;
  LayoutMap map{types};
  TypedObject object;
};

int64_t signed_value(const ByteReader& read, Address start, uint64_t size) {
  const uint64_t unused = 64 - 8 * size;
  return static_cast<int64_t>(read_bits(read, start, 0, 8 * size).value() << unused) >> unused;
}

PROPERTY(LayoutMap, KeepsEachValueThatFitsAndGivesNoOther, ()) {
  Shuffled shuffled(pick(0, 1000000));
  // Mostly small numbers of either sign, and now and then a large one.
  const auto recorded_byte = [](Address byte) -> uint8_t {
    return byte.value() % 37 == 0 ? 0x5a : byte.value() / 64 % 2 * 0xff;
  };
  ConvertedMemory memory(shuffled.map, [&](Address page) {
    const auto bytes = std::make_shared<PageBytes>();
    for (uint64_t offset = 0; offset < kPageSize; ++offset)
      (*bytes)[offset] = recorded_byte(page + offset);
    return page < kMoved ? std::optional(Page{page, 3, bytes}) : std::nullopt;
  });
  const ByteReader converted_byte = [&](Address byte) {
    return (*memory.page_at(byte.page()).value().bytes)[byte.page_offset()];
  };
  for (uint64_t index = 0; index < shuffled.object.count; index += 7) {
    for (const MemberPair& member : shuffled.types[shuffled.object.type].members) {
      const auto [old_size, new_size] = shuffled.types[member.type].size;
      const Address place = shuffled.address_of(1, index, member);
      const int64_t value =
          signed_value(recorded_byte, shuffled.address_of(0, index, member), old_size);
      const int64_t high_bits = value >> (8 * new_size - 1);
      const bool fits = high_bits == 0 || high_bits == -1;
      RC_ASSERT(memory.bytes_without_value(place.page())[place.page_offset()] != fits);
      RC_ASSERT(!fits || signed_value(converted_byte, place, new_size) == value);
    }
  }
}

PROPERTY(LayoutMap, RewritesPointersByTheirTypeInBothDirections, ()) {
  Shuffled shuffled(pick(0, 1000000));
  const uint64_t index = pick(0, 200);
  const uint64_t end = shuffled.object.count;
  for (size_t from = 0; from < 2; ++from) {
    const auto translates = [&](PairId target, uint64_t element, const MemberPair& member) {
      return shuffled.map.translate(shuffled.address_of(from, element, member), {.target = target},
                                    from) == shuffled.address_of(1 - from, element, member);
    };
    RC_ASSERT(translates(shuffled.object.type, index, {}));
    RC_ASSERT(translates(shuffled.object.type, end, {}));
    for (const MemberPair& member : shuffled.types[shuffled.object.type].members) {
      RC_ASSERT(translates(member.type, index, member));
      // A void* to a first member that moves could mean the member or the class.
      const bool is_ambiguous =
          member.bit_offset.at(from) == 0 && member.bit_offset.at(1 - from) != 0;
      RC_ASSERT(translates(TypePairs::kUnknown, index, member) != is_ambiguous);
    }
  }
}

}  // namespace
}  // namespace microflow
