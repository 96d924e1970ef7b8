#include "binary/compare/build_check.h"

#include <elf.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "binary/compare/layout_check.h"
#include "binary/elf/function_name.h"

namespace microflow {
namespace {

// Returns the variables that `functions` of the other build refer to, each with its destination.
// The result includes variables that have no usable counterpart in the recorded build.
std::map<const LinkSymbol*, Destination> variables_used(
    const BuildMatch& match, const std::vector<const MappedFunction*>& functions) {
  std::map<const LinkSymbol*, Destination> variables;
  for (const MappedFunction* function : functions) {
    if (!function->references) continue;
    for (const CodeReference& reference : function->references->relative) {
      // A shared library reaches its exported variables through the GOT.
      const Relocation* slot = match.other().relocation_at(reference.target);
      const bool is_slot = slot != nullptr && slot->type == R_X86_64_GLOB_DAT && slot->defined_at;
      const uint64_t target = is_slot ? *slot->defined_at : reference.target;
      Destination destination = match.destination(target, reference.takes_address, function);
      if (destination.symbol == nullptr) continue;
      destination.address -= target - destination.symbol->address;
      variables.emplace(destination.symbol, destination);
    }
  }
  return variables;
}

void check_linking(const BuildMatch& match) {
  const LinkMap& other = match.other();
  if (other.functions().empty()) fail("it has no code to load");
  if (!other.is_position_independent()) fail("it has fixed addresses; build it with -fPIE -pie");
  if (other.object().file().find_section(".relr.dyn") != nullptr)
    fail("its relocations are packed; link it with -z nopack-relative-relocs");
  if (other.is_executable() != match.recorded().is_executable())
    fail("the recorded function is in {}, and only one of the two is a library",
         match.recorded().path());
  if (!other.is_executable() && !match.has_same_thread_locals())
    fail("its thread-local variables are not laid out as the recorded library's are");
}

bool is_converted(const LinkSymbol& symbol, const LayoutCheck& layouts) {
  return layouts.types && std::ranges::any_of(layouts.types->variables, [&](const auto& each) {
           const TypePair& type = (*layouts.types)[each.type];
           return each.address.other == symbol.address && type.is_changed &&
                  type.size[1] == symbol.size;
         });
}

}  // namespace

BuildCheck check_build(const BuildMatch& match, uint64_t recorded_entry,
                       const StatedValues& values) {
  // A depth of two reaches the function that initialises a source file's variables, and the
  // functions that it calls to construct each one.
  constexpr size_t kInitialiserDepth = 2;
  const LinkMap& other = match.other();
  check_linking(match);
  const auto entry = match.functions().find(recorded_entry);
  if (entry == match.functions().end()) {
    const auto symbols = match.recorded().object().symbols_at(recorded_entry);
    if (symbols.empty()) fail("the recorded function has no symbol to find it by");
    const FunctionName name = parse_symbol(symbols.front().name);
    if (!name.clone.empty())
      fail("{}{} is the compiler's own variant of a function; record one of its callers",
           name.plain, name.clone);
    fail("it has no function {}, or several; if that has been inlined, record a caller", name.full);
  }

  const auto variables = variables_used(match, other.reachable_from({entry->second}, SIZE_MAX));
  std::vector<AddressPair> pairs;
  for (const auto& [symbol, destination] : variables) {
    // Skip the guard variables of local statics (_ZGV...), which have no DWARF type.
    if (destination.kind != Destination::Kind::kFresh && !symbol->name.starts_with("_ZGV"))
      pairs.push_back({destination.address, symbol->address});
  }
  LayoutCheck layouts;
  if (&match.recorded() != &other)
    layouts = check_layouts(match.recorded().object(), other.object(),
                            {recorded_entry, entry->second}, pairs, values);
  if (layouts.conflict && !layouts.types) fail("{}", *layouts.conflict);
  const auto constructed =
      variables_used(match, other.reachable_from(other.initialisers(), kInitialiserDepth));
  for (const auto& [symbol, destination] : variables) {
    if (destination.kind == Destination::Kind::kRefused && !is_converted(*symbol, layouts))
      fail("it {}", destination.reason);
    if (destination.kind == Destination::Kind::kFresh && constructed.contains(symbol))
      fail("its new variable `{}` needs a constructor", parse_symbol(symbol->name).full);
  }
  return {entry->second, std::move(layouts.warnings), layouts.types,
          layouts.conflict.value_or("a member was replaced")};
}

}  // namespace microflow
