#include "binary/function_search.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "binary/function_name.h"

namespace microflow {
namespace {

using Objects = std::vector<std::shared_ptr<const Object>>;

constexpr size_t kMaxSuggestions = 5;
constexpr size_t kMaxChoices = 20;

// Best first.
enum class Match : uint8_t { kSymbol, kWholeName, kInnerName, kTemplate, kNone };

Match match(const FunctionSymbol& symbol, const std::string& wanted) {
  if (symbol.name == wanted) return Match::kSymbol;
  const FunctionName name = parse_symbol(symbol.name);
  if (name.is_cold_part()) return Match::kNone;
  for (const bool inner : {false, true}) {
    if (names_match(name.full, wanted, inner) || names_match(name.plain, wanted, inner)) {
      return inner ? Match::kInnerName : Match::kWholeName;
    }
  }
  if (names_match(without_template_arguments(name.plain), wanted, true)) return Match::kTemplate;
  return Match::kNone;
}

[[noreturn]] void fail_unknown(const Objects& objects, const std::string& wanted) {
  const size_t limit = 1 + wanted.size() / 4;
  std::set<std::pair<size_t, std::string>> near;
  for (const auto& object : objects) {
    for (const FunctionSymbol& symbol : object->symbols()) {
      const FunctionName name = parse_symbol(symbol.name);
      const size_t scope =
          wanted.find("::") == std::string::npos ? name.plain.rfind("::") : std::string::npos;
      const std::string_view last =
          std::string_view(name.plain).substr(scope == std::string::npos ? 0 : scope + 2);
      if (last.size() <= wanted.size() + limit && edit_distance(last, wanted) <= limit) {
        near.emplace(edit_distance(last, wanted), name.plain);
      } else if (wanted.size() > 2 && last.find(wanted) != std::string_view::npos) {
        near.emplace(limit + last.size(), name.plain);
      }
    }
  }
  std::vector<std::string> names;
  for (const auto& [distance, name] : near) {
    if (names.size() < kMaxSuggestions) names.push_back(name);
  }
  const std::string where =
      objects.front()->file().path() + (objects.size() > 1 ? " or its libraries" : "");
  if (!names.empty())
    fail("no function '{}' in {}\nDid you mean: {}?", wanted, where, join(names, ", "));
  fail(
      "no function '{}' in {}\nIt may be inlined, stripped, or in an object that is not loaded "
      "yet: name that with -x.",
      wanted, where);
}

[[noreturn]] void fail_ambiguous(const std::vector<FoundFunction>& found,
                                 const std::string& wanted) {
  std::vector<std::string> choices;
  for (const FoundFunction& function : found) {
    if (choices.size() == kMaxChoices) break;
    const bool shared = std::ranges::count(found, function.name, &FoundFunction::name) > 1;
    choices.push_back(fmt::format("  -e '{}'", shared ? function.symbol.name : function.name));
  }
  fail("'{}' names {} functions; choose with\n{}", wanted, found.size(), join(choices, "\n"));
}

}  // namespace

FoundFunction find_function(const Objects& objects, const std::string& wanted) {
  Match best = Match::kNone;
  std::vector<FoundFunction> found;
  for (const auto& object : objects) {
    for (const FunctionSymbol& symbol : object->symbols()) {
      const Match quality = match(symbol, wanted);
      if (quality == Match::kNone || quality > best) continue;
      if (quality < best) found.clear();
      best = quality;
      if (!found.empty() &&
          (found.back().object != object || found.back().symbol.address == symbol.address)) {
        continue;
      }
      const FunctionName name = parse_symbol(symbol.name);
      found.push_back({object, symbol, name.full + name.clone});
    }
  }
  if (found.empty()) fail_unknown(objects, wanted);
  if (found.size() > 1) fail_ambiguous(found, wanted);
  if (parse_symbol(found.front().symbol.name).is_cold_part()) {
    fail("'{}' is the cold part of a function and is never called; name the function", wanted);
  }
  if (found.front().symbol.is_ifunc) {
    fail("'{}' is an IFUNC, whose symbol only selects an implementation; name that one", wanted);
  }
  return found.front();
}

}  // namespace microflow
