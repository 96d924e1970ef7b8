#include "replay/layouts/object_finder.h"

#include <algorithm>
#include <deque>

namespace microflow {
namespace {

constexpr uint64_t kLargestObject = uint64_t{1} << 40;

// The aligned words of which the call read some byte as it was at the entry.
std::set<Address> input_words(const CallEffects& effects) {
  std::set<Address> words;
  for (const auto& [address, page] : effects.pages) {
    for (uint64_t offset = 0; offset < kPageSize; ++offset) {
      if (page.input[offset]) words.insert(words.end(), address + offset / kWord * kWord);
    }
  }
  return words;
}

class ObjectFinder {
 public:
  ObjectFinder(const TypePairs& types, const CallEffects& effects)
      : map_(types), effects_(effects), words_(input_words(effects)) {}

  FoundObjects find(const std::vector<TypedObject>& roots) {
    for (const TypedObject& root : roots) add(root);
    // The list grows as it is gone through.
    for (size_t next = 0; next < candidates_.size(); ++next) {  // NOLINT(modernize-loop-convert)
      const TypedObject& object = candidates_[next];
      const AddressRange range = map_.range_of(object, 0);
      for (auto word = words_.lower_bound(range.start); word != words_.end() && *word < range.end;
           ++word) {
        if (const auto pointer = map_.pointer_at(object, 0, *word)) follow(object, *pointer);
      }
    }
    drop_inner_objects();
    note_unfollowed_pointers();
    return std::move(found_);
  }

 private:
  const TypePairs& types() const { return map_.types(); }

  static void note(std::string& first, std::string text) {
    if (first.empty()) first = std::move(text);
  }

  // Bytes have no type of their own: a pool of them may hold anything.
  void add(TypedObject object) {
    const TypePair& type = map_.type_of(object);
    const bool is_register = object.start[0].page() == Address();
    if (type.size[0] == 0 || (type.is_char && !type.is_changed && !is_register) ||
        object.count == 0 || object.count > kLargestObject / std::max(type.size[0], type.size[1]))
      return;
    if (seen_.emplace(object.start[0], object.type, object.count).second)
      candidates_.push_back(std::move(object));
  }

  bool touches(AddressRange range) const {
    for (auto page = effects_.pages.lower_bound(range.start.page());
         page != effects_.pages.end() && page->first < range.end; ++page) {
      const AddressRange part = range.intersect(page_range(page->first));
      const auto used = (page->second.read | page->second.written) >> part.start.page_offset();
      if ((used << (kPageSize - part.size())).any()) return true;
    }
    return false;
  }

  void follow_vector(const Leaf& pointer, const std::string& name) {
    const Address slot = pointer.start[0] - *pointer.place_in_vector;
    const Address start(effects_.word_at_entry(slot).value_or(0));
    const Address end(std::max(effects_.word_at_entry(slot + kWord).value_or(0),
                               effects_.word_at_entry(slot + 2 * kWord).value_or(0)));
    const uint64_t size = types()[pointer.type->target].size[0];
    for (uint64_t place = 0; place < 3 * kWord; place += kWord) followed_.insert(slot + place);
    if (start != Address() && start < end && size > 0)
      add({{start, start}, pointer.type->target, (end - start) / size, name});
  }

  // The first and the last node may lead to a header inside the container, which has only links.
  void follow_link(const Leaf& pointer, Address value, const std::string& name) {
    const TypePair& type = *pointer.type;
    const bool is_in_container = std::ranges::any_of(candidates_, [&](const TypedObject& each) {
      return each.start[0] != value && map_.range_of(each, 0).contains(value);
    });
    const Address element = value + types()[type.link].size[0];
    const bool is_header = is_in_container || starts_of_containers_.contains(value);
    followed_.insert(pointer.start[0]);
    if (!is_header && touches({element, value + types()[type.target].size[0]})) {
      add({{value, value}, type.target, 1, name});
    } else if (touches({value, element})) {
      add({{value, value}, type.link, 1, name});
    }
  }

  void follow(const TypedObject& owner, const Leaf& pointer) {
    const std::string name = pointer.name(owner);
    if (pointer.place_in_vector) return follow_vector(pointer, name);
    const Address value(effects_.word_at_entry(pointer.start[0]).value_or(0));
    const TypePair& target = types()[pointer.type->target];
    const uint64_t size = target.size[0];
    if (value.page() == Address() || size == 0) return;
    if (pointer.type->link != 0) return follow_link(pointer, value, name);
    starts_of_containers_.insert(value);
    const auto reach = effects_.reach.find(pointer.start[0]);
    const AddressRange first{value, value + size};
    if (reach == effects_.reach.end() && !touches(first)) {
      if (target.size[0] != target.size[1]) unfollowed_.emplace(value, pointer);
      return;
    }
    const AddressRange used = reach != effects_.reach.end() ? reach->second : first;
    TypedObject object{{value, value}, pointer.type->target, 1, name};
    // What lies beyond an unchanged class may be the rest of a larger object, of another type.
    const bool may_be_array =
        !target.stands_alone && (target.leads_to_change || target.kind != TypePair::Kind::kClass);
    if (may_be_array) {
      const uint64_t before = used.start < value ? (value - used.start + size - 1) / size : 0;
      object.start.fill(value - before * size);
      object.count = before + (used.end > value ? (used.end - value + size - 1) / size : 0);
    }
    if (may_be_array || first.intersect(used) == used) followed_.insert(pointer.start[0]);
    if (object.count > 1 && target.is_changed)
      note(found_.doubt, fmt::format("`{}` was taken to point to an array", name));
    add(std::move(object));
  }

