#include "replay/builds/effect_comparison.h"

#include <algorithm>
#include <bit>
#include <deque>

#include "model/value_layout.h"

namespace microflow {
namespace {

using DifferenceKind = EffectDifference::Kind;
using AddressInEach = std::array<Address, 2>;

class EffectComparer {
 public:
  EffectComparer(const std::array<const BuildEffects*, 2>& builds,
                 const SameConstant& is_same_constant)
      : builds_(builds), is_same_constant_(is_same_constant) {}

  EffectComparison compare(const Function& function, ReturnRegisters result_mask,
                           bool compares_result) {
    compare_integer_result({side(0).output.rax, side(1).output.rax}, result_mask[0],
                           compares_result);
    compare_integer_result({side(0).output.rdx, side(1).output.rdx}, result_mask[1],
                           compares_result);
    compare_float_results(function);
    compare_old_memory();
    compare_frees();
    pair_variables();
    compare_paired_blocks();
    pair_remaining_blocks();
    return std::move(result_);
  }

 private:
  using BlockPair = std::array<const NewBlock*, 2>;

  const CallEffects& side(size_t index) const { return builds_.at(index)->effects; }

  void add(DifferenceKind kind, AddressInEach address = {}, std::array<uint64_t, 2> value = {}) {
    result_.differences.push_back({kind, address, value});
  }
  void add_for_one(DifferenceKind kind, size_t index, Address address) {
    add(kind, index == 0 ? AddressInEach{address, Address()} : AddressInEach{Address(), address});
  }

  // False if either has another partner already.
  bool pair(BlockPair blocks) {
    const auto known = partners_.find(blocks[0]);
    if (known != partners_.end()) return known->second == blocks[1];
    if (partners_.contains(blocks[1])) return false;
    partners_[blocks[0]] = blocks[1];
    partners_[blocks[1]] = blocks[0];
    uncompared_.push_back(blocks);
    return true;
  }

  // Whether two words point to the same thing. Nothing if neither is an address that depends on
  // the build, so that their bytes must be equal.
  std::optional<bool> follow_pointers(std::array<uint64_t, 2> words) {
    const AddressInEach targets = {Address(words[0]), Address(words[1])};
    const BlockPair blocks = {side(0).block_holding(targets[0]), side(1).block_holding(targets[1])};
    if (blocks[0] != nullptr && blocks[1] != nullptr) {
      return targets[0] - blocks[0]->range.start == targets[1] - blocks[1]->range.start &&
             blocks[0]->variable == blocks[1]->variable && pair(blocks);
    }
    if (side(0).own_stack.contains(targets[0]) && side(1).own_stack.contains(targets[1]))
      return true;  // both pointers dangle, into dead stack frames
    if (builds_[0]->image.contains(targets[0]) || builds_[1]->image.contains(targets[1]))
      return is_same_constant_(words[0], words[1]);
    return std::nullopt;
  }

  // A page that only one build touched is still, for the other, as it was at the entry.
  std::optional<uint64_t> word_of(size_t index, Address word) const {
    if (const auto own = side(index).word_at(word)) return own;
    const auto page = side(1 - index).pages.find(word.page());
    if (page == side(1 - index).pages.end()) return std::nullopt;
    return load<uint64_t>(*page->second.before, word.page_offset());
  }

  // Whether build `index` really misses a byte that only the other build writes. It does not if it
  // reads the byte, since it may have found the store needless. Nor does it if the other build may
  // just be rewriting the neighbours of a bit-field.
  bool is_overlooked_by(size_t index, AddressInEach byte) const {
    const CallEffects& own = side(index);
    if (!own.is_whole || own.has_read(byte.at(index))) return false;
    if (!side(1 - index).has_read(byte.at(1 - index))) return true;
    const Address word(byte.at(index).value() / kWord * kWord);
    for (uint64_t offset = 0; offset < kWord; ++offset) {
      if (own.has_written(word + offset)) return false;
    }
    return true;
  }

