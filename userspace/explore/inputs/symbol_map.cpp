#include "explore/inputs/symbol_map.h"

#include <elf.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "binary/dwarf/type_reader.h"

namespace microflow {
namespace {}  // namespace

SymbolMap::Index& SymbolMap::index_of(const Object& object) {
  const auto [known, is_new] = indexes_.try_emplace(&object);
  Index& index = known->second;
  if (!is_new) return index;
  std::map<uint64_t, LibraryFunction> by_chooser;
  std::vector<LinkSymbol> symbols = link_symbols({&object.file(), &object.dwarf_file()});
  for (const LinkSymbol& symbol : symbols) {
    const auto function = library_function_named(symbol.name);
    if (function && symbol.kind == LinkSymbol::Kind::kIfunc)
      by_chooser.emplace(symbol.address, *function);
  }
  index.variables = only_data(std::move(symbols));
  for (const Relocation& slot : relocations_of(object.file())) {
    if (slot.type == R_X86_64_IRELATIVE && by_chooser.contains(slot.addend))
      index.library_functions.emplace(slot.address, by_chooser.at(slot.addend));
    const auto function = library_function_named(slot.symbol);
    if (function && (slot.type == R_X86_64_JUMP_SLOT || slot.type == R_X86_64_GLOB_DAT))
      index.library_functions.emplace(slot.address, *function);
  }
  return index;
}

std::optional<LibraryFunction> SymbolMap::library_function(Address site, Address slot) {
  const CodeMapping* code = program_.code_mapping_at(site);
  if (code == nullptr) return std::nullopt;
  const auto& functions = index_of(*code->object).library_functions;
  const auto found = functions.find(slot.value() - code->bias);
  return found == functions.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Global> SymbolMap::global_at(Address address) {
  constexpr uint64_t kFarthestFromCode = 1ULL << 31;
  for (const CodeMapping& code : program_.code) {
    const uint64_t inside = address.value() - code.bias;
    if (address - code.mapping.range.start + kFarthestFromCode > 2 * kFarthestFromCode) continue;
    if (const LinkSymbol* symbol = symbol_holding(index_of(*code.object).variables, inside)) {
      const Address start(symbol->address + code.bias);
      return Global{symbol->name, {start, start + symbol->size}};
    }
  }
  return std::nullopt;
}

Global SymbolMap::global_named(const std::string& name, Signature& types) {
  std::vector<const CodeMapping*> order = {program_.code_mapping_at(program_.calls.front().entry)};
  for (const CodeMapping& code : program_.code) order.push_back(&code);
  for (const CodeMapping* code : order) {
    for (const ElfFile* file : {&code->object->file(), &code->object->dwarf_file()}) {
      for (const auto& [address, size, is_code] : find_symbols(*file, name)) {
        const Address start(address + code->bias);
        if (is_code || size == 0 || !global_at(start)) continue;
        DebugInfo debug(*code->object);
        const Die variable = debug.variable_at(address);
        return {name,
                {start, start + size},
                variable ? TypeReader(debug, types).read(variable.type()) : Signature::kVoid};
      }
    }
  }
  fail("--global: {} has no symbol for a variable '{}' that all threads share",
       base_name(program_.executable), name);
}

bool SymbolMap::is_in_own_object(Address code) const {
  const CodeMapping* mapping = program_.code_mapping_at(code);
  return mapping != nullptr &&
         mapping->object == program_.code_mapping_at(program_.calls.front().entry)->object;
}

std::string SymbolMap::line_at(Address code) {
  const auto [known, is_new] = lines_.try_emplace(code);
  const CodeMapping* mapping = is_new ? program_.code_mapping_at(code) : nullptr;
  if (mapping == nullptr || !mapping->object->dwarf_file().has_dwarf()) return known->second;
  const Object& object = *mapping->object;
  Index& index = index_of(object);
  if (!index.lines) index.lines = std::make_unique<SourceLines>(object);
  return known->second = index.lines->at_file_offset(code - mapping->mapping.range.start +
                                                     mapping->mapping.file_offset);
}

std::string SymbolMap::place_of(Address code) {
  if (std::string line = line_at(code); !line.empty()) return line;
  const CodeMapping* mapping = program_.code_mapping_at(code);
  if (mapping == nullptr) return code.hex();
  const uint64_t inside = code.value() - mapping->bias;
  if (const auto range = mapping->object->range_holding(inside)) {
    if (const auto symbols = mapping->object->symbols_at(range->start); !symbols.empty())
      return fmt::format("{}+{:#x}", symbols.front().name, inside - range->start);
  }
  return fmt::format("{}+{:#x}", base_name(mapping->mapping.path), inside);
}

}  // namespace microflow