  // Makes `outer` cover `next` too, if they are parts of one array or `next` lies inside it.
  void absorb(TypedObject& outer, const TypedObject& next) {
    const TypePair& type = map_.type_of(outer);
    const TypePair& inner = map_.type_of(next);
    const Address end = map_.range_of(next, 0).end;
    const bool is_held = map_.holds(outer, next.start[0], next.type);
    if (is_held && type.name == inner.name) {
      outer.count = std::max(outer.count, (end - outer.start[0]) / type.size[0]);
    } else if (end > map_.range_of(outer, 0).end ? type.is_changed || inner.is_changed
                                                 : inner.is_changed && !is_held) {
      note(found_.obstacle, fmt::format("`{}` leads to a {}, in memory that `{}` has as a {}",
                                        next.name, inner.name, outer.name, type.name));
    }
  }

  void drop_inner_objects() {
    std::ranges::stable_sort(candidates_, [&](const TypedObject& one, const TypedObject& two) {
      return std::pair(one.start[0], map_.range_of(two, 0).end) <
             std::pair(two.start[0], map_.range_of(one, 0).end);
    });
    std::vector<TypedObject>& kept = found_.objects;
    for (TypedObject& next : candidates_) {
      if (kept.empty() || !map_.range_of(kept.back(), 0).contains(next.start[0])) {
        kept.push_back(next);
        continue;
      }
      // A class and its only member have the same bytes.
      if (map_.range_of(next, 0) == map_.range_of(kept.back(), 0) &&
          map_.holds(next, next.start[0], kept.back().type))
        std::swap(next, kept.back());
      absorb(kept.back(), next);
    }
    for (const TypedObject& object : kept) {
      map_.add(object);
      const std::string& obstacle = map_.type_of(object).obstacle_behind_pointer;
      if (!obstacle.empty() && touches(map_.range_of(object, 0))) {
        note(found_.obstacle, fmt::format("`{}` may lead to a derived class that has changed ({})",
                                          object.name, obstacle));
      }
    }
  }

  void note_unfollowed_pointers() {
    for (const auto& [slot, reach] : effects_.reach) {
      const TypedObject* owner = map_.object_at(0, slot);
      if (owner == nullptr || followed_.contains(slot)) continue;
      map_.for_each_leaf(*owner, 0, {slot, slot + 1}, [&](const Leaf& leaf) {
        note(found_.doubt,
             fmt::format("the type of what `{}` leads to is not known", leaf.name(*owner)));
      });
    }
    for (const auto& [value, pointer] : unfollowed_) {
      if (map_.object_at(0, value) != nullptr || map_.object_at(0, value - 1) != nullptr) continue;
      note(found_.doubt, fmt::format("a pointer to a {} was not followed, so it was left as it is",
                                     types()[pointer.type->target].name));
    }
  }

  LayoutMap map_;
  const CallEffects& effects_;
  std::set<Address> words_;
  std::deque<TypedObject> candidates_;
  std::set<std::tuple<Address, PairId, uint64_t>> seen_;
  std::set<Address> starts_of_containers_;  // where pointers other than links lead
  std::set<Address> followed_;              // the pointers whose targets have a type
  std::map<Address, Leaf> unfollowed_;      // to objects whose size has changed, by their value
  FoundObjects found_;
};

// An address that is kept as an integer, or in memory of unknown type, is not rewritten.
std::string check_untyped_word(const LayoutMap& map, const CallEffects& effects, Address word) {
  const Address value(effects.word_at_entry(word).value_or(0));
  const TypedObject* target = value.page() != Address() ? map.object_at(0, value) : nullptr;
  if (target == nullptr || map.translate(value, TypePair(), 0) == value) return "";
  std::string holder = "memory of unknown type";
  if (const TypedObject* owner = map.object_at(0, word)) {
    if (map.pointer_at(*owner, 0, word)) return "";
    holder.clear();
    map.for_each_leaf(*owner, 0, {word, word + kWord},
                      [&](const Leaf& leaf) { holder = fmt::format("`{}`", leaf.name(*owner)); });
  }
  return holder.empty()
             ? ""
             : fmt::format("{} holds an address in a {} that moves, but not as a pointer", holder,
                           map.type_of(*target).name);
}

}  // namespace

FoundObjects find_objects(const TypePairs& types, const std::vector<TypedObject>& roots,
                          const CallEffects& effects) {
  return ObjectFinder(types, effects).find(roots);
}

std::string check_conversion(const LayoutMap& map, const CallEffects& effects) {
  std::string obstacle;
  for (const auto& [page, use] : effects.pages) {
    for (const TypedObject* object : map.objects_in(0, page_range(page))) {
      if (!map.type_of(*object).is_changed) continue;
      map.for_each_leaf(*object, 0, page_range(page), [&, page = page](const Leaf& leaf) {
        const AddressRange range = leaf.range(0).intersect(page_range(page));
        for (Address byte = range.start; leaf.kind == Leaf::Kind::kRefused && byte < range.end;
             byte = byte + 1) {
          if (obstacle.empty() && (effects.has_read(byte) || effects.has_written(byte)))
            obstacle = fmt::format("`{}` cannot be converted: {}", leaf.name(*object),
                                   leaf.type->obstacle);
        }
      });
    }
  }
  for (const Address word : input_words(effects)) {
    if (obstacle.empty()) obstacle = check_untyped_word(map, effects, word);
  }
  for (const Address block : effects.freed) {
    const TypedObject* object = map.object_at(0, block);
    if (obstacle.empty() && object != nullptr && object->start[0] != object->start[1]) {
      obstacle = fmt::format("it frees a {}, which has outgrown its block and had to be moved",
                             map.type_of(*object).name);
    }
  }
  return obstacle;
}

}  // namespace microflow