  void compare_word(AddressInEach word, uint8_t included) {
    uint8_t written = 0;
    uint8_t one_sided = 0;
    uint8_t undefined = 0;
    uint64_t compared_bits = 0;
    for (uint64_t byte = 0; byte < kWord; ++byte) {
      const AddressInEach at = {word[0] + byte, word[1] + byte};
      const std::array wrote = {side(0).has_written(at[0]), side(1).has_written(at[1])};
      const uint8_t skipped = side(1).skipped_bits_of(at[1]);
      if ((included >> byte & 1) == 0 || !(wrote[0] || wrote[1]) || skipped == 0xff) continue;
      compared_bits |= uint64_t{static_cast<uint8_t>(~skipped)} << 8 * byte;
      // Nothing can depend on what the baseline leaves uninitialised.
      if (side(0).is_undefined(at[0])) continue;
      (side(1).is_undefined(at[1]) ? undefined : written) |= 1U << byte;
      if (wrote[0] != wrote[1] && is_overlooked_by(wrote[0] ? 1 : 0, at)) one_sided |= 1U << byte;
    }
    add_bytes(DifferenceKind::kUndefined, word, {}, undefined);
    if (written == 0) return;
    result_.compared_bytes += std::popcount(written);
    const std::array values = {word_of(0, word[0]).value_or(0), word_of(1, word[1]).value_or(0)};
    const std::optional<bool> is_same_pointer = undefined == 0 && !side(0).is_undefined(word[0] + 1)
                                                    ? follow_pointers(values)
                                                    : std::nullopt;
    if (is_same_pointer == false) return add(DifferenceKind::kValue, word, values);
    uint8_t different = 0;
    for (uint64_t byte = 0; byte < kWord && !is_same_pointer; ++byte) {
      if (static_cast<uint8_t>(((values[0] ^ values[1]) & compared_bits) >> 8 * byte) != 0)
        different |= 1U << byte;
    }
    different &= written;
    add_bytes(DifferenceKind::kValue, word, values, different);
    add_bytes(DifferenceKind::kOneSided, word, values, one_sided & written & ~different);
  }

  void add_bytes(DifferenceKind kind, AddressInEach word, std::array<uint64_t, 2> values,
                 uint8_t bytes) {
    for (uint64_t byte = 0; byte < kWord; ++byte) {
      if ((bytes >> byte & 1) != 0) add(kind, {word[0] + byte, word[1] + byte}, values);
    }
  }

  void compare_old_memory() {
    std::set<Address> words;
    for (const BuildEffects* build : builds_) {
      for (const auto& [address, page] : build->effects.pages) {
        if (page.written.none()) continue;
        for (uint64_t offset = 0; offset < kPageSize; ++offset) {
          if (!page.written[offset]) continue;
          const NewBlock* block = build->effects.block_holding(address + offset);
          if (block == nullptr || block->range.end == address + offset)
            words.insert(address + offset / kWord * kWord);
        }
      }
    }
    for (const Address word : words) compare_word({word, word}, 0xff);
  }

  void compare_frees() {
    for (size_t index = 0; index < builds_.size(); ++index) {
      for (const Address block : side(index).freed) {
        if (!side(1 - index).freed.contains(block))
          add_for_one(DifferenceKind::kFree, index, block);
      }
    }
  }

  void pair_variables() {
    for (const NewBlock& block : side(0).new_blocks) {
      const auto other = std::ranges::find(side(1).new_blocks, block.variable, &NewBlock::variable);
      if (!block.variable.empty() && other != side(1).new_blocks.end()) pair({&block, &*other});
    }
  }

  void compare_paired_blocks() {
    for (; !uncompared_.empty(); uncompared_.pop_front()) {
      const AddressRange first = uncompared_.front()[0]->range;
      const AddressRange second = uncompared_.front()[1]->range;
      if (first.start.value() >= runner::kArenaAddress && first.start.value() < runner::kEnd) {
        add(DifferenceKind::kUnreadable, {first.start, second.start});
        continue;
      }
      // A variable need not start at a word.
      const uint64_t lead = first.start.value() % kWord;
      const uint64_t size = lead + std::max(first.size(), second.size());
      for (uint64_t offset = 0; offset < size; offset += kWord) {
        const unsigned before_end = (1U << std::min(size - offset, kWord)) - 1;
        compare_word({first.start + offset - lead, second.start + offset - lead},
                     before_end & (offset == 0 ? 0xffU << lead : 0xffU));
      }
    }
  }

