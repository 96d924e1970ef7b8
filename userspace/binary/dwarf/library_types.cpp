#include "binary/dwarf/library_types.h"

#include <algorithm>
#include <deque>

#include "base/text.h"

namespace microflow {
namespace {

constexpr size_t kMostCases = 256;

std::string_view template_name(const Die& type) {
  return type.name().substr(0, type.name().find('<'));
}

Die type_argument(const Die& type, size_t index) {
  const std::vector<Die> arguments = type.template_type_arguments();
  return index < arguments.size() ? arguments[index].type() : Die();
}

std::optional<uint64_t> value_argument(const Die& type) {
  for (const Die& child : type.children()) {
    if (child.tag() == DW_TAG_template_value_parameter) return child.number(DW_AT_const_value);
  }
  return std::nullopt;
}

bool is_pointer(const Die& type) { return type.tag() == DW_TAG_pointer_type; }

}  // namespace

bool LibraryTypes::is(Names templates) const {
  return die_.name().ends_with('>') && std::ranges::count(templates, template_name(die_)) > 0;
}

std::optional<LibraryTypes::Field> LibraryTypes::find(Names names, const Field& within) {
  constexpr int kMostClasses = 200;
  std::deque<Field> pending = {within};
  for (int seen = 0; !pending.empty() && seen < kMostClasses; ++seen, pending.pop_front()) {
    for (const Die& child : types_.complete(pending.front().type).children()) {
      const auto bits = child.is_field() ? bit_offset_of(child) : std::nullopt;
      if (!bits) continue;
      const Field field{child.type().peeled(), pending.front().bit_offset + *bits,
                        static_cast<uint32_t>(child.number(DW_AT_bit_size).value_or(0))};
      if (std::ranges::count(names, child.name()) > 0) return field;
      if (field.type.is_class()) pending.push_back(field);
    }
  }
  return std::nullopt;
}

Member LibraryTypes::member(const Field& field, std::string name) {
  return {std::move(name), types_.read(field.type, indirections_, depth_), field.bit_offset,
          field.bit_size};
}

TypeId LibraryTypes::element(const Die& type) {
  return types_.read(type, std::max(indirections_ - 1, 0), depth_);
}

TypeId LibraryTypes::character() {
  return types_.add({.kind = TypeKind::kChar, .name = "char", .size = 1});
}

std::optional<Type> LibraryTypes::as_sequence() {
  Type type{.kind = TypeKind::kSequence, .size = die_.number(DW_AT_byte_size).value_or(0)};
  if (is_undescribed_string(die_)) {
    // DWARF lacks the layout of std::string, but libstdc++'s ABI fixes it.
    return Type{.kind = type.kind, .size = 32, .target = character(), .sequence = {0, 8}};
  }
  if (die_.is_rust()) return rust_sequence();
  std::optional<Field> data;
  std::optional<Field> extent;
  if (is({"basic_string"})) {
    data = find({"_M_p"});
    extent = find({"_M_string_length"});
  } else if (is({"basic_string_view", "span"})) {
    data = find({"_M_str", "_M_ptr", "__data", "__data_"});
    extent = find({"_M_len", "_M_extent_value", "__size", "__size_"});
  } else if (is({"vector"})) {
    data = find({"_M_start", "__begin_"});
    extent = find({"_M_finish", "__end_"});
  }
  // In vector<bool> the member of that name is not a pointer, or there is no end.
  if (!data || !is_pointer(data->type)) return std::nullopt;
  type.sequence.data_offset = data->offset();
  if (extent) {
    (is_pointer(extent->type) ? type.sequence.end_offset : type.sequence.count_offset) =
        extent->offset();
  } else if (const auto count = is({"span"}) ? value_argument(die_) : std::nullopt) {
    type.count = *count;
  } else {
    return std::nullopt;
  }
  type.target = element(data->type.type());
  return type;
}

std::optional<Type> LibraryTypes::rust_sequence() {
  const std::string_view name = die_.name();
  const bool is_owned =
      (name == "String" || is({"Vec"})) && qualified_name(die_).starts_with("alloc::");
  if (!is_owned && !starts_with_any(name, {"&", "*", "alloc::boxed::Box<"})) return std::nullopt;
  const auto data = find({is_owned ? "pointer" : "data_ptr"});
  const auto length = find({is_owned ? "len" : "length"});
  if (!data || !length) return std::nullopt;
  const bool is_text = name == "String" || name == "&str" || name == "&mut str" ||
                       name.starts_with("alloc::boxed::Box<str");
  // A struct that ends in a slice has such a pointer too.
  if (!is_text && !is_owned && name.find('[') == std::string_view::npos) return std::nullopt;
  return Type{.kind = TypeKind::kSequence,
              .size = size_of(die_),
              .target = is_text ? character()
                                : element(is_owned ? type_argument(die_, 0) : data->type.type()),
              .sequence = {data->offset(), length->offset()}};
}

Type LibraryTypes::rust_tuple(const Die& type) {
  Type tuple{.kind = TypeKind::kTuple};
  for (const Die& child : type.children()) {
    if (child.is_field())
      tuple.members.push_back(member({child.type(), bit_offset_of(child).value_or(0)}));
  }
  return tuple;
}

// Each variant is a struct that lies over the whole enum. The one without a value of the tag, if
// there is one, keeps its data where the tag is.
std::optional<Type> LibraryTypes::rust_enum(const Die& variants) {
  const Die tag = variants.reference(DW_AT_discr);
  const uint64_t tag_size = tag ? size_of(tag.type().peeled()) : 0;
  if (tag_size > kWord) return std::nullopt;
  Type choice{.kind = TypeKind::kChoice,
              .members = {tag ? member({tag.type(), bit_offset_of(tag).value_or(0)}) : Member()}};
  std::optional<Member> otherwise;
  for (const Die& variant : variants.children()) {
    if (variant.tag() != DW_TAG_variant || variant.children().empty()) continue;
    if (choice.members.size() > kMostCases) return std::nullopt;
    const Die holder = variant.children().front();
    Member shown{std::string(holder.name())};
    std::vector<Die> fields = holder.type().children();
    std::erase_if(fields, [](const Die& each) { return !each.is_field(); });
    if (fields.size() == 1 && fields.front().name() == "__0") {
      shown =
          member({fields.front().type(), bit_offset_of(fields.front()).value_or(0)}, shown.name);
    } else if (!fields.empty()) {
      shown.type = fields.front().name() == "__0" ? types_.add(rust_tuple(holder.type()))
                                                  : member({holder.type()}).type;
    }
    if (const auto value = variant.number(DW_AT_discr_value); value && tag_size > 0) {
      choice.enumerators.push_back(
          {"", static_cast<int64_t>(*value & ~uint64_t{0} >> (64 - 8 * tag_size))});
      choice.members.push_back(std::move(shown));
    } else {
      otherwise = std::move(shown);
    }
  }
  if (otherwise) choice.members.push_back(std::move(*otherwise));
  return choice;
}

std::optional<Type> LibraryTypes::rust_meaning() {
  for (const Die& child : die_.children()) {
    if (child.tag() == DW_TAG_variant_part) return rust_enum(child);
  }
  if (die_.name().starts_with('(')) return rust_tuple(die_);
  if (is({"HashMap", "HashSet"})) return size_only({"items"});
  if (is({"BTreeMap", "BTreeSet"})) return size_only({"length"});
  if (is({"VecDeque", "LinkedList"})) return size_only({"len"});
  return std::nullopt;
}

// libc++ keeps a short string inside the object. Up to version 14, the lowest bit of the byte that
// has its length says which it is; later that is a bit-field.
std::optional<Type> LibraryTypes::short_or_long_string() {
  const auto long_form = find({"__l"});
  const auto short_form = find({"__s"});
  if (!long_form || !short_form) return std::nullopt;
  const auto data = find({"__data_"}, *long_form);
  const auto size = find({"__size_"}, *long_form);
  const auto short_data = find({"__data_"}, *short_form);
  auto short_size = find({"__size_"}, *short_form);
  auto is_long = find({"__is_long_"}, *short_form);
  if (!data || !size || !short_data || !short_size || size_of(data->type.type().peeled()) != 1)
    return std::nullopt;
  if (!is_long) {
    // With the alternative layout, the length is last and the flag is its highest bit.
    const bool is_last = short_size->offset() > 0;
    is_long = {short_size->type, short_size->bit_offset + (is_last ? 7 : 0), 1};
    short_size = {short_size->type, short_size->bit_offset + (is_last ? 0 : 1), 7};
  }
  const TypeId outside = types_.add({.kind = TypeKind::kSequence,
                                     .target = character(),
                                     .sequence = {data->offset(), size->offset()}});
  const TypeId inside = types_.add({.kind = TypeKind::kInlineText,
                                    .members = {member(*short_size)},
                                    .sequence = {short_data->offset()}});
  return Type{.kind = TypeKind::kChoice,
              .members = {member(*is_long), {"", inside}, {"", outside}},
              .enumerators = {{"", 0}}};
}

std::optional<Type> LibraryTypes::flagged(Names flag, Names value, Member otherwise) {
  const auto has_value = find(flag);
  const auto held = find(value);
  if (!has_value || !held) return std::nullopt;
  return Type{.kind = TypeKind::kChoice,
              .members = {member(*has_value), member(*held), std::move(otherwise)},
              .enumerators = {{"", 1}, {"", 0}}};
}

// Both libraries nest unions, each of one alternative and the rest.
std::optional<Type> LibraryTypes::variant() {
  const auto index = find({"_M_index", "__index", "__index_"});
  auto rest = find({"_M_u", "__data", "__data_"});
  if (!index || !rest) return std::nullopt;
  Type choice{.kind = TypeKind::kChoice, .members = {member(*index)}};
  for (; rest && choice.members.size() < kMostCases; rest = find({"_M_rest", "__tail"}, *rest)) {
    const auto first = find({"_M_first", "__head"}, *rest);
    if (!first) break;
    const Die type = type_argument(types_.complete(first->type), 0);
    if (!type) return std::nullopt;
    choice.enumerators.push_back({"", std::ssize(choice.enumerators)});
    choice.members.push_back(member({type, first->bit_offset}));
  }
  return choice.enumerators.empty() ? std::nullopt : std::optional(choice);
}

// Each element is in a base class whose first template argument is its position.
void LibraryTypes::add_tuple_elements(const Field& part, int depth,
                                      std::map<uint64_t, Member>& elements) {
  const Die type = types_.complete(part.type);
  if (template_name(type) == "_Head_base" || template_name(type) == "__tuple_leaf") {
    const auto position = value_argument(type);
    if (const Die held = type_argument(type, 0); position && held)
      elements[*position] = member({held, part.bit_offset});
    return;
  }
  for (const Die& child : depth < 64 ? type.children() : std::vector<Die>()) {
    if (const auto bits = child.is_field() ? bit_offset_of(child) : std::nullopt)
      add_tuple_elements({child.type(), part.bit_offset + *bits}, depth + 1, elements);
  }
}

// The nodes' own types are often left out of DWARF, but each library's ABI fixes their layout.
std::optional<Type> LibraryTypes::nodes() {
  const bool is_list = is({"list"});
  const bool is_tree = !is_list && !die_.name().starts_with("unordered_");
  const auto size = find({"_M_size", "_M_node_count", "_M_element_count"});
  const bool is_gnu = size.has_value();
  const auto count = is_gnu ? size : find({"__size_alloc_", "__pair3_", "__p2_", "__size_"});
  const auto first = is_gnu ? find({is_list   ? "_M_next"
                                    : is_tree ? "_M_left"
                                              : "_M_before_begin"})
                            : find({"__next_", "__begin_node_", "__p1_", "__first_node_"});
  if (!count || !first) return std::nullopt;
  Type type{.kind = TypeKind::kNodes, .sequence = {first->offset(), count->offset()}};
  const bool has_pairs = template_name(die_).ends_with("map");
  const Die key = types_.complete(type_argument(die_, 0));
  const Die mapped = has_pairs ? types_.complete(type_argument(die_, 1)) : key;
  const auto is_known = [](const Die& each) {
    return each && (!each.has_own(DW_AT_declaration) || is_undescribed_string(each));
  };
  if (!is_known(key) || !is_known(mapped)) return type;
  const auto size_in_node = [](const Die& each) {
    return is_undescribed_string(each) ? 32 : size_of(each);
  };
  type.target = element(key);
  if (has_pairs) {
    const uint64_t offset = round_up(size_in_node(key), types_.alignment_of(mapped));
    type.target = types_.add({.kind = TypeKind::kTuple,
                              .size = offset + size_in_node(mapped),
                              .members = {{"", type.target}, {"", element(mapped), 8 * offset}}});
  }
  if (is_tree) {
    type.node = is_gnu ? NodeLayout{32, 24, true, 16, 8} : NodeLayout{25, 8, true, 0, 16};
  } else {
    type.node = {is_gnu && !is_list ? 8U : 16U, !is_gnu && is_list ? 8U : 0U};
  }
  type.node.value =
      round_up(type.node.value, std::max(types_.alignment_of(key), types_.alignment_of(mapped)));
  return type;
}

std::optional<Type> LibraryTypes::deque() {
  const auto start = find({"_M_start"});
  const auto finish = find({"_M_finish"});
  if (!start || !finish) return size_only({"__size_"});
  const auto current = find({"_M_cur"}, *start);
  if (!current) return std::nullopt;
  return Type{.kind = TypeKind::kDeque,
              .target = element(current->type.type()),
              .sequence = {start->offset(), {}, finish->offset()}};
}

std::optional<Type> LibraryTypes::size_only(Names names) {
  const auto size = find(names);
  if (!size) return std::nullopt;
  return Type{.kind = TypeKind::kNodes, .sequence = {0, size->offset()}};
}

std::optional<Type> LibraryTypes::wrapper(const std::optional<Field>& inner) {
  if (!inner) return std::nullopt;
  return Type{.kind = TypeKind::kChoice, .members = {{}, member(*inner)}};
}

std::optional<Type> LibraryTypes::meaning() {
  if (die_.is_rust()) return rust_meaning();
  if (is({"basic_string"})) return short_or_long_string();
  if (is({"optional"}))
    return flagged({"_M_engaged", "__engaged_"}, {"_M_value", "__val_"}, {"nullopt"});
  if (const auto error = is({"expected"}) ? find({"_M_unex", "__unex_"}) : std::nullopt)
    return flagged({"_M_has_value", "__has_val_"}, {"_M_val", "__val_"},
                   member(*error, "unexpected"));
  if (is({"variant"})) return variant();
  if (is({"list", "map", "multimap", "set", "multiset", "unordered_map", "unordered_multimap",
          "unordered_set", "unordered_multiset"}))
    return nodes();
  if (is({"deque"})) return deque();
  if (is({"array"})) return wrapper(find({"_M_elems", "__elems_"}));
  if (is({"shared_ptr"})) return wrapper(find({"_M_ptr", "__ptr_"}));
  if (is({"queue", "stack", "priority_queue"}) && qualified_name(die_).starts_with("std::"))
    return wrapper(find({"c"}));
  if (!is({"tuple", "unique_ptr"})) return std::nullopt;
  std::map<uint64_t, Member> elements;
  add_tuple_elements({die_}, 0, elements);
  if (is({"unique_ptr"})) {
    if (elements.contains(0)) return Type{.kind = TypeKind::kChoice, .members = {{}, elements[0]}};
    const auto held = find({"__ptr_"});
    return wrapper(held && held->type.is_class() ? find({"__value_"}, *held) : held);
  }
  if (elements.empty() || elements.rbegin()->first + 1 != elements.size()) return std::nullopt;
  Type tuple{.kind = TypeKind::kTuple};
  for (auto& [position, each] : elements) tuple.members.push_back(std::move(each));
  return tuple;
}

}  // namespace microflow
