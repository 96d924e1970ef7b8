#include "binary/dwarf/debug_info.h"

#include <cstdlib>
#include <filesystem>
#include <functional>

#include "base/error.h"
#include "base/text.h"

namespace microflow {
namespace {

constexpr int kMaxNesting = 128;

void for_each_range(const Die& die, const std::function<void(uint64_t, uint64_t)>& visit) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(die.raw(), next, &base, &start, &end)) > 0;) {
    // The linker gives address 0 to code that it has discarded.
    if (start != 0) visit(start, end);
  }
}

bool is_scope(const Die& die) { return die.tag() == DW_TAG_namespace || die.is_class(); }

bool has_code(const Die& die) {
  const int tag = die.tag();
  return (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine ||
          tag == DW_TAG_lexical_block) &&
         !die.has_own(DW_AT_declaration);
}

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

// As a demangled symbol has it.
std::string scope_name(const Die& scope) {
  const bool is_anonymous = scope.name().empty() && scope.tag() == DW_TAG_namespace;
  return std::string(is_anonymous ? "(anonymous namespace)" : scope.name());
}

uint64_t hash_of_name(const std::string& name) { return std::hash<std::string>()(name); }

}  // namespace

DebugInfo::DebugInfo(const Object& object) : file_(object.shared_file()) {
  try {
    if (object.dwarf_file().has_dwarf()) open(object);
  } catch (const Error& error) {
    problem_ = fmt::format("The debug information in {} is not used: {}.",
                           object.dwarf_file().path(), error.what());
  }
}

void DebugInfo::open(const Object& object) {
  const DebugFiles& files = object.debug_files();
  // libdw would load any file of that name, without checking that it belongs to this build.
  if (!files.shared && object.dwarf_file().find_section(".gnu_debugaltlink") != nullptr)
    fail("dwz has moved a part of it to a file that was not found; give --debug-dir");
  std::optional<DwarfPackage> package;
  try {
    if (files.package) package.emplace(*files.package);
  } catch (const Error& error) {
    problem_ = fmt::format("The debug information in {} is not used: {}.", files.package->path(),
                           error.what());
  }
  dwarf_.emplace(object.dwarf_file(), package.has_value());
  if (files.shared) dwarf_setalt(dwarf_->get(), shared_.emplace(*files.shared).get());
  add_units(*dwarf_, package);
  if (shared_) add_units(*shared_, std::nullopt);
}

