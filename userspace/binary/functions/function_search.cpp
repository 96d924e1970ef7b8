#include "binary/functions/function_search.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "binary/dwarf/signature_reader.h"
#include "binary/elf/function_name.h"
#include "binary/functions/coroutine.h"

namespace microflow {
namespace {

constexpr size_t kMaxSuggestions = 5;
constexpr size_t kMaxChoices = 20;
constexpr size_t kMaxNameLength = 8192;

// How well a symbol matches, best first. kMatchKinds is added for a library function that no other
// object can bind to, so that it ranks below all others.
enum Match : int { kWholeName, kInnerName, kTemplate, kMatchKinds, kNoMatch = 2 * kMatchKinds };

bool glob_matches(const std::string& glob, const std::string& text) {
  return ::fnmatch(glob.c_str(), text.c_str(), 0) == 0;
}

Match match(const std::string& symbol, const std::string& wanted, bool as_glob) {
  if (symbol == wanted) return kWholeName;
  const FunctionName name = parse_symbol(symbol);
  if (name.is_cold_part()) return kNoMatch;
  if (as_glob) {
    const bool matches = glob_matches(wanted, name.plain) || glob_matches(wanted, name.full) ||
                         glob_matches("*::" + wanted, name.plain) ||
                         (wanted.starts_with("_Z") && glob_matches(wanted, symbol));
    return matches ? kWholeName : kNoMatch;
  }
  if (symbol == wanted + name.clone) return kWholeName;
  for (const bool inner : {false, true}) {
    if (names_match(name.full, wanted, inner) || names_match(name.plain, wanted, inner) ||
        names_match(name.full + name.clone, wanted, inner)) {
      return inner ? kInnerName : kWholeName;
    }
  }
  return names_match(without_template_arguments(name.plain), wanted, true) ? kTemplate : kNoMatch;
}

FoundFunction found_at(const std::shared_ptr<const Object>& object, const FunctionSymbol& symbol) {
  const FunctionName name = parse_symbol(symbol.name);
  return {object, symbol,
          name.full + name.clone + (symbol.is_old_version ? "@" + symbol.version : "")};
}

void drop_aliases(std::vector<FoundFunction>& found) {
  std::set<std::pair<const Object*, uint64_t>> seen;
  std::erase_if(found, [&](const FoundFunction& each) {
    return !seen.emplace(each.object.get(), each.symbol.address).second;
  });
}

std::vector<std::string> near_names(const Objects& objects, const std::string& wanted) {
  const size_t limit = 1 + wanted.size() / 4;
  std::set<std::pair<size_t, std::string>> near;
  for (const auto& object : objects) {
    for (const FunctionSymbol& symbol : object->symbols()) {
      if (symbol.is_local && object != objects.front()) continue;
      const FunctionName name = parse_symbol(symbol.name);
      const size_t scope =
          wanted.find("::") == std::string::npos ? name.plain.rfind("::") : std::string::npos;
      const auto last =
          std::string_view(name.plain).substr(scope == std::string::npos ? 0 : scope + 2);
      if (last.size() <= wanted.size() + limit && wanted.size() <= last.size() + limit &&
          edit_distance(last, wanted) <= limit) {
        near.emplace(edit_distance(last, wanted), name.plain);
      } else if (wanted.size() > 2 && last.find(wanted) != std::string::npos) {
        near.emplace(limit + last.size(), name.plain);
      }
    }
  }
  std::vector<std::string> names;
  for (const auto& [distance, name] : near) {
    if (names.size() < kMaxSuggestions) names.push_back(name);
  }
  return names;
}

std::vector<std::string> aliases_of(const FoundFunction& function) {
  const auto bare = [](const std::string& name) {
    const size_t start = name.find_first_not_of('_');
    return name.substr(start == std::string::npos ? 0 : start);
  };
  const std::string own = parse_symbol(function.symbol.name).full;
  std::set<std::string> names;
  for (const FunctionSymbol& symbol : function.object->symbols_at(function.symbol.address)) {
    const std::string name = parse_symbol(symbol.name).full;
    // libc gives most functions internal aliases, such as __libc_malloc, which are not worth
    // listing.
    const bool is_private_spelling = name.starts_with("__") && name.ends_with(bare(own));
    if (name != own && !is_private_spelling && names.size() < kMaxChoices) names.insert(name);
  }
  return {names.begin(), names.end()};
}

// The other objects that export the function's symbol.
std::vector<std::string> rival_definitions(const FoundFunction& function, const Objects& objects) {
  std::vector<std::string> paths;
  for (const auto& object : objects) {
    const auto is_rival = [&](const FunctionSymbol& symbol) {
      return !symbol.is_local && symbol.name == function.symbol.name;
    };
    if (&object->file() != &function.object->file() && paths.size() < kMaxSuggestions &&
        std::ranges::any_of(object->symbols(), is_rival)) {
      paths.push_back(object->file().path());
    }
  }
  return paths;
}

}  // namespace

struct FunctionFinder::Query {
  std::string name;
  std::string file;
  std::string version;

