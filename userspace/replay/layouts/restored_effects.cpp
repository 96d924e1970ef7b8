#include "replay/layouts/restored_effects.h"

#include <algorithm>
#include <deque>

#include "replay/memory/pointer_reach.h"

namespace microflow {
namespace {

// New blocks get their recorded layout here, where a process has nothing.
constexpr Address kRestoredBlocks(0x2800'0000'0000);

class EffectRestorer {
 public:
  EffectRestorer(ConvertedMemory& memory, const CallEffects& baseline, CallEffects changed)
      : memory_(memory), map_(memory.map()), baseline_(baseline), changed_(std::move(changed)) {}

  RestoredEffects restore(const std::vector<TypedObject>& result_parts) {
    // The result takes the place of the arguments, and is restored like any memory.
    map_.remove(0, page_range(Address()));
    CallEffects::PageUse& registers = changed_.pages[Address()];
    registers.before = std::make_shared<const PageBytes>();
    for (const auto& [reg, value] :
         {std::pair{kRax, changed_.output.rax}, {kRdx, changed_.output.rdx}}) {
      std::memcpy(&registers.after[slot_of(reg).value()], &value, kWord);
      for (uint64_t byte = 0; byte < kWord; ++byte)
        registers.written.set(slot_of(reg).value() + byte);
    }
    for (const TypedObject& part : result_parts) map_.add(part);
    for (const Address block : changed_.freed) map_.remove(1, {block, block + 1});
    type_new_blocks();

    CallEffects& effects = result_.effects = changed_;
    effects.pages.clear();
    effects.stores.clear();
    for (const auto& [page, use] : changed_.pages) copy_unconverted(page, use);
    for (const auto& [page, use] : changed_.pages) {
      for (const TypedObject* object : map_.objects_in(1, page_range(page))) {
        map_.for_each_leaf(*object, 1, page_range(page),
                           [&](const Leaf& leaf) { restore_leaf(*object, leaf); });
      }
    }
    for (const auto& [page, use] : baseline_.pages) page_at(page);
    for (auto& [page, use] : effects.pages) skip_lone_members(page, use);
    restore_blocks_and_stores();
    effects.output.rax = effects.word_at(slot_of(kRax)).value();
    effects.output.rdx = effects.word_at(slot_of(kRdx)).value();
    effects.pages.erase(Address());
    return std::move(result_);
  }

 private:
  bool is_converted(const TypedObject* object) const {
    return object != nullptr &&
           (map_.type_of(*object).is_changed || object->start[0] != object->start[1]);
  }

  bool has_written(const CallEffects& effects, AddressRange range) const {
    for (Address byte = range.start; byte < range.end; byte = byte + 1) {
      if (effects.has_written(byte)) return true;
    }
    return false;
  }

  // A block has the type of the first pointer that leads to its start.
  void type_block_behind(const TypedObject& owner, const Leaf& pointer,
                         std::deque<TypedObject>& pending) {
    if (pointer.kind != Leaf::Kind::kPointer || !changed_.has_written(pointer.start[1])) return;
    const Address value(changed_.word_at(pointer.start[1]).value_or(0));
    const NewBlock* block = changed_.block_holding(value);
    const TypePair& type = map_.types()[pointer.type->target];
    if (block == nullptr || block->range.start != value || !block->variable.empty() ||
        type.size[1] == 0 || block->range.size() < type.size[1] || typed_.contains(value))
      return;
    const bool is_array = !type.stands_alone && block->range.size() % type.size[1] == 0;
    if (type.is_changed && !is_array && block->range.size() != type.size[1]) return;
    TypedObject object{{value, value},
                       pointer.type->target,
                       is_array ? block->range.size() / type.size[1] : 1,
                       pointer.name(owner)};
    if (type.is_changed) {
      object.start[0] = next_block_;
      next_block_ = map_.range_of(object, 0).end.page() + 2 * kPageSize;
    }
    typed_.insert(value);
    map_.remove(1, block->range);
    map_.add(pending.emplace_back(std::move(object)));
  }

  void type_new_blocks() {
    std::deque<TypedObject> pending;
    for (const TypedObject* object : map_.objects_in(1, kAllAddresses)) pending.push_back(*object);
    for (; !pending.empty(); pending.pop_front()) {
      const TypedObject& owner = pending.front();
      const AddressRange range = map_.range_of(owner, 1);
      for (auto page = changed_.pages.lower_bound(range.start.page());
           page != changed_.pages.end() && page->first < range.end; ++page) {
        if (page->second.written.none()) continue;
        map_.for_each_leaf(owner, 1, page_range(page->first),
                           [&](const Leaf& leaf) { type_block_behind(owner, leaf, pending); });
      }
    }
    for (const NewBlock& block : changed_.new_blocks) {
      if (block.variable.empty() && !typed_.contains(block.range.start))
        result_.doubt = "the type of a block that the call allocates is not known";
    }
  }

  // In the recorded layout, as it was at the entry until something is restored into it.
  CallEffects::PageUse& page_at(Address page) {
    const auto [known, is_new] = result_.effects.pages.try_emplace(page);
    CallEffects::PageUse& use = known->second;
    if (!is_new) return use;
    const auto own = changed_.pages.find(page);
    const std::optional<Page>& recorded = memory_.recorded_page(page);
    use.before = recorded                      ? recorded->bytes
                 : own != changed_.pages.end() ? own->second.before
                                               : std::make_shared<const PageBytes>();
    use.after = *use.before;
    return use;
  }

