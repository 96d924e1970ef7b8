#include "replay/layouts/converted_memory.h"

#include <sys/mman.h>

namespace microflow {
namespace {

void set_bytes(std::bitset<kPageSize>& mask, AddressRange range, bool value) {
  for (Address byte = range.start; byte < range.end; byte = byte + 1)
    mask[byte.page_offset()] = value;
}

}  // namespace

void write_bits(const Leaf& leaf, size_t side, uint64_t bits, Address page, PageBytes& bytes) {
  using Wide = unsigned __int128;
  const uint64_t first_bit = leaf.first_bit.at(side);
  const uint64_t width = leaf.bits.at(side);
  const AddressRange range = leaf.range(side).intersect(page_range(page));
  for (Address byte = range.start; byte < range.end; byte = byte + 1) {
    uint8_t& stored = bytes[byte.page_offset()];
    const uint64_t shift = 8 * (byte - leaf.start.at(side));
    // Anything wider than a word is an added member, which can only be zeroed.
    const Wide mask = width > 64 ? 0xff : ((Wide{1} << width) - 1) << first_bit >> shift;
    const Wide value = width > 64 ? 0 : Wide{bits} << first_bit >> shift;
    stored = static_cast<uint8_t>((stored & ~mask) | (value & mask));
  }
}

const std::optional<Page>& ConvertedMemory::recorded_page(Address page) {
  const auto [known, is_new] = recorded_.try_emplace(page);
  if (is_new) known->second = read_page_(page);
  return known->second;
}

std::optional<uint8_t> ConvertedMemory::recorded_byte(Address byte) {
  const std::optional<Page>& page = recorded_page(byte.page());
  if (!page || (page->absent & lines_of({byte, byte + 1})) != 0) return std::nullopt;
  return (*page->bytes)[byte.page_offset()];
}

std::string ConvertedMemory::put_bytes(const Leaf& leaf, AddressRange range,
                                       ConvertedPage& result) {
  const uint64_t old_size = leaf.range(0).size();
  bool fits = leaf.range(1).size() >= old_size;
  for (uint64_t offset = 0; !fits && offset < leaf.range(1).size(); ++offset)
    fits = recorded_byte(leaf.start[0] + offset) == 0;
  for (Address byte = range.start; byte < range.end; byte = byte + 1) {
    const uint64_t offset = byte - leaf.start[1];
    const auto value = offset < old_size ? recorded_byte(leaf.start[0] + offset) : 0;
    result.bytes[byte.page_offset()] = value.value_or(0);
    result.without_value[byte.page_offset()] = !value || !fits;
    if (value) result.present |= lines_of({byte, byte + 1});
  }
  return fits ? "" : "holds a text that is too long for the new build's array";
}

std::string ConvertedMemory::put_leaf(const Leaf& leaf, Address page, ConvertedPage& result) {
  const AddressRange range = leaf.range(1).intersect(page_range(page));
  ConvertedValue value;
  switch (leaf.kind) {
    case Leaf::Kind::kBytes:
    case Leaf::Kind::kText: return put_bytes(leaf, range, result);
    case Leaf::Kind::kRefused: value.problem = "cannot be converted: " + leaf.type->obstacle; break;
    case Leaf::Kind::kAdded:
      value.bits = leaf.member->stated_value;
      if (!value.bits)
        value.problem =
            fmt::format("is new; give its value with --new-member '{}=0'", leaf.member->name);
      break;
    default: value = map_.convert(leaf, 0, [&](Address byte) { return recorded_byte(byte); });
  }
  if (value.bits) {
    write_bits(leaf, 1, *value.bits, page, result.bytes);
  } else {
    set_bytes(result.without_value, range, true);
  }
  if (value.bits || !value.problem.empty()) result.present |= lines_of(range);
  return value.problem;
}

const ConvertedMemory::Entry& ConvertedMemory::convert(Address page) {
  const auto [known, is_new] = converted_.try_emplace(page);
  Entry& entry = known->second;
  if (!is_new) return entry;
  const std::optional<Page>& recorded = recorded_page(page);
  const AddressRange whole = page_range(page);
  ConvertedPage result{
      recorded ? *recorded->bytes : PageBytes(), {}, recorded ? ~recorded->absent : 0};
  for (uint64_t offset = 0; offset < kPageSize; ++offset)
    result.without_value[offset] = (result.present >> offset / kLineSize & 1) == 0;
  for (const TypedObject* object : map_.objects_in(0, whole)) {
    if (map_.type_of(*object).is_changed || object->start[0] != object->start[1])
      set_bytes(result.without_value, map_.range_of(*object, 0).intersect(whole), true);
  }
  const std::vector<const TypedObject*> objects = map_.objects_in(1, whole);
  for (const TypedObject* object : objects) {
    const bool stays = !map_.type_of(*object).is_changed && object->start[0] == object->start[1];
    if (!stays) {
      // What no leaf covers is padding.
      const AddressRange part = map_.range_of(*object, 1).intersect(whole);
      std::fill_n(&result.bytes[part.start.page_offset()], part.size(), 0);
      set_bytes(result.without_value, part, false);
      result.present &= ~lines_of({part.start + kLineSize - 1, part.end - kLineSize + 1});
    }
    map_.for_each_leaf(*object, 1, whole, [&](const Leaf& leaf) {
      if (!stays || leaf.kind == Leaf::Kind::kPointer) put_leaf(leaf, page, result);
    });
  }
  entry = {recorded, result.without_value};
  if (result.present == 0 ||
      (recorded && result.bytes == *recorded->bytes && result.present == ~recorded->absent))
    return entry;
  entry.page = Page{.address = page,
                    .protection = recorded ? recorded->protection : PROT_READ | PROT_WRITE,
                    .bytes = std::make_shared<const PageBytes>(result.bytes),
                    .absent = ~result.present};
  return entry;
}

std::optional<Page> ConvertedMemory::page_at(Address page) { return convert(page).page; }

const std::bitset<kPageSize>& ConvertedMemory::bytes_without_value(Address page) {
  return convert(page).without_value;
}

std::string ConvertedMemory::describe_byte_without_value(Address byte) {
  const TypedObject* object = map_.object_at(1, byte);
  if (const TypedObject* old = map_.object_at(0, byte); old != nullptr && object == nullptr) {
    return fmt::format("where a {} lay before the conversion, by an address that was not rewritten",
                       map_.type_of(*old).name);
  }
  std::string text = "memory that was not captured for it; record with --widen";
  if (object == nullptr) return text;
  ConvertedPage scratch;
  map_.for_each_leaf(*object, 1, {byte, byte + 1}, [&](const Leaf& leaf) {
    if (const std::string problem = put_leaf(leaf, byte.page(), scratch); !problem.empty())
      text = fmt::format("`{}`, which {}", leaf.name(*object), problem);
  });
  return text;
}

}  // namespace microflow
