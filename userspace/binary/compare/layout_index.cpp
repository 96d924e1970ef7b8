#include "binary/compare/layout_index.h"

#include <algorithm>
#include <cctype>
#include <set>
#include <utility>

#include "base/text.h"

namespace microflow {
namespace {

constexpr int kMaxScopeDepth = 128;

uint64_t extend_hash(uint64_t hash, std::string_view text) {
  return (hash ^ (hash >> 29U)) * 0x9e3779b97f4a7c15 + std::hash<std::string_view>()(text);
}

bool is_user_type(const Die& die) { return die.is_class() || die.tag() == DW_TAG_enumeration_type; }

// Summarises a type's size and members, well enough to tell apart two types of the same name.
std::string outline_of(const Die& type) {
  std::string outline = std::to_string(type.number(DW_AT_byte_size).value_or(0));
  for (const Die& child : type.children()) {
    if (!child.is_field() && child.tag() != DW_TAG_enumerator) continue;
    outline.append(" ").append(child.name());
    outline += std::to_string(child.number(DW_AT_data_member_location).value_or(0));
  }
  return outline;
}

std::optional<uint64_t> fixed_address_of(const Die& variable) {
  auto location =
      variable.has_own(DW_AT_location) ? variable.attribute(DW_AT_location) : std::nullopt;
  Dwarf_Op* steps = nullptr;
  size_t count = 0;
  if (!location || dwarf_getlocation(&*location, &steps, &count) != 0) return std::nullopt;
  const bool is_thread_local = count == 2 && (steps[1].atom == DW_OP_form_tls_address ||
                                              steps[1].atom == DW_OP_GNU_push_tls_address);
  if (count != 1 && !is_thread_local) return std::nullopt;
  if (steps->atom == DW_OP_addrx || steps->atom == DW_OP_GNU_addr_index) {
    Dwarf_Attribute indexed;
    Dwarf_Addr address = 0;
    const bool is_known = dwarf_getlocation_attr(&*location, steps, &indexed) == 0 &&
                          dwarf_formaddr(&indexed, &address) == 0;
    return is_known ? std::optional(address) : std::nullopt;
  }
  // The linker gives address 0 to data that it has discarded.
  const bool is_direct = steps->atom == DW_OP_addr && steps->number != 0;
  return is_direct || is_thread_local ? std::optional(steps->number) : std::nullopt;
}

}  // namespace

std::string portable_spelling(std::string_view name) {
  const auto is_in_word = [](unsigned char each) { return std::isalnum(each) != 0 || each == '_'; };
  std::string spelling;
  std::string sign;  // GCC writes "long unsigned int", and clang "unsigned long"
  std::string_view previous;
  while (!name.empty()) {
    const size_t length = std::ranges::find_if_not(name, is_in_word) - name.begin();
    std::string_view word = name.substr(0, std::max<size_t>(length, 1));
    name.remove_prefix(word.size());
    if (word == " " || word == "const" || word == "volatile") continue;
    if (word == "unsigned") {
      sign = "+";
      continue;
    }
    if (std::isdigit(static_cast<unsigned char>(word[0])) != 0) {
      word = word.substr(0, word.find_first_of("uUlL"));
    }
    if (length == 0) spelling += std::exchange(sign, "");
    if (word != "int" || (previous != "long" && previous != "short")) spelling += word;
    previous = word;
  }
  return spelling + sign;
}

Die origin_of(Die die) {
  for (int step = 0; step < 4 && die.has_own(DW_AT_abstract_origin); ++step) {
    die = die.reference(DW_AT_abstract_origin);
  }
  return die;
}

LayoutIndex::LayoutIndex(const Die& entry, bool reads_all_units)
    : entry_unit_(origin_of(entry).unit()) {
  scan(entry_unit_, {}, 0);
  Dwarf* own = dwarf_cu_getdwarf(entry.raw()->cu);
  for (Dwarf* dwarf : {own, dwarf_getalt(own)}) {
    Dwarf_Die root;
    for (Dwarf_CU* unit = nullptr;
         reads_all_units &&
         dwarf_get_units(dwarf, unit, &unit, nullptr, nullptr, &root, nullptr) == 0;) {
      if (Die(root).identity() != entry_unit_.identity()) scan(Die(root), {}, 0);
    }
  }
  link_derived_classes();
}

LayoutIndex::Name LayoutIndex::nested_name(const Name& scope, std::string_view own) {
  const auto mentions = [&](const char* text) { return own.find(text) != std::string_view::npos; };
  return {own, extend_hash(scope.exact, own), extend_hash(scope.portable, portable_spelling(own)),
          scope.is_private || own.empty() || mentions("anonymous") || mentions("lambda")};
}

void LayoutIndex::scan(const Die& scope, const Name& scope_name, int depth) {
  if (depth > kMaxScopeDepth) return;
  for (const Die& child : scope.children()) {
    const int tag = child.tag();
    if (tag == DW_TAG_variable) {
      add_variable(child);
    } else if (tag == DW_TAG_inheritance) {
      inheritances_.emplace_back(scope, child.type().peeled());
    } else if (tag == DW_TAG_lexical_block) {
      scan(child, scope_name, depth + 1);
    } else if (tag == DW_TAG_namespace) {
      scan(child, nested_name(scope_name, child.name()), depth + 1);
    } else if (tag == DW_TAG_subprogram && dwarf_haschildren(child.raw()) > 0) {
      // Local types are named without the function's enclosing scopes, because compilers differ in
      // which scope they put the function's definition.
      if (child.has_own(DW_AT_declaration)) continue;
      scan(child, nested_name(nested_name({}, ""), child.name()), depth + 1);
    } else if (tag == DW_TAG_typedef) {
      const Die type = child.type();
      if (is_user_type(type) && type.name().empty() && !type.has_own(DW_AT_signature)) {
        add_type(type, nested_name(scope_name, child.name()));
      }
    } else if (is_user_type(child)) {
      // A type unit defines a nested type outside its scope, and refers to a declaration there.
      const Name* declared = find_name(child.reference(DW_AT_specification));
      const Name name =
          declared != nullptr ? *declared : nested_name(scope_name, child.peeled().name());
      scan(child, name.own.empty() ? name : add_type(child, name), depth + 1);
    }
  }
}

LayoutIndex::Name LayoutIndex::add_type(const Die& type, const Name& name) {
  const bool is_new = names_.try_emplace(type.identity(), name).second;
  if (is_new && !type.has_own(DW_AT_declaration) && !type.has_own(DW_AT_signature)) {
    definitions_[name.portable].push_back(type);
  }
  return name;
}

void LayoutIndex::add_variable(const Die& variable) {
  const auto address = fixed_address_of(variable);
  if (address && variable.type()) variables_.emplace(*address, variable);
}

void LayoutIndex::link_derived_classes() {
  std::set<std::pair<uint64_t, uint64_t>> linked;
  for (const auto& [type, base] : std::exchange(inheritances_, {})) {
    const Name* name = find_name(type);
    const Name* base_name = find_name(base);
    if (name == nullptr || base_name == nullptr) continue;
    // Every unit that uses a class has its own copy of the definition. Keep only one.
    if (linked.emplace(name->exact, base_name->exact).second || name->is_private) {
      derived_[base_name->exact].push_back(type);
    }
  }
}

const LayoutIndex::Name* LayoutIndex::find_name(const Die& type) const {
  const auto found = names_.find(type.identity());
  return found != names_.end() ? &found->second : nullptr;
}

std::string_view LayoutIndex::name_of(const Die& type) const {
  const Name* name = find_name(type);
  return name != nullptr ? name->own : type.name();
}

// Returns a name for the compilation unit that is stable between builds. Directories are dropped,
// and the unit of the entry function gets a fixed label in case its file has been renamed.
std::string_view LayoutIndex::unit_label(const Die& die) const {
  return die.unit().identity() == entry_unit_.identity() ? "/" : base_name(die.unit().name());
}

std::vector<Die> LayoutIndex::definitions_named(const Name& name) const {
  const auto found = definitions_.find(name.portable);
  return found != definitions_.end() ? found->second : std::vector<Die>();
}

std::vector<Die> LayoutIndex::in_unit(std::vector<Die> types, std::string_view label) const {
  std::erase_if(types, [&](const Die& type) { return unit_label(type) != label; });
  return types;
}

bool LayoutIndex::are_one_type(const std::vector<Die>& definitions) const {
  if (definitions.size() <= 1) return !definitions.empty();
  const std::string outline = outline_of(definitions[0]);
  return std::ranges::all_of(definitions, [&](const Die& each) {
    return !find_name(each)->is_private && outline_of(each) == outline;
  });
}

bool LayoutIndex::has_definitions(const Die& declaration) const {
  const Name* name = find_name(declaration);
  return name != nullptr && std::ranges::any_of(definitions_named(*name), [&](const Die& each) {
           return find_name(each)->exact == name->exact;
         });
}

Die LayoutIndex::complete(const Die& type) const {
  const Die die = type.peeled();
  const Name* name = die.has_own(DW_AT_declaration) ? find_name(die) : nullptr;
  if (name == nullptr || name->is_private) return die;
  const auto [known, is_new] = completed_.try_emplace(name->exact);
  if (is_new) {
    std::vector<Die> found = definitions_named(*name);
    std::erase_if(found, [&](const Die& each) { return find_name(each)->exact != name->exact; });
    if (are_one_type(found)) known->second = found[0];
  }
  return known->second ? known->second : die;
}

std::vector<Die> LayoutIndex::derived_from(const Die& base) const {
  const Name* name = find_name(base);
  const auto found = name != nullptr ? derived_.find(name->exact) : derived_.end();
  return found != derived_.end() ? found->second : std::vector<Die>();
}

Die LayoutIndex::counterpart(const LayoutIndex& other, const Die& type) const {
  const Name* name = other.find_name(type);
  if (name == nullptr) return {};
  const std::vector<Die> ours = definitions_named(*name);
  const std::vector<Die> theirs = other.definitions_named(*name);
  const std::string_view label = other.unit_label(type);
  const std::vector<Die> nearby = in_unit(ours, label);
  if (nearby.size() == 1 && other.in_unit(theirs, label).size() == 1) return nearby[0];
  return are_one_type(ours) && other.are_one_type(theirs) ? ours[0] : Die();
}

std::vector<Die> LayoutIndex::variables_at(uint64_t address) const {
  std::vector<Die> found;
  for (auto [each, end] = variables_.equal_range(address); each != end; ++each) {
    found.push_back(each->second);
  }
  return found;
}

}  // namespace microflow