  void copy_byte(const CallEffects::PageUse& from, Address byte, Address to) {
    CallEffects::PageUse& use = page_at(to.page());
    const uint64_t source = byte.page_offset();
    use.read[to.page_offset()] = from.read[source];
    use.written[to.page_offset()] = from.written[source];
    use.undefined[to.page_offset()] = from.undefined[source];
    if (from.written[source]) use.after[to.page_offset()] = from.after[source];
  }

  void copy_unconverted(Address page, const CallEffects::PageUse& use) {
    const auto used = use.read | use.written | use.undefined;
    for (uint64_t offset = 0; offset < kPageSize; ++offset) {
      if (!used[offset] || is_converted(map_.object_at(1, page + offset))) continue;
      copy_byte(use, page + offset, page + offset);
      if (offset % kWord != 0 || !use.written[offset] || page == Address() ||
          map_.object_at(1, page + offset) != nullptr)
        continue;
      if (is_converted(map_.object_at(1, Address(load<uint64_t>(use.after, offset).value()))))
        result_.doubt = "an address in a converted object is stored in memory of unknown type";
    }
  }

  void restore_bytes(const Leaf& leaf) {
    const uint64_t size = std::min(leaf.range(0).size(), leaf.range(1).size());
    for (auto page = changed_.pages.lower_bound(leaf.start[1].page());
         page != changed_.pages.end() && page->first < leaf.start[1] + size; ++page) {
      const AddressRange part =
          page_range(page->first).intersect({leaf.start[1], leaf.start[1] + size});
      const CallEffects::PageUse& use = page->second;
      for (Address byte = part.start; byte < part.end; byte = byte + 1) {
        const uint64_t offset = byte.page_offset();
        if (use.read[offset] || use.written[offset] || use.undefined[offset])
          copy_byte(use, byte, leaf.start[0] + (byte - leaf.start[1]));
      }
    }
  }

  void restore_leaf(const TypedObject& object, const Leaf& leaf) {
    if (leaf.kind == Leaf::Kind::kAdded) return;
    if (leaf.kind == Leaf::Kind::kBytes || leaf.kind == Leaf::Kind::kText) {
      if (is_converted(&object)) restore_bytes(leaf);
      return;
    }
    const Address first = leaf.start[1];
    const bool is_written = has_written(changed_, leaf.range(1));
    if (!is_written && !changed_.has_read(first) && !changed_.is_undefined(first)) return;
    ConvertedValue value{.problem = "cannot be converted: " + leaf.type->obstacle};
    if (leaf.kind != Leaf::Kind::kRefused)
      value = map_.convert(leaf, 1, [&](Address byte) { return changed_.byte_at(byte); });
    if (is_written && !value.bits && !changed_.is_undefined(first))
      result_.problems[leaf.name(object)] = value.problem;
    // Storing a bit-field rewrites its neighbours, which may be others in the recorded layout.
    const bool is_bit_field = leaf.bits[1] % 8 != 0 || leaf.first_bit[1] != 0;
    const AddressRange range = leaf.range(0);
    for (Address page = range.start.page(); page < range.end; page = page + kPageSize) {
      CallEffects::PageUse& use = page_at(page);
      if (is_written && value.bits) write_bits(leaf, 0, *value.bits, page, use.after);
      const AddressRange part = range.intersect(page_range(page));
      for (Address byte = part.start; byte < part.end; byte = byte + 1) {
        const uint64_t offset = byte.page_offset();
        use.read[offset] = use.read[offset] || changed_.has_read(first);
        use.undefined[offset] = changed_.is_undefined(first);
        if (is_written && (!is_bit_field || use.after[offset] != (*use.before)[offset] ||
                           baseline_.has_written(byte)))
          use.written.set(offset);
      }
    }
  }

  // Removed members and padding are not compared.
  void skip_lone_members(Address page, CallEffects::PageUse& use) const {
    for (const TypedObject* object : map_.objects_in(0, page_range(page))) {
      if (!map_.type_of(*object).is_changed) continue;
      const AddressRange part = map_.range_of(*object, 0).intersect(page_range(page));
      std::fill_n(&use.skipped_bits[part.start.page_offset()], part.size(), 0xff);
      map_.for_each_leaf(*object, 0, part, [&](Leaf leaf) {
        if (leaf.kind == Leaf::Kind::kText) leaf.bits[0] = std::min(leaf.bits[0], leaf.bits[1]);
        write_bits(leaf, 0, 0, page, use.skipped_bits);
      });
    }
  }

  void restore_blocks_and_stores() {
    for (NewBlock& block : result_.effects.new_blocks) {
      const TypedObject* object = map_.object_at(1, block.range.start);
      if (!is_converted(object)) continue;
      block.range = map_.range_of(*object, 0);
      for (Address page = block.range.start; page < block.range.end; page = page + kPageSize)
        skip_lone_members(page, page_at(page));
    }
    for (const CallEffects::Store& store : changed_.stores) {
      const TypedObject* object = map_.object_at(1, store.range.start);
      if (!is_converted(object)) {
        result_.effects.stores.push_back(store);
        continue;
      }
      map_.for_each_leaf(*object, 1, store.range, [&](const Leaf& leaf) {
        result_.effects.stores.push_back({leaf.range(0), store.instruction, store.operand});
      });
    }
  }

  ConvertedMemory& memory_;
  LayoutMap map_;
  const CallEffects& baseline_;
  CallEffects changed_;
  std::set<Address> typed_;  // the starts of the new blocks that have a type
  Address next_block_ = kRestoredBlocks;
  RestoredEffects result_;
};

}  // namespace

RestoredEffects restore_layout(ConvertedMemory& memory,
                               const std::vector<TypedObject>& result_parts,
                               const CallEffects& baseline, CallEffects changed) {
  return EffectRestorer(memory, baseline, std::move(changed)).restore(result_parts);
}

}  // namespace microflow
