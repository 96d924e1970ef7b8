#include "binary/compare/standard_containers.h"

#include <algorithm>

#include "base/bytes.h"
#include "binary/compare/layout_parts.h"

namespace microflow {
namespace {

constexpr int kMaxBaseDepth = 8;

bool is_node_class(const Die& type) {
  constexpr std::array kNames = {"_Hash_node<", "_Rb_tree_node<", "_List_node<", "_Fwd_list_node<"};
  return !type.has_own(DW_AT_declaration) && std::ranges::any_of(kNames, [&](const char* name) {
    return type.name().starts_with(name);
  });
}

// The container inherits from the allocator of its nodes.
Die allocated_node_class(const LayoutIndex& index, const Die& type, int depth) {
  if (type.name().find("allocator<") != std::string_view::npos) {
    if (const Die node = index.complete(first_type_argument(type)); is_node_class(node))
      return node;
  }
  for (const Die& child : type.children()) {
    if (child.tag() != DW_TAG_inheritance || depth == kMaxBaseDepth) continue;
    if (const Die node = allocated_node_class(index, index.complete(child.type()), depth + 1))
      return node;
  }
  return {};
}

}  // namespace

Die first_type_argument(const Die& type) {
  const std::vector<Die> arguments = type.template_type_arguments();
  return arguments.empty() ? Die() : arguments.front().type();
}

bool is_vector(const Die& type) {
  const std::string_view name = type.name();
  return name.starts_with("vector<") && !name.starts_with("vector<bool,") &&
         name.find("allocator<") != std::string_view::npos &&
         type.number(DW_AT_byte_size) == 3 * kWord && first_type_argument(type);
}

bool is_deque(const Die& type) { return type.name().starts_with("deque<"); }

bool is_node_storage(const Die& type) {
  return (type.name().starts_with("__aligned_buffer<") ||
          type.name().starts_with("__aligned_membuf<")) &&
         first_type_argument(type);
}

Die node_class_of(const LayoutIndex& index, const Die& type) {
  const std::string_view name = type.name().substr(0, type.name().find('<'));
  if (!name.starts_with('_')) return {};
  if (!name.ends_with("iterator")) return allocated_node_class(index, type, 0);
  for (const Die& child : type.children()) {
    if (child.tag() != DW_TAG_typedef) continue;
    Die node = index.complete(child);
    if (layout_kind(node) == LayoutKind::kPointer) node = index.complete(node.type());
    if (is_node_class(node)) return node;
  }
  return {};
}

bool is_base_of(const LayoutIndex& index, const Die& base, const Die& derived, int depth) {
  return depth < kMaxBaseDepth && std::ranges::any_of(derived.children(), [&](const Die& child) {
           if (child.tag() != DW_TAG_inheritance) return false;
           const Die parent = index.complete(child.type());
           return parent.name() == base.peeled().name() ||
                  is_base_of(index, base, parent, depth + 1);
         });
}

}  // namespace microflow
