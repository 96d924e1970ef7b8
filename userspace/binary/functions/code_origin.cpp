#include "binary/functions/code_origin.h"

#include <algorithm>

#include "binary/elf/function_name.h"
#include "binary/functions/function_exits.h"

namespace microflow {
namespace {

// Limits the nesting that is followed, because damaged DWARF can contain cycles.
constexpr size_t kDeepestScope = 128;

std::string path_in_unit(const Die& unit, const char* name) {
  if (name == nullptr) return "";
  const std::string_view directory = unit.text(DW_AT_comp_dir);
  if (*name == '/' || directory.empty() || std::string_view(name).starts_with(directory))
    return name;
  return fmt::format("{}/{}", directory, name);
}

void place_at_call(const Die& unit, const Die& inlined, SourceFrame& caller) {
  const auto index = inlined.number(DW_AT_call_file);
  Dwarf_Files* files = nullptr;
  if (!index || dwarf_getsrcfiles(unit.raw(), &files, nullptr) != 0) return;
  caller.file = path_in_unit(unit, dwarf_filesrc(files, *index, nullptr, nullptr));
  caller.line = static_cast<int>(inlined.number(DW_AT_call_line).value_or(0));
}

void place_at_address(const Die& unit, uint64_t address, SourceFrame& frame) {
  Dwarf_Line* line = dwarf_getsrc_die(unit.raw(), address);
  if (line != nullptr && dwarf_lineno(line, &frame.line) == 0 && frame.line > 0)
    frame.file = path_in_unit(unit, dwarf_linesrc(line, nullptr, nullptr));
}

std::optional<Register> register_of(const Die& variable, uint64_t address) {
  static constexpr std::array<uint8_t, kRegisterCount> kDwarfNumbers = {
      0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
  auto location = variable.attribute(DW_AT_location);
  Dwarf_Op* steps = nullptr;
  size_t count = 0;
  if (!location || dwarf_getlocation_addr(&*location, address, &steps, &count, 1) != 1 ||
      count != 1)
    return std::nullopt;
  const auto* number = std::ranges::find(kDwarfNumbers, steps->atom - DW_OP_reg0);
  if (number == kDwarfNumbers.end()) return std::nullopt;
  return static_cast<Register>(number - kDwarfNumbers.begin());
}

bool is_variable(const Die& die) {
  return die.tag() == DW_TAG_variable || die.tag() == DW_TAG_formal_parameter;
}

// Names the member at `offset`, as in "next" or "header.size". Returns "" if there is none.
std::string member_at(const Die& type, uint64_t offset, size_t depth) {
  for (const Die& field : depth < kDeepestScope ? type.children() : std::vector<Die>()) {
    const uint64_t start = field.number(DW_AT_data_member_location).value_or(0);
    const Die own = field.type().peeled();
    Dwarf_Word size = 0;
    if (!field.is_field() || !own || offset < start) continue;
    // A flexible array member has no size.
    const bool is_open = dwarf_aggregate_size(own.raw(), &size) != 0 || size == 0;
    if (is_open ? own.tag() != DW_TAG_array_type : offset - start >= size) continue;
    std::string name(field.name());
    if (own.tag() == DW_TAG_array_type) return name + "[]";
    const std::string inner = own.is_class() ? member_at(own, offset - start, depth + 1) : "";
    if (!name.empty() && !inner.empty()) name += '.';
    return name + inner;
  }
  return "";
}

std::string spell_access(const Die& variable, const MemoryOperand& operand) {
  const Die pointer = variable.type().peeled();
  const bool is_reference = pointer.tag() == DW_TAG_reference_type;
  if (pointer.tag() != DW_TAG_pointer_type && !is_reference) return "";
  std::string name(variable.name());
  const Die target = pointer.type().peeled();
  const std::string member = target.is_class() ? member_at(target, operand.displacement, 0) : "";
  const bool is_indexed = operand.index && !member.ends_with("[]");
  if (member.empty()) {
    if (is_reference) return name;
    return is_indexed || operand.displacement != 0 ? name + "[]" : "*" + name;
  }
  return fmt::format("{}{}{}", name, is_reference ? "." : is_indexed ? "[]." : "->", member);
}

}  // namespace

// A PLT entry has no symbol of its own. It takes its name from the relocation of the GOT slot that
// it jumps through.
std::optional<CodeOrigins::EnclosingFunction> CodeOrigins::linkage_entry_at(uint64_t address) {
  if (!is_linkage_stub(object_, address)) return std::nullopt;
  // Every kind of PLT entry starts at a multiple of eight, with at most an endbr64 before the jump.
  const uint64_t start = address & ~uint64_t{7};
  const auto first = decode(object_.file().code_from(start), start);
  const uint64_t jump = first && first->flow == Flow::kNext ? first->next() : start;
  const std::vector<MemoryOperand> slots = memory_operands(object_.file().code_from(jump), jump);
  if (slots.empty()) return std::nullopt;
  if (!relocations_) relocations_ = relocations_of(object_.file());
  const auto slot =
      std::ranges::find(*relocations_, slots.front().displacement, &Relocation::address);
  if (slot == relocations_->end() || slot->symbol.empty()) return std::nullopt;
  return EnclosingFunction{start, slot->symbol, parse_symbol(slot->symbol).plain + "@plt"};
}

CodeOrigins::EnclosingFunction CodeOrigins::enclosing_function(uint64_t address) {
  if (auto entry = linkage_entry_at(address)) return *std::move(entry);
  const auto range = object_.range_holding(address);
  EnclosingFunction function{range ? range->start : address};
  // Among aliases, the shortest name is usually the public one.
  for (const FunctionSymbol& symbol : object_.symbols_at(function.start)) {
    if (function.symbol.empty() || symbol.name.size() < function.symbol.size())
      function.symbol = symbol.name;
  }
  function.name = function.symbol.empty()
                      ? fmt::format("{}+{:#x}", base_name(object_.file().path()), function.start)
                      : parse_symbol(function.symbol).plain;
  return function;
}

std::string CodeOrigins::label_at(uint64_t address) {
  const EnclosingFunction function = enclosing_function(address);
  if (function.symbol.empty())
    return fmt::format("{}+{:#x}", base_name(object_.file().path()), address);
  return fmt::format("{}{}+{:#x}", function.name, parse_symbol(function.symbol).clone,
                     address - function.start);
}

std::vector<Die> CodeOrigins::scopes_at(uint64_t address) {
  const EnclosingFunction function = enclosing_function(address);
  const auto covers = [&](const Die& die) {
    return (die.tag() == DW_TAG_inlined_subroutine || die.tag() == DW_TAG_lexical_block) &&
           dwarf_haspc(die.raw(), address) > 0;
  };
  std::vector<Die> scopes;
  Die scope = debug_info_.function_at(function.start, function.symbol);
  while (scope && scopes.size() < kDeepestScope) {
    const std::vector<Die> children = scopes.emplace_back(scope).children();
    const auto inner = std::ranges::find_if(children, covers);
    scope = inner == children.end() ? Die() : *inner;
  }
  return scopes;
}

std::vector<SourceFrame> CodeOrigins::frames_at(uint64_t address) {
  std::vector<SourceFrame> frames = {{enclosing_function(address).name}};
  const std::vector<Die> scopes = scopes_at(address);
  const Die unit = scopes.empty() ? Die() : scopes.front().unit();
  if (!unit) return frames;
  for (const Die& scope : scopes) {
    if (scope.tag() != DW_TAG_inlined_subroutine) continue;
    place_at_call(unit, scope, frames.back());
    const std::string symbol(scope.linkage_name());
    frames.push_back({symbol.empty() ? std::string(scope.name()) : parse_symbol(symbol).plain});
  }
  place_at_address(unit, address, frames.back());
  return frames;
}

SourceFrame CodeOrigins::place_of_call(const Die& inlined) {
  SourceFrame frame;
  place_at_call(inlined.unit(), inlined, frame);
  return frame;
}

std::string CodeOrigins::variable_behind(uint64_t address, const MemoryOperand& operand) {
  const std::vector<Die> scopes = operand.base ? scopes_at(address) : std::vector<Die>();
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
    for (const Die& child : scope->children()) {
      if (!is_variable(child) || child.name().empty() ||
          register_of(child, address) != operand.base)
        continue;
      if (std::string text = spell_access(child, operand); !text.empty()) return text;
    }
  }
  return "";
}

std::vector<std::pair<Register, Die>> CodeOrigins::pointers_at(uint64_t address) {
  std::vector<std::pair<Register, Die>> pointers;
  for (const Die& scope : scopes_at(address)) {
    for (const Die& child : scope.children()) {
      const auto reg = is_variable(child) ? register_of(child, address) : std::nullopt;
      const Die type = reg ? child.type().peeled() : Die();
      if (type.tag() == DW_TAG_pointer_type || type.tag() == DW_TAG_reference_type)
        pointers.emplace_back(*reg, type.type());
    }
  }
  return pointers;
}

const LinkSymbol* CodeOrigins::global_holding(uint64_t address) {
  if (!globals_) globals_ = only_data(link_symbols({&object_.file(), &object_.dwarf_file()}));
  return symbol_holding(*globals_, address);
}

std::string CodeOrigins::global_at(uint64_t address) {
  const LinkSymbol* symbol = global_holding(address);
  return symbol != nullptr ? parse_symbol(symbol->name).plain : "";
}

std::optional<std::pair<uint64_t, Die>> CodeOrigins::global_object_at(uint64_t address) {
  const LinkSymbol* symbol = global_holding(address);
  if (symbol == nullptr) return std::nullopt;
  const auto [known, is_new] = global_types_.try_emplace(symbol->address);
  if (is_new) known->second = debug_info_.variable_at(symbol->address).type();
  return std::pair(symbol->address, known->second);
}

}  // namespace microflow
