#include "symbolic/semantics/indexed_memory.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace microflow {
namespace {

constexpr uint64_t kMostEntriesLoaded = 1024;
constexpr uint64_t kMostEntriesStored = 256;
constexpr uint64_t kWindowEntries = 128;

struct Indexing {
  uint64_t base = 0;
  uint64_t stride = 1;
  const Term* index = nullptr;
  bool is_signed = false;

  explicit Indexing(const Term* address) : index(address) {
    if (index->is_with_constant(Op::kAdd)) base = std::exchange(index, index->a)->b->number;
    if (index->is_with_constant(Op::kMultiply)) stride = std::exchange(index, index->a)->b->number;
    is_signed = index->op == Op::kSignExtend;
    if (is_signed || index->op == Op::kZeroExtend) index = index->a;
  }

  Address at(uint64_t entry) const {
    return Address(base + stride * (is_signed ? as_signed(entry, index->width) : entry));
  }
  // The index that gives `address`, or nullopt if wraparound makes that ambiguous.
  std::optional<uint64_t> entry_at(uint64_t address) const {
    const __int128 distance = static_cast<int64_t>(address - base);
    const uint64_t entry =
        static_cast<uint64_t>(distance / static_cast<int64_t>(stride)) & ones(index->width);
    const bool is_unique = index->width <= 32 && stride + (1ULL << 31) < 1ULL << 32;
    return at(entry) == Address(address) && (is_unique || stride == 1) ? std::optional(entry)
                                                                       : std::nullopt;
  }
};

// Whether the address is a choice among a few pointers, whose targets need not be near each other.
bool is_chosen_pointer(const Term* address) {
  return address->leaves > 0 || address->op == Op::kLookUp;
}

// Returns an empty list if any entry is unknown.
std::vector<const Term*> read_entries(ShadowMemory& memory, const Indexing& indexing,
                                      ValueRange bounds, unsigned size) {
  std::vector<const Term*> entries;
  for (uint64_t offset = 0; offset <= bounds.high - bounds.low; ++offset) {
    const auto entry = memory.read(indexing.at(bounds.low + offset), size);
    if (!entry) return {};
    entries.push_back(entry->in(*indexing.index->owner));
  }
  return entries;
}

// The readable entries around `entry`, within its aligned group of kWindowEntries.
ValueRange window_around(ShadowMemory& memory, const Indexing& indexing, uint64_t entry,
                         unsigned size) {
  const uint64_t first = entry / kWindowEntries * kWindowEntries;
  const uint64_t last = std::min(first + kWindowEntries - 1, ones(indexing.index->width));
  ValueRange window{entry, entry};
  while (window.low > first && memory.read(indexing.at(window.low - 1), size)) --window.low;
  while (window.high < last && memory.read(indexing.at(window.high + 1), size)) ++window.high;
  return window;
}

}  // namespace

std::optional<Word> load_indexed(ShadowMemory& memory, Decisions& decisions, Word address,
                                 unsigned size) {
  const auto value = memory.read(Address(address.bits), size);
  if (is_chosen_pointer(address.term)) {
    decisions.pin(address);
    return value;
  }
  Terms& terms = *address.term->owner;
  Indexing indexing(address.term);
  ValueRange bounds = decisions.bounds_of(indexing.index);
  std::vector<const Term*> entries;
  if (value && bounds.high - bounds.low < kMostEntriesLoaded)
    entries = read_entries(memory, indexing, bounds, size);
  if (!value) {
    decisions.pin(address, DecisionKind::kWindow);
    return value;
  }
  if (entries.empty()) {
    if (!indexing.entry_at(address.bits)) {
      // The index cannot be recovered, so use the address itself as the index, in steps of the
      // largest power of two that divides the stride.
      const uint64_t step = indexing.stride & (0 - indexing.stride);
      indexing.base %= step;
      indexing.stride = step;
      indexing.is_signed = false;
      indexing.index = terms.binary(Op::kShiftRight, address.term, std::countr_zero(step));
    }
    const uint64_t entry = indexing.entry_at(address.bits).value_or(address.bits / indexing.stride);
    bounds = window_around(memory, indexing, entry, size);
    const Term* is_inside = terms.within(indexing.index, bounds);
    if (!is_inside->is_constant()) decisions.add(is_inside, DecisionKind::kWindow, bounds.low);
    entries = read_entries(memory, indexing, bounds, size);
  }
  return Word(value->bits, value->width,
              terms.look_up(indexing.index, bounds.low, std::move(entries)));
}

void store_indexed(ShadowMemory& memory, Decisions& decisions, Word address, Word value) {
  const Indexing indexing(address.term);
  const ValueRange bounds = decisions.bounds_of(indexing.index);
  const unsigned size = value.width / 8;
  const auto entry = indexing.entry_at(address.bits);
  if (!entry || is_chosen_pointer(address.term) || bounds.high - bounds.low >= kMostEntriesStored ||
      read_entries(memory, indexing, bounds, size).empty()) {
    return memory.write(Address(decisions.pin(address)), value);
  }
  const Word index(*entry, indexing.index->width, indexing.index);
  for (uint64_t offset = 0; offset <= bounds.high - bounds.low; ++offset) {
    const Address place = indexing.at(bounds.low + offset);
    memory.write(place, choose(equal(index, index.like(bounds.low + offset)), value,
                               memory.read(place, size).value()));
  }
}

}  // namespace microflow
