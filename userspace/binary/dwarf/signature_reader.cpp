// Arguments are normally located by the rules of the ABI, because the DWARF of unoptimised code
// gives only the places that the prologue copies them to. Where the compiler was free to depart
// from the ABI (clones, clang's static functions, other languages), DWARF's locations at the first
// instruction are used instead. What neither gives is unknown.
#include "binary/dwarf/signature_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "binary/dwarf/abi.h"
#include "binary/dwarf/entry_location.h"
#include "binary/dwarf/rust_abi.h"
#include "binary/elf/function_name.h"
#include "binary/x86/used_arguments.h"
#include "model/argument_places.h"

namespace microflow {
namespace {

constexpr size_t kMaxParameters = 128;

std::vector<Die> own_parameters(const Die& function) {
  std::vector<Die> parameters;
  for (const Die& child : function.children()) {
    const bool is_pack = child.tag() == DW_TAG_GNU_formal_parameter_pack;
    for (const Die& each : is_pack ? child.children() : std::vector{child}) {
      if (each.tag() == DW_TAG_formal_parameter) parameters.push_back(each);
    }
  }
  return parameters;
}

bool comes_from(Die die, const Die& origin) {
  for (int step = 0; die && step < 4; ++step, die = die.reference(DW_AT_abstract_origin)) {
    if (die.identity() == origin.identity()) return true;
  }
  return false;
}

// With -g1 every function looks like `void f()`.
bool has_types(const Die& function) {
  if (function.type() || function.flag(DW_AT_prototyped) || !parameters_of(function).empty())
    return true;
  return function.linkage_name().ends_with('v') &&
         std::ranges::count(function.unit().children(), DW_TAG_base_type, &Die::tag) > 0;
}

bool is_c_or_cpp(const Die& function) {
  constexpr uint64_t kCpp17 = 0x2a;
  constexpr uint64_t kCpp20 = 0x2b;
  constexpr uint64_t kC17 = 0x2c;
  static const std::set<uint64_t> kLanguages = {DW_LANG_C89,
                                                DW_LANG_C,
                                                DW_LANG_C99,
                                                DW_LANG_C11,
                                                DW_LANG_C_plus_plus,
                                                DW_LANG_C_plus_plus_03,
                                                DW_LANG_C_plus_plus_11,
                                                DW_LANG_C_plus_plus_14,
                                                kCpp17,
                                                kCpp20,
                                                kC17};
  return kLanguages.contains(function.unit().number(DW_AT_language).value_or(0));
}

bool is_changed_copy(const FunctionSymbol& symbol) {
  const std::string clone = parse_symbol(symbol.name).clone;
  return std::ranges::any_of(
      std::array{"isra", "constprop", "part", "specialized", "argprom"},
      [&](const char* kind) { return clone.find(kind) != std::string::npos; });
}

bool is_optimised_by_clang(const Die& function) {
  return (function.flag(DW_AT_call_all_calls) || function.flag(DW_AT_GNU_all_call_sites)) &&
         function.unit().text(DW_AT_producer).find("clang") != std::string_view::npos;
}

bool starts_in_same_place(const Parameter& parameter, const EntryLocation& location) {
  return !parameter.pieces.empty() && parameter.pieces[0].place == location.pieces[0].place &&
         parameter.pieces[0].where == location.pieces[0].where;
}

// Replaces the ABI's locations with DWARF's wherever the ABI may not apply. Returns false if the
// signature is then of no use.
bool follow_dwarf(Signature& signature, const std::vector<Die>& dies, const Die& function,
                  const FunctionSymbol& symbol) {
  const bool has_left_abi =
      !is_c_or_cpp(function) || is_changed_copy(symbol) ||
      function.number(DW_AT_calling_convention).value_or(DW_CC_normal) != DW_CC_normal;
  // clang can change a function's arguments without renaming it, if it sees all the callers.
  const bool is_clang = is_optimised_by_clang(function);
  const bool is_doubtful = has_left_abi || (is_clang && symbol.is_local);
  bool abi_holds = !has_left_abi;
  bool knows_any = dies.empty();
  for (size_t index = 0; index < dies.size(); ++index) {
    Parameter& parameter = signature.parameters[index];
    const auto location =
        entry_location(function, dies[index], symbol.address, signature.type(parameter.type).size);
    if (is_doubtful) {
      abi_holds &= location ? starts_in_same_place(parameter, *location)
                            : dies[index].has_own(DW_AT_location);
    }
    // How a class is passed depends on facts that DWARF leaves out.
    if (location && location->pieces[0].place != Place::kNowhere &&
        dies[index].type().peeled().is_class() && !parameter.pieces.empty() &&
        starts_in_same_place(parameter, *location))
      abi_holds &= parameter.is_indirect == location->is_indirect || !location->is_indirect;
    // clang's callers may leave garbage in the register of a member that is not used.
    const bool lacks_members = is_clang && location && !location->is_indirect &&
                               !parameter.is_indirect && parameter.pieces.size() > 1;
    if (!abi_holds || parameter.pieces.empty() || lacks_members) {
      parameter.pieces = location ? location->pieces : std::vector<Piece>();
      parameter.is_indirect = location && location->is_indirect;
    }
    // If a parameter is unused, clang's callers may leave garbage in its register.
    if (is_clang && !location && !dies[index].has_own(DW_AT_location) &&
        parameter.pieces.size() == 1 && parameter.pieces[0].place == Place::kRegister &&
        !parameter.is_indirect && signature.type(parameter.type).kind != TypeKind::kStruct) {
      parameter.pieces.clear();
    }
    knows_any |= !parameter.pieces.empty();
  }
  if (!is_c_or_cpp(function) || (!abi_holds && signature.result.is_indirect)) {
    signature.result.pieces.clear();
    signature.result.is_indirect = false;
  }
  return knows_any || is_c_or_cpp(function);
}

// DWARF's locations come first. Unoptimised code has none at its entry, but it stores every
// argument, so its code shows how many registers it takes.
void place_in_rust(Signature& signature, const std::vector<Die>& dies, const Die& function,
                   const FunctionSymbol& symbol, const ElfFile& file) {
  place_rust_values(function.type(), dies, signature);
  const RegisterMask expected = argument_registers(signature);
  const RegisterMask read = sure_argument_registers(
      [&](uint64_t address) { return file.code_from(address); }, symbol.address);
  std::vector<std::optional<EntryLocation>> locations;
  const bool is_unchanged =
      function.number(DW_AT_calling_convention) != DW_CC_nocall && !is_changed_copy(symbol);
  bool agrees = (read & ~expected) == 0;
  bool are_all_located = true;
  for (size_t index = 0; index < dies.size(); ++index) {
    const Parameter& parameter = signature.parameters[index];
    const auto& location = locations.emplace_back(
        entry_location(function, dies[index], symbol.address, signature.type(parameter.type).size));
    if (location && location->pieces[0].place == Place::kRegister)
      agrees &= starts_in_same_place(parameter, *location);
    are_all_located &= dies[index].has_own(DW_AT_location);
  }
  for (size_t index = 0; index < dies.size(); ++index) {
    Parameter& parameter = signature.parameters[index];
    if (!locations[index] && is_unchanged && agrees && are_all_located && read == expected)
      continue;
    parameter.pieces = locations[index] ? locations[index]->pieces : std::vector<Piece>();
    parameter.is_indirect = locations[index] && locations[index]->is_indirect;
  }
  Parameter& result = signature.result;
  const bool is_scalar = result.pieces.size() == 1 && !result.is_indirect;
  if (!is_scalar && (!agrees || !is_unchanged || (result.is_indirect && read == 0)))
    result = {.type = result.type};
  // Optimised code need not return the address in rax.
  if (result.is_indirect) result.pieces = {{Place::kNowhere, 0, kWord}};
}

// A compiler that sees all of a function's callers may stop computing a result that none uses.
bool may_have_lost_result(const Die& function, const FunctionSymbol& symbol, const ElfFile& file) {
  constexpr uint8_t kCall = 0xe8;
  constexpr uint64_t kCallSize = 5;
  const bool is_changed = symbol.name.find(".isra") != std::string::npos ||
                          function.number(DW_AT_calling_convention) == DW_CC_nocall;
  // Without optimisation every parameter has one fixed place. With it, a few may have.
  const std::vector<Die> parameters = parameters_of(function);
  const auto has_fixed_place = [](const Die& each) {
    const auto location = each.attribute(DW_AT_location);
    return location && location->form == DW_FORM_exprloc;
  };
  const bool is_optimised_rust =
      function.is_rust() &&
      (parameters.empty() || !std::ranges::all_of(parameters, has_fixed_place));
  if (!is_changed && !(symbol.is_local && (is_optimised_by_clang(function) || is_optimised_rust)))
    return false;
  const auto code_from = [&](uint64_t address) { return file.code_from(address); };
  // GCC's callers may keep a value of their own in rax, if the function leaves that alone.
  if (symbol.name.find(".isra") != std::string::npos &&
      reads_result(code_from, symbol.address, false))
    return true;
  bool has_callers = false;
  for (const Segment& segment : file.segments()) {
    const ByteView bytes = file.code_from(segment.address);
    const std::string_view code = as_text(bytes);
    for (size_t at = 0; (at = code.find(static_cast<char>(kCall), at)) != std::string_view::npos;
         ++at) {
      const uint64_t next = segment.address + at + kCallSize;
      if (load<int32_t>(bytes, at + 1) != static_cast<int64_t>(symbol.address - next)) continue;
      if (reads_result(code_from, next, is_changed)) return false;
      has_callers = true;
    }
  }
  return has_callers || is_changed;
}

std::string unique_name(const Die& die, const Signature& signature) {
  std::string name(die.name());
  const auto& others = signature.parameters;
  if (name.empty()) name = fmt::format("arg{}", others.size());
  if (std::ranges::count(others, name, &Parameter::name) > 0)
    name += fmt::format("#{}", others.size());
  return name;
}

}  // namespace

// An inlined or cloned copy of a function may reorder or omit parameters, so the order is taken
// from its abstract origin.
std::vector<Die> parameters_of(const Die& function) {
  std::vector<Die> own = own_parameters(function);
  Die origin = function;
  for (int step = 0; step < 4 && origin.has_own(DW_AT_abstract_origin); ++step) {
    origin = origin.reference(DW_AT_abstract_origin);
  }
  std::vector<Die> parameters;
  for (const Die& declared : own_parameters(origin)) {
    const auto copy =
        std::ranges::find_if(own, [&](const Die& each) { return comes_from(each, declared); });
    // GCC gives constructors hidden parameters that only some of their variants take.
    if (copy == own.end() && declared.flag(DW_AT_artificial) && declared.name() != "this") continue;
    parameters.push_back(copy != own.end() ? *copy : declared);
  }
  // GCC also omits parameter packs from the abstract origin, and then the copy's list is better.
  return own.size() > parameters.size() ? own : parameters;
}

bool is_variadic(const Die& function) {
  return std::ranges::count(function.children(), DW_TAG_unspecified_parameters, &Die::tag) > 0;
}

std::optional<Signature> read_signature(DebugInfo& debug, const Die& function,
                                        const FunctionSymbol& symbol) {
  const std::vector<Die> dies = parameters_of(function);
  if (!function || !has_types(function) || dies.size() > kMaxParameters) return std::nullopt;
  Signature signature;
  TypeReader types(debug, signature);
  ArgumentPlacer placer(types, signature);
  signature.is_variadic = is_variadic(function);
  signature.result.type = types.read(function.type());
  for (const Die& die : dies)
    signature.parameters.push_back({unique_name(die, signature), types.read(die.type())});
  if (function.is_rust()) {
    place_in_rust(signature, dies, function, symbol, debug.file());
  } else {
    placer.place_result(function.type(), signature.result);
    for (size_t index = 0; index < dies.size(); ++index)
      placer.place(dies[index].type(), signature.parameters[index]);
    if (!follow_dwarf(signature, dies, function, symbol)) return std::nullopt;
  }
  Parameter& result = signature.result;
  if (!result.is_indirect &&
      std::ranges::count(result.pieces, Place::kRegister, &Piece::place) > 0 &&
      may_have_lost_result(function, symbol, debug.file()))
    result.pieces.clear();
  return signature;
}

std::string declaration_text(const Die& function) {
  if (!function || !has_types(function)) return "";
  std::vector<std::string> parts;
  for (const Die& parameter : parameters_of(function)) {
    parts.emplace_back(trim(parameter.type().type_name() + " " + std::string(parameter.name())));
  }
  if (is_variadic(function)) parts.emplace_back("...");
  return fmt::format("({}) -> {}", join(parts, ", "), function.type().type_name());
}

}  // namespace microflow
