#include "binary/debug_info.h"

#include <cstdlib>
#include <functional>

namespace microflow {
namespace {

constexpr int kMaxNesting = 128;

void for_each_range(const Die& die, const std::function<void(uint64_t, uint64_t)>& visit) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(die.raw(), next, &base, &start, &end)) > 0;) {
    // The linker points at address 0 for code that it has dropped.
    if (start != 0) visit(start, end);
  }
}

bool is_scope(const Die& die) { return die.tag() == DW_TAG_namespace || die.is_class(); }

Die find_variable(const Die& scope, uint64_t address, int depth) {
  for (const Die& child : depth > kMaxNesting ? std::vector<Die>() : scope.children()) {
    if (child.tag() == DW_TAG_namespace) {
      if (const Die found = find_variable(child, address, depth + 1)) return found;
    }
    auto location = child.tag() == DW_TAG_variable ? child.attribute(DW_AT_location) : std::nullopt;
    Dwarf_Op* steps = nullptr;
    size_t count = 0;
    if (!location || dwarf_getlocation(&*location, &steps, &count) != 0 || count != 1) continue;
    Dwarf_Addr found = steps->number;
    Dwarf_Attribute indexed;
    if (steps->atom != DW_OP_addr && (dwarf_getlocation_attr(&*location, steps, &indexed) != 0 ||
                                      dwarf_formaddr(&indexed, &found) != 0))
      continue;
    if (found == address) return child;
  }
  return {};
}

uint64_t hash_of_name(const std::string& name) { return std::hash<std::string>()(name); }

}  // namespace

DebugInfo::DebugInfo(const Object& object) {
  // libdw gets its own handles, since it decompresses sections in place.
  if (!object.dwarf_file().has_dwarf()) return;
  dwarf_.reset(dwarf_begin(object.dwarf_file().fd(), DWARF_C_READ));
  if (!dwarf_) return;
  if (const auto& shared = object.debug_files().shared) {
    shared_.reset(dwarf_begin(shared->fd(), DWARF_C_READ));
    if (shared_) dwarf_setalt(dwarf_.get(), shared_.get());
  }
  // libdw would take whatever file has the name, without checking that it is the right one.
  if (!shared_ && object.dwarf_file().find_section(".gnu_debugaltlink") != nullptr) {
    dwarf_.reset();
    return;
  }
  for (Dwarf* dwarf : {dwarf_.get(), shared_.get()}) {
    uint8_t kind = 0;
    Dwarf_Die outer;
    Dwarf_Die split;
    for (Dwarf_CU* unit = nullptr;
         dwarf_get_units(dwarf, unit, &unit, nullptr, &kind, &outer, &split) == 0;) {
      if (!Die(outer)) continue;
      for_each_range(Die(outer), [&](uint64_t start, uint64_t end) {
        unit_ranges_.emplace(start, std::pair(end, units_.size()));
      });
      units_.push_back({Die(kind == DW_UT_skeleton ? split : outer)});
    }
  }
}

void DebugInfo::index_functions(const Die& scope, int depth) {
  if (depth > kMaxNesting) return;
  for (const Die& child : scope.children()) {
    const bool is_function = child.tag() == DW_TAG_subprogram;
    if (is_function) {
      for_each_range(child, [&](uint64_t start, uint64_t) { functions_.emplace(start, child); });
    }
    // Lambdas and local classes are inside functions.
    if (is_function || is_scope(child) || child.tag() == DW_TAG_lexical_block) {
      index_functions(child, depth + 1);
    }
  }
}

Die DebugInfo::variable_at(uint64_t address) {
  if (!can_scan()) return {};
  for (const Unit& unit : units_) {
    if (const Die found = find_variable(unit.die, address, 0)) return found;
  }
  return {};
}

Die DebugInfo::function_at(uint64_t address, std::string_view symbol) {
  // Each unit that has a copy of an inline function claims the one that the linker kept.
  auto range = unit_ranges_.upper_bound(address);
  for (int step = 0; step < 16 && range != unit_ranges_.begin(); ++step) {
    const auto [end, index] = (--range)->second;
    if (address < end && !std::exchange(units_[index].is_indexed, true)) {
      index_functions(units_[index].die, 0);
    }
  }
  symbol = symbol.substr(0, symbol.find('.'));
  const auto [first, last] = functions_.equal_range(address);
  for (auto each = first; each != last; ++each) {
    if (each->second.linkage_name() == symbol || each->second.name() == symbol) return each->second;
  }
  return first != last ? first->second : Die();
}

