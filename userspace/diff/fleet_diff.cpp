#include "diff/fleet_diff.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "diff/host_comparison.h"
#include "diff/source.h"
#include "stats/latencies.h"

namespace microflow {
namespace {

// One input, added up by function, value and host.
struct TalliedInput {
  TalliedInput(const std::vector<std::string>& inputs, const DiffOptions& options,
               Progress& progress)
      : collection(inputs, options.selection.range, progress),
        by(options.selection.by),
        functions(tally(collection, {options.function, by, true})) {}

  HostSide side(const std::string& function, const std::string& value);
  // With every function's runs counted.
  std::map<std::string, FleetTotals> values() const;

  Collection collection;
  std::string by;
  Tally functions;
};

HostSide TalliedInput::side(const std::string& function, const std::string& value) {
  HostSide side{.read_stretches = [this, function, value](const FleetTotals& totals) {
    return tally_stretches(collection, function, by, value, totals, Latencies::kTimeBlocks);
  }};
  if (!functions.contains(function) || !functions[function].contains(value)) return side;
  for (const auto& [host, totals] : functions[function][value]) {
    if (totals.latency.count() > 0) side.hosts[host] = &totals;
  }
  return side;
}

std::map<std::string, FleetTotals> TalliedInput::values() const {
  std::map<std::string, FleetTotals> sums;
  for (const auto& [function, values] : functions) {
    for (const auto& [value, hosts] : values) {
      const FleetTotals sum = sum_of_hosts(hosts);
      if (sum.latency.count() > 0 && (by.empty() || !value.empty())) sums[value].add(sum);
    }
  }
  return sums;
}

DiffInput describe_input(std::string name, const FleetTotals& totals) {
  std::set<std::string> builds;
  for (const std::string& build : totals.builds) builds.insert(abbreviated_id(build));
  return {std::move(name),
          "recordings",
          totals.runs == 0
              ? ""
              : utc_date(totals.first_unix_ns) + " to " + utc_date(totals.last_unix_ns),
          listed(totals.hosts),
          listed(totals.cpus),
          listed(builds)};
}

class FleetDiff {
 public:
  explicit FleetDiff(const DiffOptions& options)
      : options_(options), host_options_{options.comparison, options.wants_curves} {
    host_options_.comparison.tests_shapes = false;
    result_.options = options.comparison;
  }

  void compare_two(TalliedInput& a, const std::string& a_value, TalliedInput& b,
                   const std::string& b_value);
  void compare_each_with_rest(TalliedInput& input, const std::vector<std::string>& values);
  void note_omissions(const TalliedInput& input);
  const std::vector<std::string>& warnings() const { return result_.warnings; }
  DiffResult finish(DiffInput a, DiffInput b);

 private:
  std::vector<DiffEntry> compare_function_with_rest(TalliedInput& input,
                                                    const std::string& function,
                                                    const std::vector<std::string>& values) const;

