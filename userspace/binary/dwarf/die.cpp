#include "binary/dwarf/die.h"

#include <fmt/core.h>

namespace microflow {
namespace {

// Limits how many references are followed, because damaged DWARF can contain cycles.
constexpr int kMaxChain = 32;

}  // namespace

std::optional<Dwarf_Attribute> Die::attribute(unsigned attribute) const {
  Dwarf_Attribute found;
  if (!*this || dwarf_attr_integrate(&die_, attribute, &found) == nullptr) return std::nullopt;
  return found;
}

std::string_view Die::text(unsigned attribute) const {
  auto found = this->attribute(attribute);
  const char* text = found ? dwarf_formstring(&*found) : nullptr;
  return text != nullptr ? text : "";
}

std::string_view Die::linkage_name() const {
  const std::string_view name = text(DW_AT_linkage_name);
  return name.empty() ? text(DW_AT_MIPS_linkage_name) : name;
}

std::optional<uint64_t> Die::number(unsigned attribute) const {
  auto found = this->attribute(attribute);
  Dwarf_Word value = 0;
  if (!found || dwarf_formudata(&*found, &value) != 0) return std::nullopt;
  return value;
}

bool Die::flag(unsigned attribute) const {
  auto found = this->attribute(attribute);
  bool value = false;
  return found && dwarf_formflag(&*found, &value) == 0 && value;
}

Die Die::reference(unsigned attribute) const {
  auto found = this->attribute(attribute);
  Dwarf_Die target;
  return found && dwarf_formref_die(&*found, &target) != nullptr ? Die(target) : Die();
}

Die Die::declaration() const {
  constexpr int kLongestChain = 8;
  Die die = *this;
  for (int step = 0; step < kLongestChain; ++step) {
    const bool has_origin = die.has_own(DW_AT_abstract_origin);
    if (!has_origin && !die.has_own(DW_AT_specification)) break;
    die = die.reference(has_origin ? DW_AT_abstract_origin : DW_AT_specification);
  }
  return die;
}

Die Die::unit() const {
  Dwarf_Die unit;
  return *this && dwarf_diecu(&die_, &unit, nullptr, nullptr) != nullptr ? Die(unit) : Die();
}

std::string_view Die::file() const {
  // libdw 0.188 fails an assertion if dwarf_decl_file() is called for a split unit.
  uint8_t kind = 0;
  dwarf_cu_info(die_.cu, nullptr, &kind, nullptr, nullptr, nullptr, nullptr, nullptr);
  const bool is_split = kind == DW_UT_split_compile || kind == DW_UT_split_type;
  const char* file = *this && !is_split ? dwarf_decl_file(&die_) : nullptr;
  return file != nullptr ? file : "";
}

std::vector<Die> Die::template_type_arguments() const {
  std::vector<Die> arguments;
  for (const Die& child : children()) {
    const bool is_pack = child.tag() == DW_TAG_GNU_template_parameter_pack;
    for (const Die& each : is_pack ? child.children() : std::vector{child}) {
      if (each.tag() == DW_TAG_template_type_parameter) arguments.push_back(each);
    }
  }
  return arguments;
}

std::vector<Die> Die::children() const {
  std::vector<Die> children;
  Dwarf_Die child;
  for (int status = *this ? dwarf_child(&die_, &child) : 1; status == 0;
       status = dwarf_siblingof(&child, &child)) {
    children.emplace_back(child);
  }
  return children;
}

Die Die::peeled() const {
  Die die = *this;
  for (int step = 0; step < kMaxChain; ++step) {
    const int tag = die.tag();
    if (die.has_own(DW_AT_signature)) {
      die = die.reference(DW_AT_signature);
    } else if (tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
               tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type) {
      die = die.type();
    } else {
      return die;
    }
  }
  return {};
}

bool Die::is_class() const {
  return tag() == DW_TAG_structure_type || tag() == DW_TAG_class_type || tag() == DW_TAG_union_type;
}

bool Die::is_field() const {
  return tag() == DW_TAG_inheritance || (tag() == DW_TAG_member && !has_own(DW_AT_declaration));
}

std::string Die::type_name(int depth) const {
  if (!*this) return "void";
  if (depth > kMaxChain) return "?";
  if (has_own(DW_AT_signature)) return reference(DW_AT_signature).type_name(depth + 1);
  const auto inner = [&] { return type().type_name(depth + 1); };
  switch (tag()) {
    case DW_TAG_pointer_type: return inner() + "*";
    case DW_TAG_reference_type: return inner() + "&";
    case DW_TAG_rvalue_reference_type: return inner() + "&&";
    case DW_TAG_array_type: return inner() + "[]";
    case DW_TAG_subroutine_type: return fmt::format("{}(...)", inner());
    case DW_TAG_const_type:
      return type().tag() == DW_TAG_pointer_type ? inner() : "const " + inner();
    case DW_TAG_volatile_type:
    case DW_TAG_restrict_type:
    case DW_TAG_atomic_type: return inner();
    default: return name().empty() ? "(anonymous)" : std::string(name());
  }
}

}  // namespace microflow