  bool is_written(size_t index, AddressRange range) const {
    return std::ranges::any_of(side(index).stores, [&](const CallEffects::Store& store) {
      return store.range.overlaps(range);
    });
  }

  // Pairs, in order of allocation, the blocks that no plain pointer leads to. They are leaked, or
  // their pointers are tagged or packed.
  void pair_remaining_blocks() {
    const auto unpaired = [&](size_t index) -> const NewBlock* {
      const auto found = std::ranges::find_if(side(index).new_blocks, [&](const NewBlock& each) {
        return each.variable.empty() && !partners_.contains(&each);
      });
      return found == side(index).new_blocks.end() ? nullptr : &*found;
    };
    while (unpaired(0) != nullptr && unpaired(1) != nullptr) {
      pair({unpaired(0), unpaired(1)});
      compare_paired_blocks();
    }
    for (size_t index = 0; index < builds_.size(); ++index) {
      for (const NewBlock& block : side(index).new_blocks) {
        if (partners_.contains(&block)) continue;
        if (block.variable.empty()) {
          add_for_one(DifferenceKind::kAllocation, index, block.range.start);
        } else if (is_written(index, block.range)) {
          add_for_one(DifferenceKind::kNewVariable, index, block.range.start);
        }
      }
    }
  }

  void compare_integer_result(std::array<uint64_t, 2> values, uint64_t mask, bool reports) {
    const auto is_same_pointer = mask == ~uint64_t{0} ? follow_pointers(values) : std::nullopt;
    if (reports && !is_same_pointer.value_or(((values[0] ^ values[1]) & mask) == 0))
      add(DifferenceKind::kIntegerResult, {}, {values[0] & mask, values[1] & mask});
  }

  void compare_result_word(uint64_t first, uint64_t second, uint64_t mask) {
    result_.compared_float_result |= mask != 0;
    if (((first ^ second) & mask) != 0)
      add(DifferenceKind::kResult, {}, {first & mask, second & mask});
  }

  void compare_float_results(const Function& function) {
    const runner::CallOutput& first = side(0).output;
    const runner::CallOutput& second = side(1).output;
    // The ABI has the x87 stack empty unless it holds the result, so this needs no types.
    if (first.x87 != second.x87)
      add(DifferenceKind::kResult, {}, {first.x87[0][0], second.x87[0][0]});
    if (!function.signature) {
      if (first.xmm[0][0] != second.xmm[0][0])
        add(DifferenceKind::kMaybeResult, {}, {first.xmm[0][0], second.xmm[0][0]});
      return;
    }
    const Signature& signature = *function.signature;
    const Parameter& result = signature.result;
    const Type& type = signature.type(result.type);
    if (result.is_indirect || result.type == Signature::kVoid) return;
    const bool is_x87 = type.name.ends_with("long double");
    result_.compared_float_result |= is_x87;
    if (result.pieces.empty() && type.size > 0 && !is_x87) add(DifferenceKind::kUnknownResult);
    for (size_t word = 0; word < result.pieces.size(); ++word) {
      // The upper half of a vector has no place of its own.
      const bool is_upper_half = word > 0 && result.pieces[word].place == Place::kNowhere;
      const Piece& piece = result.pieces[is_upper_half ? word - 1 : word];
      if (piece.place != Place::kVector) continue;
      uint64_t mask = 0;
      for (uint64_t byte = 0; byte < kWord; ++byte) {
        if (holds_data(signature, result.type, word * kWord + byte)) mask |= 0xffULL << 8 * byte;
      }
      compare_result_word(first.xmm.at(piece.where).at(is_upper_half ? 1 : 0),
                          second.xmm.at(piece.where).at(is_upper_half ? 1 : 0), mask);
    }
  }

  std::array<const BuildEffects*, 2> builds_;
  const SameConstant& is_same_constant_;
  std::map<const NewBlock*, const NewBlock*> partners_;
  std::deque<BlockPair> uncompared_;
  EffectComparison result_;
};

}  // namespace

EffectComparison compare_effects(const std::array<const BuildEffects*, 2>& builds,
                                 const Function& function, ReturnRegisters result_mask,
                                 bool compares_result, const SameConstant& is_same_constant) {
  return EffectComparer(builds, is_same_constant).compare(function, result_mask, compares_result);
}

}  // namespace microflow
