#include "binary/compare/build_match.h"

#include <elf.h>
#include <fmt/core.h>

#include <algorithm>

#include "binary/elf/function_name.h"

namespace microflow {
namespace {

// Returns the name by which a symbol is matched, without the suffixes that differ between builds. A
// compiler's clone of a function gets an empty name and is never matched, because it has its own
// calling convention.
std::string matching_name(const LinkSymbol& symbol) {
  std::string name =
      symbol.name.substr(0, std::min(symbol.name.find(".lto_priv."), symbol.name.find(".llvm.")));
  const size_t dot = name.find('.');
  if (dot == std::string::npos) return name;
  if (symbol.kind == LinkSymbol::Kind::kFunction) return "";
  // A static variable in a C function is `name.3` from GCC, and `function.name` from Clang.
  const std::string rest = name.substr(dot + 1);
  const bool is_numbered = rest.find_first_not_of("0123456789") == std::string::npos;
  return "." + (is_numbered ? name.substr(0, dot) : rest.substr(0, rest.find('.')));
}

std::string readable_name(const LinkSymbol& symbol) { return parse_symbol(symbol.name).full; }

Destination refused(std::string reason) {
  return {Destination::Kind::kRefused, 0, nullptr, std::move(reason)};
}

std::string_view text_at(const LinkMap& map, uint64_t address) {
  const std::string_view text = as_text(map.bytes_from(address));
  return text.substr(0, text.find('\0'));
}

// Describes each 8-byte word of a constant so that two builds can be compared: a pointer is
// described by what it points to. Returns nullopt if that is impossible, as for a pointer to a
// label inside a function.
std::optional<std::vector<std::string>> describe_words(const LinkMap& map,
                                                       const LinkSymbol& symbol) {
  std::vector<std::string> words;
  for (uint64_t address = symbol.address; address < symbol.address + symbol.size;
       address += kWord) {
    const Relocation* relocation = map.relocation_at(address);
    const uint64_t target = relocation != nullptr ? relocation->addend : 0;
    const LinkSymbol* named = map.symbol_holding(target);
    if (relocation == nullptr) {
      words.emplace_back(as_text(map.bytes_from(address)).substr(0, kWord));
    } else if (relocation->type != R_X86_64_RELATIVE) {
      words.push_back(fmt::format("{}+{}", relocation->symbol, relocation->addend));
    } else if (named == nullptr) {
      words.emplace_back(text_at(map, target));
    } else if (named->kind == LinkSymbol::Kind::kFunction) {
      if (named->address != target) return std::nullopt;
      words.push_back(named->name);
    } else {
      // Using the recorded constant also means using the recorded data that it points to, so that
      // data must be part of the comparison.
      const bool is_plain = !map.is_variable(target) && !map.is_relocated_constant(target);
      if (map.is_relocated_constant(target)) return std::nullopt;
      words.push_back(fmt::format(
          "{}+{} {}", matching_name(*named), target - named->address,
          is_plain ? as_text(map.bytes_from(named->address)).substr(0, named->size) : ""));
    }
  }
  return words;
}

}  // namespace

BuildMatch::BuildMatch(const LinkMap& recorded, const LinkMap& other)
    : recorded_(recorded),
      other_(other),
      is_same_file_(
          std::ranges::equal(recorded.object().file().bytes(), other.object().file().bytes())) {
  for (const auto& [map, index] :
       {std::pair{&recorded, &recorded_index_}, {&other, &other_index_}}) {
    for (const auto* symbols : {&map->symbols(), &map->thread_locals()}) {
      for (const LinkSymbol& symbol : *symbols) (*index)[matching_name(symbol)].push_back(&symbol);
    }
    index->erase("");
  }
  for (const auto& [start, function] : recorded.functions()) {
    if (is_same_file_ && function.name.empty()) functions_[start] = start;
    if (!function.references) continue;
    for (const CodeReference& reference : function.references->relative)
      recorded_users_.emplace(reference.target, &function);
  }
  for (const LinkSymbol& symbol : other.symbols()) {
    if (symbol.kind != LinkSymbol::Kind::kFunction) continue;
    const auto found = is_same_file_ ? std::vector{&symbol} : counterparts(symbol, nullptr);
    if (found.size() == 1) functions_.emplace(found.front()->address, symbol.address);
  }
  for (const auto& [in_recorded, in_other] : functions_)
    recorded_function_of_.emplace(in_other, in_recorded);
}

bool BuildMatch::recorded_code_names(CodeRange range, const std::string& function) const {
  return std::any_of(
      recorded_users_.lower_bound(range.start), recorded_users_.lower_bound(range.end),
      [&](const auto& user) { return function.empty() || user.second->name == function; });
}

std::vector<const LinkSymbol*> BuildMatch::counterparts(const LinkSymbol& symbol,
                                                        const MappedFunction* from) const {
  const std::string name = matching_name(symbol);
  const auto named = recorded_index_.find(name);
  if (named == recorded_index_.end()) return {};
  std::vector<const LinkSymbol*> found = named->second;
  std::erase_if(found, [&](const LinkSymbol* each) { return each->kind != symbol.kind; });
  std::vector<const LinkSymbol*> namesakes = other_index_.at(name);
  if (found.size() <= 1 && namesakes.size() == 1) return found;
  const auto is_elsewhere = [&](const LinkSymbol* each) {
    return each->source_file != symbol.source_file;
  };
  if (std::ranges::all_of(found, is_elsewhere))
    return found.size() > 1 ? found : std::vector<const LinkSymbol*>();
  std::erase_if(found, is_elsewhere);
  std::erase_if(namesakes, is_elsewhere);
  if (found.size() == 1 && namesakes.size() == 1) return found;
  // Symbols with the same name in one source file are static variables of different functions.
  // Choose the one that the recorded version of `from` uses.
  std::vector<const LinkSymbol*> used = found;
  std::erase_if(used, [&](const LinkSymbol* each) {
    return from == nullptr || from->name.empty() ||
           !recorded_code_names({each->address, each->address + each->size}, from->name);
  });
  if (used.size() == 1) return used;
  found.push_back(found.front());
  return found;
}

Destination BuildMatch::of_variable(const LinkSymbol& symbol, uint64_t target,
                                    const MappedFunction* from) const {
  const std::vector<const LinkSymbol*> found = counterparts(symbol, from);
  if (found.empty() && recorded_.has_local_symbols())
    return {Destination::Kind::kFresh, target, &symbol};
  if (found.empty())
    return refused(fmt::format("uses `{}`, and the recorded build is stripped of its symbols",
                               readable_name(symbol)));
  if (found.size() > 1)
    return refused(fmt::format("uses `{}`, which could be one of several recorded variables",
                               readable_name(symbol)));
  Destination result{Destination::Kind::kRecorded,
                     found.front()->address + (target - symbol.address), &symbol};
  if (found.front()->size != symbol.size) {
    result.kind = Destination::Kind::kRefused;
    result.reason = fmt::format("uses `{}`, whose size went from {} to {} bytes",
                                readable_name(symbol), found.front()->size, symbol.size);
  }
  return result;
}

// Prefers the recorded copy of a constant if the two are equivalent. Recorded memory holds pointers
// to that copy (vtable pointers, for example), and code may compare addresses with them.
Destination BuildMatch::of_constant(const LinkSymbol& symbol, uint64_t target) const {
  const std::vector<const LinkSymbol*> found =
      is_same_file_ ? std::vector{&symbol} : counterparts(symbol, nullptr);
  if (found.size() != 1 || found.front()->size != symbol.size)
    return {Destination::Kind::kOwn, target};
  const Relocation* copy = other_.relocation_at(symbol.address);
  bool is_alike =
      symbol.name.starts_with("_ZT") || (copy != nullptr && copy->type == R_X86_64_COPY);
  if (!is_alike) {
    const auto words = describe_words(other_, symbol);
    is_alike = words && words == describe_words(recorded_, *found.front());
  }
  return is_alike ? Destination{Destination::Kind::kRecorded,
                                found.front()->address + (target - symbol.address)}
                  : Destination{Destination::Kind::kOwn, target};
}

Destination BuildMatch::of_symbol(const LinkSymbol& symbol, uint64_t target,
                                  const MappedFunction* from) const {
  return other_.is_relocated_constant(symbol.address) ? of_constant(symbol, target)
                                                      : of_variable(symbol, target, from);
}

// An address can be both the start of one object and one past the end of the previous one, and the
// two need not be adjacent in the recorded build. This chooses the meaning that the recorded code
// used.
Destination BuildMatch::start_or_end(Destination start, Destination end,
                                     const MappedFunction& from) const {
  if (end.kind != Destination::Kind::kRecorded ||
      (start.kind == end.kind && start.address == end.address))
    return start;
  const auto names = [&](const Destination& place, const std::string& function) {
    return place.kind == Destination::Kind::kRecorded &&
           recorded_code_names({place.address, place.address + 1}, function);
  };
  if (!names(end, "")) return start;
  if (names(start, from.name) != names(end, from.name)) return names(end, from.name) ? end : start;
  if (start.kind != Destination::Kind::kRecorded || start.symbol == nullptr ||
      end.symbol == nullptr)
    return start;
  if (!names(start, "")) return end;
  return refused(fmt::format("takes an address that could be the start of `{}` or the end of `{}`",
                             readable_name(*start.symbol), readable_name(*end.symbol)));
}

Destination BuildMatch::destination(uint64_t target, bool takes_address,
                                    const MappedFunction* from) const {
  // A function pointer must have the recorded value, to compare equal with the pointers in recorded
  // memory.
  if (const auto function = recorded_function_of_.find(target);
      function != recorded_function_of_.end() && takes_address)
    return {Destination::Kind::kRecorded, function->second};
  const bool is_variable = other_.is_variable(target);
  if (is_variable && is_same_file_) return {Destination::Kind::kRecorded, target};
  const LinkSymbol* holder =
      is_variable || other_.is_relocated_constant(target) ? other_.symbol_holding(target) : nullptr;
  const LinkSymbol* ended =
      takes_address && (is_variable || other_.is_relocated_constant(target - 1))
          ? other_.symbol_holding(target - 1)
          : nullptr;
  if (holder == nullptr && ended != nullptr &&
      (is_variable || other_.is_relocated_constant(target)))
    return of_symbol(*ended, target, from);
  if (holder == nullptr)
    return is_variable ? refused(fmt::format("uses data at {:#x} of {}, where there is no symbol",
                                             target, other_.path()))
                       : Destination{Destination::Kind::kOwn, target};
  Destination start = of_symbol(*holder, target, from);
  // The address can be an end pointer only if the function also takes an address inside the object
  // that ends there.
  const auto is_in_ended = [&](const CodeReference& each) {
    return each.takes_address && each.target - ended->address < ended->size;
  };
  if (ended == nullptr || ended == holder || from == nullptr || !from->references ||
      std::ranges::none_of(from->references->relative, is_in_ended))
    return start;
  return start_or_end(std::move(start), of_symbol(*ended, target, from), *from);
}

std::optional<int64_t> BuildMatch::thread_local_offset(int64_t offset) const {
  if (is_same_file_) return offset;
  const auto origin = [](const LinkMap& map) {
    return map.is_executable() ? map.thread_block_size() : 0;
  };
  for (const LinkSymbol& symbol : other_.thread_locals()) {
    const uint64_t within = offset + origin(other_) - symbol.address;
    if (within >= symbol.size) continue;
    const std::vector<const LinkSymbol*> found = counterparts(symbol, nullptr);
    if (found.size() != 1 || found.front()->size != symbol.size) break;
    return found.front()->address + within - origin(recorded_);
  }
  return std::nullopt;
}

bool BuildMatch::has_same_thread_locals() const {
  if (!other_.has_local_symbols() && other_.thread_block_size() != 0) return is_same_file_;
  return std::ranges::all_of(other_.thread_locals(), [&](const LinkSymbol& symbol) {
    const auto offset = static_cast<int64_t>(
        symbol.address - (other_.is_executable() ? other_.thread_block_size() : 0));
    return symbol.size == 0 || thread_local_offset(offset) == offset;
  });
}

bool are_same_constant(const LinkMap& first, uint64_t in_first, const LinkMap& second,
                       uint64_t in_second) {
  if (first.bytes_from(in_first).empty() || second.bytes_from(in_second).empty()) return false;
  const LinkSymbol* before = first.symbol_holding(in_first);
  const LinkSymbol* after = second.symbol_holding(in_second);
  if (before != nullptr && after != nullptr && matching_name(*before) == matching_name(*after)) {
    const uint64_t offset = in_first - before->address;
    if (offset != in_second - after->address) return false;
    if (second.is_relocated_constant(in_second) || after->kind != LinkSymbol::Kind::kData)
      return true;
    return as_text(first.bytes_from(before->address)).substr(0, before->size) ==
           as_text(second.bytes_from(after->address)).substr(0, after->size);
  }
  return !first.is_variable(in_first) && text_at(first, in_first) == text_at(second, in_second);
}

}  // namespace microflow
