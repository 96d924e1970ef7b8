#include "diff/pairing.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace microflow {
namespace {

constexpr size_t kMostSeriesNamed = 6;

std::set<std::string> scenarios_of(const DiffSource& source) {
  std::set<std::string> scenarios;
  for (const DiffSeries& series : source.series) scenarios.insert(series.scenario);
  return scenarios;
}

// Keeps only the scenario that the other side has, or else `fitted`, which represents production.
void narrow_to_one_scenario(DiffSource& source, const std::string& others) {
  const std::set<std::string> scenarios = scenarios_of(source);
  const std::string chosen = scenarios.contains(others) ? others : "fitted";
  if (!scenarios.contains(chosen)) {
    fail("{0} has the scenarios {1}; choose one, as in {0}:{2}", source.input.name,
         join({scenarios.begin(), scenarios.end()}, ", "), *scenarios.begin());
  }
  std::erase_if(source.series, [&](const DiffSeries& series) { return series.scenario != chosen; });
  source.input.notes.push_back(
      fmt::format("Of its scenarios, this is {}; FILE:SCENARIO chooses another.", chosen));
}

std::string full_name(const DiffSeries& series, bool with_scenario) {
  return with_scenario ? series.function + ":" + series.scenario : series.function;
}

std::string first_names(std::vector<std::string> names) {
  const bool has_more = names.size() > kMostSeriesNamed;
  names.resize(std::min(names.size(), kMostSeriesNamed));
  return join(names, ", ") + (has_more ? " and more" : "");
}

// Filters an imported file by name. A recording was filtered when it was loaded, by looser rules.
void keep_only(const std::string& function, DiffSource& source) {
  if (function.empty() || !source.functions.empty() || source.series.size() == 1) return;
  std::erase_if(source.series,
                [&](const DiffSeries& series) { return series.function != function; });
  if (source.series.empty()) fail("{} has no '{}'", source.input.name, function);
}

}  // namespace

Pairing pair_series(DiffSource& a, DiffSource& b, const std::string& function) {
  keep_only(function, a);
  keep_only(function, b);
  const std::set<std::string> in_a = scenarios_of(a);
  const std::set<std::string> in_b = scenarios_of(b);
  const bool by_scenario = in_a.size() > 1 && in_b.size() > 1;
  if (!by_scenario && in_a.size() > 1) narrow_to_one_scenario(a, *in_b.begin());
  if (!by_scenario && in_b.size() > 1) narrow_to_one_scenario(b, *in_a.begin());

  Pairing pairing;
  if (a.series.size() == 1 && b.series.size() == 1) {
    const std::string& before = a.series[0].function;
    const std::string& after = b.series[0].function;
    // A function's name says more than that of a column or a file.
    const bool names_a = before == after || (!a.functions.empty() && b.functions.empty());
    const bool names_b = a.functions.empty() && !b.functions.empty();
    pairing.pairs.push_back({names_a   ? before
                             : names_b ? after
                                       : before + " vs " + after,
                             a.series.data(), b.series.data()});
    return pairing;
  }
  std::multimap<std::string, const DiffSeries*> unpaired;
  for (const DiffSeries& series : b.series)
    unpaired.emplace(full_name(series, by_scenario), &series);
  for (const DiffSeries& series : a.series) {
    const std::string name = full_name(series, by_scenario);
    const auto match = unpaired.lower_bound(name);
    if (match == unpaired.end() || match->first != name) {
      pairing.only_in_a.push_back(name);
      continue;
    }
    pairing.pairs.push_back({name, &series, match->second});
    unpaired.erase(match);
  }
  for (const auto& [name, series] : unpaired) pairing.only_in_b.push_back(name);
  if (pairing.pairs.empty()) {
    fail("the inputs have no name in common: {} has {}, and {} has {}; choose with FILE:NAME or -e",
         a.input.name, first_names(pairing.only_in_a), b.input.name,
         first_names(pairing.only_in_b));
  }
  return pairing;
}

std::vector<std::string> Pairing::unpaired_in_words() const {
  std::vector<std::string> sentences;
  if (!only_in_a.empty()) sentences.push_back("only A has " + first_names(only_in_a));
  if (!only_in_b.empty()) sentences.push_back("only B has " + first_names(only_in_b));
  return sentences;
}

}  // namespace microflow
