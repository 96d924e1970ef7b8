#include "diff/diff.h"

#include <algorithm>
#include <future>

#include "base/text.h"
#include "base/units.h"
#include "diff/fleet_diff.h"
#include "diff/input_mix.h"
#include "diff/pairing.h"
#include "diff/replay_drift.h"
#include "diff/tail_shift.h"
#include "recording/file_facts.h"

namespace microflow {
namespace {

constexpr double kLeastShareOfSameCalls = 0.99;
constexpr double kMostOmittedForAPass = 0.05;

DiffSource load_source(const std::string& text, const DiffOptions& options) {
  const InputName name = split_input_name(text);
  const TimeRange& range = options.selection.range;
  const bool is_recording = looks_like_recording(name.path);
  if (!is_recording && !range.is_all_time())
    fail("--since and --until are for recordings, and {} is none", name.path);
  DiffSource source = is_recording ? load_recorded_source(name, options.function, range)
                                   : load_imported_source(name, options.import);
  source.input.name = text;
  return source;
}

bool timed_the_same_calls(const ReplayFacts& a, const ReplayFacts& b) {
  const auto shared =
      std::ranges::count_if(a.calls, [&](const auto& call) { return b.calls.contains(call); });
  return static_cast<double>(shared) >=
         kLeastShareOfSameCalls * static_cast<double>(std::max(a.calls.size(), b.calls.size()));
}

LatencyPair latency_pair_of(const SeriesPair& pair, const ReplayDrift& drift) {
  return {.name = pair.name,
          .a = &pair.a->latencies,
          .b = &pair.b->latencies,
          .has_same_inputs = pair.a->replay && pair.b->replay &&
                             timed_the_same_calls(*pair.a->replay, *pair.b->replay),
          .machine_ratio = drift.machine_ratio,
          .drift = drift.share};
}

std::vector<std::string> input_warnings(const DiffSource& a, const DiffSource& b,
                                        const Pairing& pairing) {
  std::vector<std::string> warnings = pairing.unpaired_in_words();
  if (!a.cpus.empty() && !b.cpus.empty() && a.cpus != b.cpus) {
    warnings.push_back(fmt::format("the CPUs differ: A ran on {}, and B on {}",
                                   join({a.cpus.begin(), a.cpus.end()}, ", "),
                                   join({b.cpus.begin(), b.cpus.end()}, ", ")));
  } else if (a.input.kind == b.input.kind && !a.input.host.empty() && !b.input.host.empty() &&
             a.input.host != b.input.host) {
    warnings.push_back(fmt::format("the hosts differ{}: A ran on {}, and B on {}",
                                   a.cpus.empty() ? ", and so may the CPUs" : "", a.input.host,
                                   b.input.host));
  }

  return warnings;
}

bool mixes_means_and_calls(const SeriesPair& pair) {
  return (pair.a->latencies.kind() == ValueKind::kBatchMeans) !=
         (pair.b->latencies.kind() == ValueKind::kBatchMeans);
}

std::vector<std::string> pair_warnings(const SeriesPair& pair, bool has_same_inputs) {
  std::vector<std::string> warnings;
  for (const auto& [side, series] : {std::pair("A", pair.a), std::pair("B", pair.b)}) {
    for (const Omission& omission : series->omissions)
      warnings.push_back(fmt::format("{} has {}", side, omission.text));
    for (const std::string& warning : series->warnings)
      warnings.push_back(fmt::format("in {}, {}", side, warning));
    if (series->latencies.count() > 1 && series->latencies.blocks().size() < 2) {
      warnings.push_back(
          fmt::format("{} cannot be cut into stretches of time, so its calls are taken to be "
                      "independent, and the intervals may be too narrow",
                      side));
    }
  }
  if (mixes_means_and_calls(pair))
    warnings.emplace_back(
        "one side has means of batches and the other single calls, whose median is not their mean");
  if (has_same_inputs) return warnings;
  if (const auto shifted = shifted_inputs(pair.a->recorded, pair.b->recorded); !shifted.empty())
    warnings.push_back("the input mix has shifted, which may be the cause of a change: " +
                       join(shifted, ", "));
  return warnings;
}

void add_gate_obstacles(const SeriesPair& pair, const Comparison& comparison,
                        std::vector<std::string>& obstacles) {
  if (mixes_means_and_calls(pair))
    obstacles.push_back(pair.name + " sets means against single calls");
  for (const auto& [side, series] : {std::pair("A", pair.a), std::pair("B", pair.b)}) {
    for (const Omission& omission : series->omissions) {
      const auto omitted = static_cast<double>(omission.count);
      if (omitted >
          kMostOmittedForAPass * (omitted + static_cast<double>(series->latencies.count())))
        obstacles.push_back(fmt::format("{} of {} has {}", side, pair.name, omission.text));
    }
  }
  // Calls that outlasted the probes are the slowest ones, so a few of them are enough to move the
  // highest quantile.
  double tail = 0.5;
  for (const QuantileComparison& each : comparison.quantiles) {
    if (each.interval) tail = std::min(tail, 1 - each.quantile.fraction);
  }
  if (2 * static_cast<double>(pair.b->outlasted) >
      tail * static_cast<double>(pair.b->latencies.count()))
    obstacles.push_back(fmt::format("B of {} lacks {} that outlasted the probes", pair.name,
                                    count_of(pair.b->outlasted, "call")));
}

std::optional<WatchedTail> watched_tail_of(const DiffSeries& series) {
  if (series.replay || series.recorded.empty()) return std::nullopt;
  WatchedTail tail{.latencies = &series.latencies};
  for (const FunctionSummary* summary : series.recorded) {
    if (!summary->watch) return std::nullopt;
    for (const Tail& snapshot : summary->tails) tail.snapshots.push_back(&snapshot);
    // Snapshots are lost regardless of latency, so treat a loss as if fewer calls had been watched.
    const auto triggered = static_cast<double>(
        std::max<uint64_t>({1, summary->watch->triggered, summary->watch->lost}));
    tail.calls += static_cast<double>(summary->counts.completed) *
                  (1 - static_cast<double>(summary->watch->lost) / triggered);
  }
  return tail;
}

DiffSide side_of(const Latencies& latencies, bool wants_curve) {
  return {name_of(latencies.kind()), latencies.count(), latencies.processes(), latencies.basis(),
          wants_curve ? quantile_curve(latencies) : std::vector<CurvePoint>()};
}

}  // namespace

DiffResult diff(DiffOptions options, Progress& progress) {
  if (options.gate)
    options.comparison.quantiles =
        with_gated_quantiles(options.comparison.quantiles, *options.gate);
  const std::vector<std::string>& inputs = options.selection.inputs;
  const auto is_several = [](const std::string& input) {
    return names_several_files({split_input_name(input).path});
  };
  if (!options.selection.by.empty() || std::ranges::any_of(inputs, is_several))
    return diff_fleet(options, progress);

  // Parsing and sorting dominate the time for large files, so load the two inputs in parallel. The
  // threads share only `options`, which they do not change.
  std::future<DiffSource> loading_b =
      std::async(std::launch::async, load_source, inputs.back(), std::cref(options));
  DiffSource a = load_source(inputs.front(), options);
  DiffSource b = loading_b.get();
  const Pairing pairing = pair_series(a, b, options.function);
  std::vector<std::string> warnings = input_warnings(a, b, pairing);
  std::vector<LatencyPair> pairs;
  for (const SeriesPair& pair : pairing.pairs) {
    const ReplayDrift drift = drift_between(*pair.a, *pair.b, options.drift);
    pairs.push_back(latency_pair_of(pair, drift));
    for (const std::string& warning : drift.warnings) {
      if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
    }
  }
  const std::vector<Comparison> comparisons = compare(pairs, options.comparison);

  DiffResult result{a.input, b.input, options.comparison};
  result.warnings = std::move(warnings);
  std::vector<std::string> obstacles;
  if (!pairing.only_in_a.empty()) obstacles.push_back(pairing.unpaired_in_words().front());
  for (size_t index = 0; index < pairs.size(); ++index) {
    const SeriesPair& pair = pairing.pairs[index];
    DiffEntry& entry = result.entries.emplace_back(
        DiffEntry{comparisons[index], pair.b->function,
                  pair.a->scenario == pair.b->scenario ? pair.a->scenario : "",
                  side_of(pair.a->latencies, options.wants_curves),
                  side_of(pair.b->latencies, options.wants_curves)});
    entry.drift = pairs[index].drift;
    if (!entry.comparison.spans_processes && entry.a.count > 0 && entry.b.count > 0)
      entry.scope = "With one process on a side, this describes these two runs, not the builds.";
    entry.warnings = pair_warnings(pair, pairs[index].has_same_inputs);
    const auto a_tail = watched_tail_of(*pair.a);
    const auto b_tail = watched_tail_of(*pair.b);
    if (a_tail && b_tail) entry.tail = explain_tail_shift(*a_tail, *b_tail);
    add_gate_obstacles(pair, entry.comparison, obstacles);
  }
  if (options.gate) result.gate = judge_gate(*options.gate, comparisons, obstacles);
  return result;
}

}  // namespace microflow