  const DiffOptions& options_;
  HostComparisonOptions host_options_;
  DiffResult result_;
  std::vector<Comparison> comparisons_;  // with those that are not shown
  std::vector<std::string> obstacles_;   // to passing a gate
};

void FleetDiff::compare_two(TalliedInput& a, const std::string& a_value, TalliedInput& b,
                            const std::string& b_value) {
  std::set<std::string> names;
  for (const TalliedInput* input : {&a, &b}) {
    for (const auto& [name, values] : input->functions) names.insert(name);
  }
  host_options_.comparison.questions = names.size();
  for (const std::string& name : names) {
    HostSide a_side = a.side(name, a_value);
    HostSide b_side = b.side(name, b_value);
    if (a_side.hosts.empty() && b_side.hosts.empty()) continue;
    if (a_side.hosts.empty() || b_side.hosts.empty()) {
      result_.warnings.push_back(
          fmt::format("only {} has calls of {}", a_side.hosts.empty() ? "B" : "A", name));
      if (b_side.hosts.empty()) obstacles_.push_back(result_.warnings.back());
      continue;
    }
    DiffEntry entry = compare_hosts(std::move(a_side), std::move(b_side), host_options_);
    entry.function = entry.comparison.name = name;
    entry.value = b_value;
    comparisons_.push_back(entry.comparison);
    result_.entries.push_back(std::move(entry));
  }
  if (result_.entries.empty()) fail("the two sides have no function with timed calls in common");
}

bool stands_out(const DiffEntry& entry) { return entry.comparison.verdict <= Change::kMixed; }

// How far the lower end of its worst interval is above the peers.
double surest_slowdown(const DiffEntry& entry) {
  double most = 0;
  for (const QuantileComparison& each : entry.comparison.quantiles)
    most = std::max(most, each.joint_interval ? each.joint_interval->low : 0);
  return most;
}

std::vector<DiffEntry> FleetDiff::compare_function_with_rest(
    TalliedInput& input, const std::string& function,
    const std::vector<std::string>& values) const {
  std::map<std::string, HostSide> sides;
  HostSide everyone;
  for (const auto& [value, hosts] : input.functions[function]) {
    HostSide side = input.side(function, value);
    if (value.empty() || side.hosts.empty()) continue;
    everyone.hosts.insert(side.hosts.begin(), side.hosts.end());
    sides[value] = std::move(side);
  }
  const HostsAgainstPeers peers(everyone, host_options_);
  std::vector<DiffEntry> entries;
  for (const std::string& value : values) {
    if (!sides.contains(value) || sides.size() < 2) continue;
    const HostSide& own = sides[value];
    const auto& [host, totals] = *own.hosts.begin();
    if (own.hosts.size() == 1 && everyone.hosts.size() > 2) {
      entries.push_back(peers.compare(host, *totals));
      if (stands_out(entries.back()) || values.size() == 1)
        peers.add_curves(entries.back(), *totals);
    } else {
      HostSide rest;
      for (const auto& [other, side] : sides) {
        if (other == value) continue;
        rest.hosts.insert(side.hosts.begin(), side.hosts.end());
        rest.read_stretches = side.read_stretches;
      }
      entries.push_back(compare_hosts(std::move(rest), own, host_options_));
    }
    entries.back().function = function;
    entries.back().value = value;
    entries.back().comparison.name = fmt::format("{}, {}={}", function, input.by, value);
  }
  return entries;
}

void FleetDiff::compare_each_with_rest(TalliedInput& input,
                                       const std::vector<std::string>& values) {
  host_options_.comparison.questions = values.size() * input.functions.size();
  DiffRanking ranking{input.by};
  std::set<std::string> judged;
  for (const auto& [function, its_values] : input.functions) {
    std::vector<DiffEntry> entries = compare_function_with_rest(input, function, values);
    std::ranges::stable_sort(entries, std::greater(), [](const DiffEntry& entry) {
      return std::pair(stands_out(entry), surest_slowdown(entry));
    });
    // If none stands out, the one that comes nearest shows how much could have been missed.
    for (bool is_first = true; DiffEntry & entry : entries) {
      comparisons_.push_back(entry.comparison);
      if (std::ranges::any_of(entry.comparison.quantiles,
                              [](const auto& each) { return each.interval.has_value(); }))
        judged.insert(entry.value);
      if (stands_out(entry)) ranking.standing_out.emplace(entry.value, entry.comparison.verdict);
      if (std::exchange(is_first, false) || stands_out(entry))
        result_.entries.push_back(std::move(entry));
    }
  }
  if (result_.entries.empty()) fail("no function has timed calls for two values of {}", input.by);
  ranking.judged = judged.size();
  ranking.unjudged = values.size() - judged.size();
  if (values.size() > 1) result_.ranking = std::move(ranking);
}

void FleetDiff::note_omissions(const TalliedInput& input) {
  if (const size_t count = input.collection.unreadable_files().size(); count > 0)
    obstacles_.push_back(count_of(count, "file") + " could not be read");
  uint64_t unlabelled = 0;
  uint64_t thinned = 0;
  for (const auto& [function, values] : input.functions) {
    FleetTotals all;
    for (const auto& [value, hosts] : values) all.add(sum_of_hosts(hosts));
    thinned = std::max(thinned, all.thinned_runs);
    if (!input.by.empty() && values.contains(""))
      unlabelled = std::max(unlabelled, sum_of_hosts(values.at("")).runs);
  }
  if (unlabelled > 0) {
    result_.warnings.push_back(
        fmt::format("left out: {} without the label {}", count_of(unlabelled, "run"), input.by));
  }
  if (thinned > 0) {
    result_.warnings.push_back(
        fmt::format("left out: {} whose latencies `watch` has dropped", count_of(thinned, "run")));
  }
}

DiffResult FleetDiff::finish(DiffInput a, DiffInput b) {
  result_.a = std::move(a);
  result_.b = std::move(b);
  if (options_.gate) result_.gate = judge_gate(*options_.gate, comparisons_, obstacles_);
  return std::move(result_);
}

// `wanted` is a value, or the start of only one, as of a build ID.
std::string find_value(const std::vector<std::string>& values, const std::string& wanted,
                       const char* option) {
  if (wanted.empty() || std::ranges::count(values, wanted) > 0) return wanted;
  std::set<std::string> matches;
  for (const std::string& value : values) {
    if (value.starts_with(wanted)) matches.insert(value);
  }
  if (matches.size() == 1) return *matches.begin();
  if (matches.empty())
    fail("{}: no recording has '{}'; there are {}", option, wanted,
         listed({values.begin(), values.end()}));
  fail("{}: '{}' could be {}", option, wanted, listed(matches));
}

// Builds follow each other, and so do the values of any label that changes on a host.
bool are_in_sequence(const std::string& by, const std::map<std::string, FleetTotals>& values) {
  std::set<std::string> hosts;
  size_t count = 0;
  for (const auto& [value, totals] : values) {
    hosts.insert(totals.hosts.begin(), totals.hosts.end());
    count += totals.hosts.size();
  }
  return is_build_label(by) || hosts.size() < count || values.size() == 2;
}

DiffResult diff_by_label(const DiffOptions& options, Progress& progress) {
  TalliedInput input(options.selection.inputs, options, progress);
  std::map<std::string, FleetTotals> totals = input.values();
  std::vector<std::string> values;
  values.reserve(totals.size());
  for (const auto& [value, sum] : totals) values.push_back(value);
  FleetDiff diff(options);
  diff.note_omissions(input);
  if (values.size() < 2) {
    fail_with_hint(
        fmt::format("--by {}: a comparison takes two values, and the timed calls have {}", input.by,
                    values.empty() ? "none" : "only " + abbreviated_id(values.front())),
        join(diff.warnings(), "\n"));
  }
  std::ranges::stable_sort(values, {},
                           [&](const auto& each) { return totals[each].first_unix_ns; });
  std::string a = find_value(values, options.baseline, "--baseline");
  std::string b = find_value(values, options.candidate, "--candidate");
  const auto named = [&](const std::string& value) {
    return describe_input(fmt::format("{}={}", input.by, abbreviated_id(value)), totals[value]);
  };
  if (a.empty() && !are_in_sequence(input.by, totals)) {
    diff.compare_each_with_rest(input, b.empty() ? values : std::vector{b});
    FleetTotals rest;
    for (const auto& [value, sum] : totals) rest.add(value == b ? FleetTotals() : sum);
    return diff.finish(describe_input("the rest", rest),
                       b.empty() ? DiffInput{"each " + input.by, "recordings"} : named(b));
  }
  if (b.empty()) b = values.back() != a ? values.back() : values[values.size() - 2];
  const auto place = std::ranges::find(values, b);
  if (a.empty()) a = place != values.begin() ? *std::prev(place) : values[1];
  if (a == b) fail("--baseline and --candidate are both {}", a);
  diff.compare_two(input, a, input, b);
  DiffInput b_input = named(b);
  if (values.size() > 2) {
    b_input.notes.push_back(
        fmt::format("Of the {} values, --baseline and --candidate choose others.",
                    format_count(values.size())));
  }
  return diff.finish(named(a), std::move(b_input));
}

}  // namespace

DiffResult diff_fleet(const DiffOptions& options, Progress& progress) {
  if (!options.selection.by.empty()) return diff_by_label(options, progress);
  const std::vector<std::string>& names = options.selection.inputs;
  TalliedInput a({names.front()}, options, progress);
  TalliedInput b({names.back()}, options, progress);
  FleetDiff diff(options);
  diff.note_omissions(a);
  diff.note_omissions(b);
  diff.compare_two(a, "", b, "");
  return diff.finish(describe_input(names.front(), a.values()[""]),
                     describe_input(names.back(), b.values()[""]));
}

}  // namespace microflow
