// Finds where the comparison starts: the entry's signature and locals, and the variables.
#include "binary/layout_check.h"

#include <fmt/core.h>

#include <algorithm>

#include "binary/layout_comparison.h"
#include "binary/signature_reader.h"

namespace microflow {
namespace {

constexpr int kMaxBlockDepth = 64;

struct DescribedEntry {
  DescribedEntry(const Object& object, uint64_t address) : debug(object) {
    const auto symbols = object.symbols_at(address);
    symbol = symbols.empty() ? FunctionSymbol{.address = address} : symbols.front();
    function = debug.function_at(address, symbol.name);
  }

  bool has_types() const { return !declaration_text(function).empty(); }

  DebugInfo debug;
  FunctionSymbol symbol;
  Die function;
};

std::string parameter_label(const Die& parameter, size_t index) {
  return parameter.name().empty() ? fmt::format("parameter {}", index + 1)
                                  : fmt::format("parameter `{}`", parameter.name());
}

void compare_signatures(LayoutComparison& comparison, const Die& recorded, const Die& other) {
  const std::string title = fmt::format("function {}", recorded.name());
  const std::vector<Die> before = parameters_of(recorded);
  const std::vector<Die> after = parameters_of(other);
  if (before.size() != after.size() ||
      is_variadic(origin_of(recorded)) != is_variadic(origin_of(other))) {
    comparison.refuse(fmt::format("{}: its signature changed from {} to {}", title,
                                  declaration_text(recorded), declaration_text(other)));
    return;
  }
  for (size_t index = 0; index < before.size(); ++index) {
    const std::string subject = fmt::format("{}: {}", title, parameter_label(before[index], index));
    const std::string_view name = before[index].name();
    const auto namesake = std::ranges::find(after, name, &Die::name);
    if (!name.empty() && name != after[index].name() && namesake != after.end()) {
      comparison.refuse(fmt::format("{} moved from position {} to {}", subject, index + 1,
                                    namesake - after.begin() + 1));
    }
    comparison.compare(before[index].type(), after[index].type(), subject);
  }
  comparison.compare(recorded.type(), other.type(), title + ": its result");
}

bool is_passed_alike(const Parameter& recorded, const Parameter& other) {
  if (recorded.pieces.empty() || other.pieces.empty()) return true;
  return recorded.is_indirect == other.is_indirect &&
         recorded.pieces[0].place == other.pieces[0].place &&
         recorded.pieces[0].where == other.pieces[0].where;
}

// The same layout travels differently once it has a destructor, or the compiler leaves the ABI.
void compare_passing(LayoutComparison& comparison, DescribedEntry& recorded,
                     DescribedEntry& other) {
  const auto before = read_signature(recorded.debug, recorded.function, recorded.symbol);
  const auto after = read_signature(other.debug, other.function, other.symbol);
  if (!before || !after || before->parameters.size() != after->parameters.size()) return;
  const std::string_view name = recorded.function.name();
  if (!is_passed_alike(before->result, after->result)) {
    comparison.refuse(fmt::format("function {}: its result is returned in another way", name));
  }
  for (size_t index = 0; index < before->parameters.size(); ++index) {
    if (is_passed_alike(before->parameters[index], after->parameters[index])) continue;
    comparison.refuse(fmt::format("function {}: parameter `{}` is passed in another way", name,
                                  before->parameters[index].name));
  }
}

void collect_local_classes(const LayoutIndex& index, const Die& scope, int depth,
                           std::vector<Die>& classes) {
  for (const Die& child : scope.children()) {
    if (child.tag() == DW_TAG_lexical_block && depth < kMaxBlockDepth) {
      collect_local_classes(index, child, depth + 1, classes);
    }
    // Those with reserved names are the compiler's own, as in a range-based for.
    if (child.tag() != DW_TAG_variable || child.name().starts_with("__")) continue;
    Die type = index.complete(child.type());
    for (int step = 0; step < kMaxBlockDepth && (layout_kind(type) == LayoutKind::kPointer ||
                                                 layout_kind(type) == LayoutKind::kArray);
         ++step) {
      type = index.complete(type.type());
    }
    if (type.is_class() && !type.has_own(DW_AT_declaration) && !index.name_of(type).empty()) {
      classes.push_back(type);
    }
  }
}

// Their types say what is behind a void*.
std::vector<Die> local_classes(const LayoutIndex& index, const Die& function) {
  std::vector<Die> classes;
  collect_local_classes(index, origin_of(function), 0, classes);
  if (function.has_own(DW_AT_abstract_origin)) collect_local_classes(index, function, 0, classes);
  return classes;
}

// False if a build does not describe it.
bool compare_variable(LayoutComparison& comparison, const std::vector<Die>& recorded,
                      const std::vector<Die>& other) {
  bool is_described = false;
  for (const Die& before : recorded) {
    // An offset among thread-local variables may also be another variable's address.
    const auto after = recorded.size() == 1 && other.size() == 1
                           ? other.begin()
                           : std::ranges::find(other, before.name(), &Die::name);
    if (after == other.end()) continue;
    comparison.compare(before.type(), after->type(), fmt::format("variable `{}`", before.name()));
    is_described = true;
  }
  return is_described;
}

}  // namespace

LayoutCheck check_layouts(const Object& recorded, const Object& other, AddressPair entry,
                          const std::vector<AddressPair>& variables) {
  DescribedEntry before(recorded, entry.recorded);
  DescribedEntry after(other, entry.other);
  if (!before.has_types() || !after.has_types()) {
    const char* which = after.has_types()    ? "the recorded build has no"
                        : before.has_types() ? "the new build has no"
                                             : "neither build has";
    return {
        .warnings = {fmt::format(
            "layouts were not compared: {} DWARF types for the function; build with -g", which)}};
  }
  const bool reads_all = before.debug.can_scan() && after.debug.can_scan();
  const LayoutIndex recorded_index(before.function, reads_all);
  const LayoutIndex other_index(after.function, reads_all);
  LayoutComparison comparison(recorded_index, other_index);
  if (!reads_all) {
    comparison.warn("the DWARF is too large to search, so only the function's own unit was read");
  }
  compare_signatures(comparison, before.function, after.function);
  compare_passing(comparison, before, after);
  for (const Die& type : local_classes(recorded_index, before.function)) {
    comparison.compare_recorded_by_name(type);
  }
  for (const Die& type : local_classes(other_index, after.function)) {
    comparison.compare_other_by_name(type);
  }
  const auto undescribed = std::ranges::count_if(variables, [&](const AddressPair& variable) {
    return !compare_variable(comparison, recorded_index.variables_at(variable.recorded),
                             other_index.variables_at(variable.other));
  });
  if (undescribed > 0) {
    comparison.warn(
        fmt::format("{} of {} variables were not compared: a build has no DWARF for them",
                    undescribed, variables.size()));
  }
  return comparison.finish();
}

}  // namespace microflow