  explicit Query(const std::string& wanted) : name(wanted) {
    if (wanted.size() > kMaxNameLength)
      fail("a function's name may have at most {} bytes", kMaxNameLength);
    const size_t colon = wanted.find(':');
    if (colon != std::string::npos && wanted.substr(colon, 2) != "::" && wanted.find('[') > colon) {
      file = wanted.substr(0, colon);
      name = wanted.substr(colon + 1);
    }
    if (const size_t at = name.find('@'); at != std::string::npos) {
      version = name.substr(name.rfind('@') + 1);
      name.resize(at);
    }
  }
};

bool is_address(std::string_view wanted) {
  return wanted.starts_with("0x") || wanted.find("+0x") != std::string_view::npos;
}

bool is_glob(std::string_view wanted) {
  // A star does not make a glob if it is in a parameter list, in template arguments or in
  // operator*.
  const std::string_view name = wanted.substr(0, std::min(wanted.find('('), wanted.find('<')));
  return name.find_first_of("*?") != std::string::npos && !name.ends_with("operator*") &&
         !name.ends_with("operator*=");
}

DebugInfo& FunctionFinder::debug_info(const std::shared_ptr<const Object>& object) {
  return debug_infos_.try_emplace(object, *object).first->second;
}

Die FunctionFinder::die_of(const FoundFunction& function) {
  return debug_info(function.object).function_at(function.symbol.address, function.symbol.name);
}

std::vector<std::string> FunctionFinder::source_files(const FoundFunction& function) {
  std::vector<std::string> files = DebugInfo::source_files(die_of(function));
  if (!function.symbol.source_file.empty()) files.push_back(function.symbol.source_file);
  return files;
}

bool FunctionFinder::is_from_file(const FoundFunction& function, std::string_view file) {
  return file.empty() || std::ranges::any_of(source_files(function), [&](const std::string& path) {
           return path_ends_with(path, file);
         });
}

std::vector<FoundFunction> FunctionFinder::best_matches(const Query& query) {
  const bool as_glob = is_glob(query.name);
  int best = kNoMatch;
  std::vector<FoundFunction> found;
  for (const auto& object : objects_) {
    for (const FunctionSymbol& symbol : object->symbols()) {
      if (!query.version.empty() && symbol.version != query.version) continue;
      int quality = match(symbol.name, query.name, as_glob);
      if (quality < kNoMatch && object != objects_.front() &&
          (symbol.is_local || (!as_glob && query.version.empty() && is_passed_over(symbol)))) {
        quality += kMatchKinds;
      }
      if (quality >= kNoMatch || quality > best) continue;
      if (quality == best && found.back().object != object) continue;
      FoundFunction function = found_at(object, symbol);
      if (!is_from_file(function, query.file)) continue;
      if (std::exchange(best, quality) != quality) found.clear();
      found.push_back(std::move(function));
    }
  }
  return found;
}

std::vector<FoundFunction> FunctionFinder::at_address(const std::string& wanted) const {
  const size_t plus = wanted.starts_with("0x") ? 0 : wanted.rfind("+0x") + 1;
  const auto number = parse_unsigned(wanted.substr(plus + 2), 16);
  if (!number) fail("'{}' is not a hexadecimal address", wanted);
  const uint64_t address = *number;
  const auto named = std::ranges::find_if(objects_, [&](const auto& each) {
    return plus == 0 || base_name(each->file().path()) == wanted.substr(0, plus - 1);
  });
  if (named == objects_.end())
    fail("the program has no file named '{}'", wanted.substr(0, plus - 1));
  const auto& object = *named;
  const std::string& path = object->file().path();
  if (const auto symbols = object->symbols_at(address); !symbols.empty()) {
    return {found_at(object, symbols.front())};
  }
  const auto range = object->range_holding(address);
  if (!range) {
    fail_with_hint(
        fmt::format("{:#x} is in no function that the symbols or the unwind table of {} know",
                    address, path),
        "Give the address as objdump shows it, not as it is in the running process.");
  }
  if (range->start != address) {
    fail("{:#x} is inside a function of {}, which starts at {:#x}", address, path, range->start);
  }
  if (!object->unwind_table().frame_is_empty(address).value_or(true)) {
    fail("{:#x} is the cold part of a function and is never called", address);
  }
  const std::string name = fmt::format("{}{:#x}", wanted.substr(0, plus), address);
  return {{object, {name, address, range->end - address}, name}};
}

// Returns the versions of `symbol` that the importers ask for. An unversioned import appears as "".
const std::set<std::string>& FunctionFinder::imported_versions(const std::string& symbol) {
  if (!imported_versions_) {
    imported_versions_.emplace();
    for (const auto& object : importers_) {
      for (const Import& import : imports_of(object->file()))
        (*imported_versions_)[import.name].insert(import.version);
    }
  }
  return (*imported_versions_)[symbol];
}

// Returns whether the dynamic linker would skip this definition, because every importer asks for
// another version.
bool FunctionFinder::is_passed_over(const FunctionSymbol& symbol) {
  if (symbol.version.empty()) return false;
  const std::set<std::string>& versions = imported_versions(symbol.name);
  return !versions.empty() && !versions.contains("") && !versions.contains(symbol.version);
}

void FunctionFinder::keep_versions_in_use(std::vector<FoundFunction>& found) {
  const auto is_old = [](const FoundFunction& each) { return each.symbol.is_old_version; };
  if (std::ranges::none_of(found, is_old)) return;
  std::vector<FoundFunction> kept;
  for (const FoundFunction& each : found) {
    const std::set<std::string>& versions = imported_versions(each.symbol.name);
    const bool is_default_used = versions.empty() || versions.contains("");
    if (versions.contains(each.symbol.version) || (!is_old(each) && is_default_used))
      kept.push_back(each);
  }
  if (!kept.empty()) found = std::move(kept);
}

// Returns a key that is the same for all clones and versions of one source function.
std::string FunctionFinder::identity(const FoundFunction& function,
                                     const std::vector<FoundFunction>& among) {
  const FunctionName name = parse_symbol(function.symbol.name);
  // Rust's generics can share a name and differ only in their symbols' hashes.
  const bool is_cpp = name.full.ends_with(')') || name.full.find(") ") != std::string::npos;
  std::string base =
      is_cpp ? name.full
             : function.symbol.name.substr(0, function.symbol.name.size() - name.clone.size());
  if (among.size() == 1) return base;
  // The clones of a global function are local symbols. They have a source file while the function
  // itself may not, so the file must stay out of their key.
  const auto same_symbol = std::ranges::count_if(among, [&](const FoundFunction& other) {
    return other.symbol.name == function.symbol.name &&
           other.symbol.version == function.symbol.version;
  });
  const bool has_global = std::ranges::any_of(among, [&](const FoundFunction& other) {
    return !other.symbol.is_local &&
           (is_cpp ? parse_symbol(other.symbol.name).full == base : other.symbol.name == base);
  });
  if (!function.symbol.is_local || (has_global && !name.clone.empty())) return base;
  const std::vector<std::string> files = source_files(function);
  if (files.empty()) return same_symbol > 1 ? fmt::format("{:#x}", function.symbol.address) : base;
  return files.front() + ":" + base;
}

// Returns what the user can give to -e to select only this function.
std::string FunctionFinder::unambiguous_name(const FoundFunction& function,
                                             const std::vector<FoundFunction>& among) {
  const std::string own = identity(function, among);
  const std::string name = parse_symbol(function.symbol.name).full;
  std::vector<std::string> spellings = {name};
  for (const std::string& path : source_files(function)) {
    spellings.push_back(fmt::format("{}:{}", base_name(path), name));
    spellings.push_back(fmt::format("{}:{}", path, name));
  }
  spellings.push_back(function.symbol.name);
  for (const std::string& spelling : spellings) {
    const Query query(spelling);
    const auto is_own_if_matched = [&](const FoundFunction& other) {
      return match(other.symbol.name, query.name, false) != kWholeName ||
             !is_from_file(other, query.file) || identity(other, among) == own;
    };
    if (std::ranges::all_of(among, is_own_if_matched)) return spelling;
  }
  return fmt::format("{:#x}", function.symbol.address);
}

void FunctionFinder::fail_unknown(const Query& query, const std::string& wanted) {
  const std::string where =
      objects_.front()->file().path() + (objects_.size() > 1 ? " or its libraries" : "");
  if (find_inlined(wanted)) {
    fail_with_hint(fmt::format("'{}' is inlined everywhere, and has no code of its own", wanted),
                   "Only `record -e` can take its inlined copies.");
  }
  std::string advice =
      "It may be inlined or stripped. If it is in a library that is loaded later, or in a program "
      "that this one starts, name that file with -x.";
  if (const auto names = near_names(objects_, query.name); !names.empty()) {
    advice = fmt::format("Did you mean: {}?\n{}", join(names, ", "), advice);
  }
  for (const std::string& refusal : objects_.front()->debug_files().refusals)
    advice += "\n" + refusal;
  fail_with_hint(fmt::format("no function '{}' in {}", wanted, where), advice);
}

std::optional<InlinedFunction> FunctionFinder::find_inlined(const std::string& wanted) {
  const Query query(wanted);
  if (is_glob(query.name)) return std::nullopt;
  DebugInfo& debug = debug_info(objects_.front());
  Match best = kNoMatch;
  std::multimap<std::string, Die> found;
  for (const Die& call : debug.inlined_functions()) {
    const std::string symbol(call.linkage_name());
    // GCC gives no symbol to a function that has internal linkage.
    if (symbol.empty() && !names_match(query.name, without_template_arguments(call.name()), true) &&
        !names_match(query.name, call.name(), true))
      continue;
    const std::string name = symbol.empty() ? qualified_name(call.declaration()) : symbol;
    const Match quality = match(name, query.name, false);
    const auto is_wanted = [&](const std::string& path) {
      return path_ends_with(path, query.file);
    };
    if (quality == kNoMatch || quality > best ||
        (!query.file.empty() && std::ranges::none_of(DebugInfo::source_files(call), is_wanted)))
      continue;
    if (std::exchange(best, quality) != quality) found.clear();
    found.emplace(name, call);
  }
  if (found.empty()) return std::nullopt;
  const auto& [symbol, call] = *found.begin();
  if (found.size() == 1)
    return InlinedFunction{objects_.front(), parse_symbol(symbol).plain, debug.inlined_calls(call)};
  std::vector<std::string> choices;
  for (const auto& [name, each] : found) {
    const std::vector<std::string> files = DebugInfo::source_files(each);
    const bool needs_file = found.count(name) > 1 && !files.empty();
    if (choices.size() == kMaxChoices) break;
    choices.push_back(fmt::format("  -e '{}{}{}'", needs_file ? base_name(files.back()) : "",
                                  needs_file ? ":" : "", parse_symbol(name).full));
  }
  fail("'{}' names {} inlined functions; choose with\n{}", wanted, found.size(),
       join(choices, "\n"));
}

size_t FunctionFinder::inlined_count(const FoundFunction& function) {
  return debug_info(function.object).inlined_count(die_of(function));
}

InlinedFunction FunctionFinder::inlined_copies_of(const FoundFunction& function) {
  return {function.object, parse_symbol(function.symbol.name).plain,
          debug_info(function.object).inlined_calls(die_of(function))};
}

bool FunctionFinder::has(const std::string& wanted) { return !best_matches(Query(wanted)).empty(); }

std::vector<FoundFunction> FunctionFinder::find(const std::string& wanted) {
  if (is_address(wanted)) return at_address(wanted);
  const Query query(wanted);
  std::vector<FoundFunction> found = best_matches(query);
  if (found.empty()) fail_unknown(query, wanted);
  if (query.version.empty()) keep_versions_in_use(found);
  drop_aliases(found);
  if (is_glob(query.name)) return found;
  if (parse_symbol(found.front().symbol.name).is_cold_part()) {
    fail("'{}' is the cold part of a function and is never called; name the function", wanted);
  }
  std::map<std::string, const FoundFunction*> distinct;
  for (const FoundFunction& function : found)
    distinct.emplace(identity(function, found), &function);
  if (distinct.size() == 1) return found;

  std::vector<std::string> choices;
  for (const auto& [key, function] : distinct) {
    if (choices.size() == kMaxChoices) break;
    choices.push_back(fmt::format("  -e '{}'", unambiguous_name(*function, found)));
  }
  fail("'{}' names {} functions; choose with\n{}", wanted, distinct.size(), join(choices, "\n"));
}

std::vector<FoundFunction> FunctionFinder::list(const std::string& pattern) {
  const Query query(pattern);
  std::vector<FoundFunction> found;
  for (const auto& object : objects_) {
    for (const FunctionSymbol& symbol : object->symbols()) {
      if (parse_symbol(symbol.name).is_cold_part()) continue;
      FoundFunction function = found_at(object, symbol);
      const bool matches =
          is_glob(query.name)
              ? match(symbol.name, query.name, true) != kNoMatch
              : function.name.find(query.name) != std::string::npos || symbol.name == query.name;
      if (matches && is_from_file(function, query.file)) found.push_back(std::move(function));
    }
  }
  return found;
}

std::string FunctionFinder::declaration(const FoundFunction& function) {
  return function.symbol.is_ifunc || function.extent || is_coroutine_part(function.symbol)
             ? ""
             : declaration_text(die_of(function));
}

void FunctionFinder::describe(FoundFunction& function) {
  DebugInfo& debug = debug_info(function.object);
  const Die die = die_of(function);
  std::vector<std::string>& notes = function.notes;
  // A part of a coroutine takes only the frame pointer, although clang's DWARF gives it the
  // coroutine's parameters.
  if (!is_coroutine_part(function.symbol))
    function.signature = read_signature(debug, die, function.symbol);
  if (auto note = coroutine_note(*function.object, function.symbol))
    notes.push_back(std::move(*note));
  for (const std::string& refusal : function.object->debug_files().refusals)
    notes.push_back(refusal);
  if (!die && !debug.problem().empty()) notes.push_back(debug.problem());
  if (die && !debug.can_scan()) {
    notes.push_back(fmt::format("Its DWARF is over {}, so inlined copies were not looked for.",
                                format_bytes(DebugInfo::kMaxScanSize)));
  }
  if (parse_symbol(function.symbol.name).clone.find(".part") != std::string::npos) {
    notes.emplace_back(
        "It is the part of the function that the compiler split off; calls that return early do "
        "not reach it.");
  }
  if (const std::vector<std::string> aliases = aliases_of(function); !aliases.empty()) {
    notes.push_back(fmt::format("The same code is also {}; calls by any name are counted.",
                                join(aliases, ", ")));
  }
  if (const auto paths = rival_definitions(function, importers_); !paths.empty()) {
    notes.push_back(fmt::format(
        "There is another function of this name in {}. Its calls are not counted here; -x chooses "
        "the file.",
        join(paths, " and in ")));
  }
}

}  // namespace microflow
