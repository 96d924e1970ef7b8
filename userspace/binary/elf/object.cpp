#include "binary/elf/object.h"

#include <algorithm>

namespace microflow {

Object::Object(std::shared_ptr<const ElfFile> file, DebugFiles debug_files)
    : file_(std::move(file)), debug_files_(std::move(debug_files)), unwind_table_(*file_) {
  std::vector<const ElfFile*> files = {file_.get()};
  if (debug_files_.separate) files.push_back(debug_files_.separate.get());
  symbols_ = function_symbols(files);
  for (const FunctionSymbol& symbol : symbols_) {
    if (const size_t suffix = symbol.name.rfind(".cold"); suffix != std::string::npos)
      cold_parts_.emplace(symbol.name.substr(0, suffix), symbol.address);
  }
}

std::vector<uint64_t> Object::cold_parts_of(const std::string& symbol) const {
  std::vector<uint64_t> addresses;
  for (auto [each, end] = cold_parts_.equal_range(symbol); each != end; ++each)
    addresses.push_back(each->second);
  return addresses;
}

std::span<const FunctionSymbol> Object::symbols_at(uint64_t address) const {
  return {std::ranges::lower_bound(symbols_, address, {}, &FunctionSymbol::address),
          std::ranges::upper_bound(symbols_, address, {}, &FunctionSymbol::address)};
}

std::optional<CodeRange> Object::range_holding(uint64_t address) const {
  auto symbol = std::ranges::upper_bound(symbols_, address, {}, &FunctionSymbol::address);
  // Aliases share an address, and not all of them need have a size.
  for (const auto last = symbol; symbol != symbols_.begin();) {
    --symbol;
    if (symbol->address != std::prev(last)->address) break;
    const CodeRange range{symbol->address, symbol->address + symbol->size};
    if (range.contains(address)) return range;
  }
  const auto& ranges = unwind_table_.ranges();
  const auto after = std::ranges::upper_bound(ranges, address, {}, &CodeRange::start);
  if (after != ranges.begin() && std::prev(after)->contains(address)) return *std::prev(after);
  return std::nullopt;
}

std::optional<std::vector<Instruction>> Object::decode_range(CodeRange range) const {
  const ByteView rest = file_->code_from(range.start);
  if (rest.size() < range.end - range.start) return std::nullopt;
  const ByteView code = rest.first(range.end - range.start);
  std::vector<Instruction> instructions;
  for (uint64_t address = range.start; address < range.end; address = instructions.back().next()) {
    const auto instruction = decode(code.subspan(address - range.start), address);
    if (!instruction) return std::nullopt;
    instructions.push_back(*instruction);
  }
  return instructions;
}

}  // namespace microflow
