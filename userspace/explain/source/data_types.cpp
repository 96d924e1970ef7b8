#include "explain/source/data_types.h"

#include <algorithm>

#include "base/text.h"
#include "binary/dwarf/type_reader.h"
#include "binary/functions/library_code.h"

namespace microflow {
namespace {

// Rust's types name no file, so they are known by their namespace.
bool is_library_type(const Die& die) {
  const std::string_view file = die.file();
  return !file.empty() ? is_library_source(file)
                       : is_runtime_name(qualified_name(die)) ||
                             starts_with_any(die.name(), {"&", "(", "*", "{"});
}

}  // namespace

const DataType* DataTypes::read(const Die& named, DebugInfo& debug_info, int depth) {
  constexpr int kDeepest = 32;
  Die die = named.peeled();
  if (!die || depth > kDeepest) return nullptr;
  // A type that damaged DWARF has inside itself finds this entry still empty.
  const auto [known, is_new] = types_.try_emplace(die.identity());
  if (!is_new) return known->second ? &*known->second : nullptr;
  if (die.is_class() && die.has_own(DW_AT_declaration)) die = debug_info.definition_of(die);
  Dwarf_Word size = 0;
  if (!die || dwarf_aggregate_size(die.raw(), &size) != 0 || size == 0) return nullptr;
  DataType type{.name = std::string(die.name().empty() ? named.name() : die.name()),
                .size = size,
                .debug_info = &debug_info};
  if (die.tag() == DW_TAG_pointer_type || die.tag() == DW_TAG_reference_type)
    type.target = die.type();
  if (die.tag() == DW_TAG_array_type) type.element = read(die.type(), debug_info, depth + 1);
  for (const Die& field : die.is_class() ? die.children() : std::vector<Die>()) {
    const auto bits = field.is_field() ? bit_offset_of(field) : std::nullopt;
    const DataType* own = bits ? read(field.type(), debug_info, depth + 1) : nullptr;
    if (own == nullptr || (field.tag() == DW_TAG_inheritance && own->members.empty())) continue;
    type.members.push_back(
        {field.name().empty() ? own->name : std::string(field.name()), *bits / 8, own});
  }
  std::ranges::stable_sort(type.members, {}, &DataType::Member::offset);
  type.is_own_struct = !type.members.empty() && !type.name.empty() &&
                       die.tag() != DW_TAG_union_type && !is_library_type(die);
  return &known->second.emplace(std::move(type));
}

void descend(const DataType& type, uint64_t offset, std::vector<Nesting>& path) {
  path.assign({{&type, offset}});
  while (true) {
    const auto [outer, within] = path.back();
    const auto member = std::ranges::find_if(
        outer->members,
        [at = within](const DataType::Member& each) { return at - each.offset < each.type->size; });
    if (outer->element != nullptr) {
      path.push_back({outer->element, within % outer->element->size});
    } else if (member != outer->members.end()) {
      path.push_back({member->type, within - member->offset});
    } else {
      return;
    }
  }
}

}  // namespace microflow