std::vector<std::string> DebugInfo::source_files(const Die& function) {
  std::vector<std::string> files;
  if (!function) return files;
  const Die unit = function.unit();
  const auto add = [&](std::string_view name) {
    const std::string_view directory = name.starts_with('/') ? "" : unit.text(DW_AT_comp_dir);
    if (name.empty() || name == "<artificial>") return;
    files.push_back(std::string(directory) + (directory.empty() ? "" : "/") + std::string(name));
  };
  add(unit.name());
  // libdw 0.188 asserts when it is asked this of a split unit.
  uint8_t kind = 0;
  dwarf_cu_info(unit.raw()->cu, nullptr, &kind, nullptr, nullptr, nullptr, nullptr, nullptr);
  const char* declared_in = kind == DW_UT_split_compile ? nullptr : dwarf_decl_file(function.raw());
  if (declared_in != nullptr) add(declared_in);
  return files;
}

DebugInfo::FunctionKey DebugInfo::key_of(const Die& function) {
  if (!function.linkage_name().empty()) return {function.linkage_name(), 0};
  return {function.name(), function.number(DW_AT_decl_line).value_or(0)};
}

bool DebugInfo::can_scan() const {
  return units_.empty() || !units_.back().die ||
         dwarf_dieoffset(units_.back().die.raw()) <= kMaxScanSize;
}

void DebugInfo::scan(const Die& scope, const std::string& prefix, int depth) {
  if (depth > kMaxNesting) return;
  for (const Die& child : scope.children()) {
    const int tag = child.tag();
    // GCC describes a function that it has split in two as inlined into itself.
    if (tag == DW_TAG_inlined_subroutine &&
        (child.number(DW_AT_call_line) != child.number(DW_AT_decl_line) ||
         key_of(child) != key_of(scope))) {
      ++inlined_[key_of(child)];
    }
    if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine ||
        tag == DW_TAG_lexical_block) {
      if (!child.has_own(DW_AT_declaration)) scan(child, "(local)::", depth + 1);
    } else if (is_scope(child)) {
      const std::string name = prefix + std::string(child.name());
      if (child.is_class() && !child.has_own(DW_AT_declaration) && !child.name().empty()) {
        Die& known = definitions_.try_emplace(hash_of_name(name), child).first->second;
        if (known.number(DW_AT_byte_size) != child.number(DW_AT_byte_size)) known = {};
      }
      scan(child, name + "::", depth + 1);
    }
  }
}

void DebugInfo::scan_once() {
  if (std::exchange(is_scanned_, true) || !can_scan()) return;
  for (const Unit& unit : units_) scan(unit.die, "", 0);
}

size_t DebugInfo::inlined_count(const Die& function) {
  if (!function) return 0;
  scan_once();
  const auto found = inlined_.find(key_of(function));
  return found == inlined_.end() ? 0 : found->second;
}

std::map<std::string, size_t> DebugInfo::inlined_counts() {
  scan_once();
  std::map<std::string, size_t> counts;
  for (const auto& [key, count] : inlined_) counts[std::string(key.first)] += count;
  return counts;
}

Die DebugInfo::definition_of(const Die& declaration) {
  scan_once();
  if (definitions_.empty()) return {};
  const auto found = definitions_.find(hash_of_name(qualified_name(declaration)));
  return found == definitions_.end() ? Die() : found->second;
}

std::string qualified_name(const Die& die) {
  std::string name(die.name());
  Dwarf_Die* scopes = nullptr;
  const int count = dwarf_getscopes_die(die.raw(), &scopes);
  const std::unique_ptr<Dwarf_Die, decltype(&std::free)> owner(scopes, &std::free);
  for (int index = 1; index < count && is_scope(Die(scopes[index])); ++index) {
    name.insert(0, std::string(Die(scopes[index]).name()) + "::");
  }
  return name;
}

}  // namespace microflow