void DebugInfo::add_units(const DwarfFile& dwarf, const std::optional<DwarfPackage>& package) {
  uint8_t kind = 0;
  Dwarf_Die raw;
  for (Dwarf_CU* unit = nullptr;
       dwarf_get_units(dwarf.get(), unit, &unit, nullptr, &kind, &raw, nullptr) == 0;) {
    const Die outer(raw);
    if (!outer) continue;
    for_each_range(outer, [&](uint64_t start, uint64_t end) {
      unit_ranges_.emplace(start, std::pair(end, units_.size()));
    });
    Die die = outer;
    if (kind == DW_UT_skeleton) {
      die = package ? package->open_unit(dwarf, outer) : Die();
      if (!die)
        dwarf_cu_info(unit, nullptr, nullptr, nullptr, die.raw(), nullptr, nullptr, nullptr);
    }
    if (!die && problem_.empty()) {
      problem_ = fmt::format(
          "Its debug information was split into files such as {}, and neither that nor a .dwp "
          "package of this build was found.",
          outer.text(outer.has_own(DW_AT_dwo_name) ? DW_AT_dwo_name : DW_AT_GNU_dwo_name));
    }
    units_.push_back({die});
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
  // Every unit that had a copy of an inline function claims the address of the copy that the linker
  // kept, so several units may cover the address.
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
  add(function.file());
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

// GCC describes a function that it has split in two as inlined into itself.
bool DebugInfo::is_inlined_call(const Die& die, const Die& parent) {
  return die.tag() == DW_TAG_inlined_subroutine &&
         (die.number(DW_AT_call_line) != die.number(DW_AT_decl_line) ||
          key_of(die) != key_of(parent));
}

void DebugInfo::scan(const Die& scope, size_t unit, const std::string& prefix, int depth) {
  if (depth > kMaxNesting) return;
  for (const Die& child : scope.children()) {
    if (is_inlined_call(child, scope)) {
      Inlining& inlining = inlined_.try_emplace(key_of(child), Inlining{child}).first->second;
      ++inlining.count;
      inlining.units.insert(unit);
    }
    if (has_code(child)) {
      scan(child, unit, "(local)::", depth + 1);
    } else if (is_scope(child)) {
      const std::string name = prefix + scope_name(child);
      if (child.is_class() && !child.has_own(DW_AT_declaration) && !child.name().empty()) {
        Die& known = definitions_.try_emplace(hash_of_name(name), child).first->second;
        if (known.number(DW_AT_byte_size) != child.number(DW_AT_byte_size)) known = {};
      }
      scan(child, unit, name + "::", depth + 1);
    }
  }
}

void DebugInfo::scan_once() {
  if (std::exchange(is_scanned_, true) || !can_scan()) return;
  for (size_t unit = 0; unit < units_.size(); ++unit) scan(units_[unit].die, unit, "", 0);
}

size_t DebugInfo::inlined_count(const Die& function) {
  if (!function) return 0;
  scan_once();
  const auto found = inlined_.find(key_of(function));
  return found == inlined_.end() ? 0 : found->second.count;
}

void DebugInfo::collect_calls(const Die& scope, const FunctionKey& key, int depth,
                              std::map<uint64_t, InlinedCall>& calls) {
  if (depth > kMaxNesting) return;
  for (const Die& child : scope.children()) {
    if (!is_inlined_call(child, scope) || key_of(child) != key) {
      if (has_code(child) || is_scope(child)) collect_calls(child, key, depth + 1, calls);
      continue;
    }
    InlinedCall call{child};
    for_each_range(child, [&](uint64_t start, uint64_t end) {
      if (start < end) call.ranges.push_back({start, end});
    });
    Dwarf_Addr entry = 0;
    if (child.has_own(DW_AT_entry_pc) && dwarf_entrypc(child.raw(), &entry) == 0)
      call.entry = entry;
    // Each unit that had a copy of the caller may describe the one that the linker kept.
    if (!call.ranges.empty()) calls.try_emplace(call.ranges.front().start, call);
  }
}

std::vector<InlinedCall> DebugInfo::inlined_calls(const Die& function) {
  if (inlined_count(function) == 0) return {};
  std::map<uint64_t, InlinedCall> by_address;
  for (const size_t unit : inlined_.at(key_of(function)).units)
    collect_calls(units_[unit].die, key_of(function), 0, by_address);
  std::vector<InlinedCall> calls;
  calls.reserve(by_address.size());
  for (auto& [address, call] : by_address) calls.push_back(std::move(call));
  return calls;
}

std::vector<Die> DebugInfo::inlined_functions() {
  scan_once();
  std::vector<Die> calls;
  calls.reserve(inlined_.size());
  for (const auto& [key, inlining] : inlined_) calls.push_back(inlining.any_call);
  return calls;
}

std::map<int, std::set<uint64_t>> DebugInfo::statements(std::string_view file) const {
  std::map<int, std::set<uint64_t>> statements;
  std::map<int, std::set<uint64_t>> others;
  std::set<std::string> paths;
  for (const Unit& unit : units_) {
    Dwarf_Lines* lines = nullptr;
    size_t count = 0;
    if (!unit.die || dwarf_getsrclines(unit.die.raw(), &lines, &count) != 0) continue;
    for (size_t index = 0; index < count; ++index) {
      Dwarf_Line* line = dwarf_onesrcline(lines, index);
      const char* name = dwarf_linesrc(line, nullptr, nullptr);
      if (name == nullptr || base_name(name) != base_name(file)) continue;
      const std::string path =
          (std::filesystem::path(unit.die.text(DW_AT_comp_dir)) / name).lexically_normal();
      bool is_statement = false;
      bool is_end = false;
      Dwarf_Addr address = 0;
      int number = 0;
      dwarf_linebeginstatement(line, &is_statement);
      dwarf_lineendsequence(line, &is_end);
      dwarf_lineaddr(line, &address);
      dwarf_lineno(line, &number);
      if (is_end || number == 0 || dwarf_haspc(unit.die.raw(), address) <= 0 ||
          !(path_ends_with(path, file) || path_ends_with(name, file)))
        continue;
      paths.insert(path);
      (is_statement ? statements : others)[number].insert(address);
    }
  }
  if (paths.size() > 1)
    fail("{} names several files: {}", file, join({paths.begin(), paths.end()}, ", "));
  // GCC marks no statements in some code, such as the members of templates.
  statements.merge(others);
  return statements;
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
    name.insert(0, scope_name(Die(scopes[index])) + "::");
  }
  return name;
}

}  // namespace microflow
