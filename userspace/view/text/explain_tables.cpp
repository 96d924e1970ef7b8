#include "view/text/explain_tables.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/units.h"
#include "view/explain_answer.h"
#include "view/table.h"

namespace microflow {
namespace {

constexpr size_t kMostDetailRows = 5;

ExplainTable line_shift_table(const ExplainResult& result) {
  if (!result.shift) return {};
  ExplainTable table{"Where the cycles moved, by the line to blame (modelled)",
                     "rrrl",
                     {{"change", "before", "after", "mostly", "code", "line"}}};
  for (const BuildShift::Line& line : result.shift->lines) {
    if (table.rows.size() > 2 * kMostDetailRows ||
        std::abs(line.change()) < kLeastShareOfHotCode * result.shift->model_cycles[0])
      break;
    table.rows.push_back({format_change(line.change()), format_mean(line.cycles[0]),
                          format_mean(line.cycles[1]), line.kinds.front().kind,
                          line.has_other_code ? "changed" : "same", shifted_place(line)});
  }
  return table;
}

ExplainTable kind_shift_table(const ExplainResult& result) {
  if (!result.shift) return {};
  ExplainTable table{
      "Where the cycles moved, by cause (modelled)", "rrrl", {{"change", "before", "after", ""}}};
  for (const BuildShift::Kind& kind : result.shift->kinds) {
    if (std::abs(kind.change()) < kLeastShareOfRow * result.shift->model_cycles[0]) break;
    table.rows.push_back({format_change(kind.change()), format_mean(kind.cycles[0]),
                          format_mean(kind.cycles[1]), kind.kind});
  }
  return table;
}

std::string measured_cell(const RankedCause& cause) {
  if (cause.measured_gain) return format_measured_gain(*cause.measured_gain);
  return cause.measured_bound ? "≤" + format_gain(*cause.measured_bound) : "-";
}

ExplainTable cause_table(const ExplainResult& result) {
  ExplainTable table{"Causes, by the time saved without each",
                     "rlrrl",
                     {{"", "kind", "measured", "modelled", "cause"}}};
  std::map<std::string, std::vector<std::string>> unmeasured;
  for (const RankedCause& cause : result.causes) {
    const std::string rank = std::to_string(table.rows.size());
    table.rows.push_back(
        {rank, cause.kind, measured_cell(cause), format_gain(cause.predicted_gain), cause.what});
    if (!cause.measured_gain) unmeasured[cause.experiment].push_back(rank);
  }
  for (const auto& [reason, ranks] : unmeasured)
    table.remarks.push_back(fmt::format("No measurement for {}: {}.", join(ranks, ", "), reason));
  if (std::ranges::any_of(result.causes,
                          [](const RankedCause& each) { return each.measured_bound.has_value(); }))
    table.remarks.emplace_back(
        "≤ is what an experiment saves that takes away this cause and others.");
  for (const RankedCause& cause : result.contradicted) {
    table.remarks.push_back(
        fmt::format("Left out, since the real CPU contradicts it: {} ({} modelled, {} measured).",
                    cause.what, format_gain(cause.predicted_gain), measured_cell(cause)));
  }
  return table;
}

ExplainTable experiment_table(const ExplainResult& result) {
  ExplainTable table{
      "Experiments on the whole call", "lr", {{"time saved by", "measured", "modelled"}}};
  for (const NativeExperiment& each : result.experiments) {
    table.rows.push_back(
        {each.change, format_measured_gain(each.measured_gain), format_gain(each.predicted_gain)});
  }
  return table;
}

std::string member_names(const StructUse& use, bool is_touched) {
  constexpr size_t kMostNames = 8;
  std::vector<std::string> names;
  for (const StructUse::Member& member : use.members) {
    if ((member.accesses > 0) == is_touched) names.push_back(member.name);
  }
  if (names.size() > kMostNames) {
    names[kMostNames - 1] = fmt::format("and {} more", names.size() - kMostNames + 1);
    names.resize(kMostNames);
  }
  return join(names, ", ");
}

ExplainTable struct_table(const ExplainResult& result) {
  ExplainTable table{
      "Structs", "lrrrrl", {{"", "share", "size", "lines", "used", "members touched"}}};
  for (const StructUse& use : result.structs) {
    if (use.cycles < kLeastShareOfRow * result.cycles.total()) continue;
    const std::string untouched = member_names(use, false);
    table.rows.push_back(
        {shortened(use.name), share_of_call(result, use.cycles), format_count(use.size),
         format_mean(use.lines), format_gain(use.used_bytes / use.lines / kLineSize),
         member_names(use, true) + (untouched.empty() ? "" : "; not " + untouched)});
  }
  if (table.rows.size() > 1) {
    table.remarks.emplace_back(
        "`lines` is how many cache lines of the struct a call touches, and `used` how much of "
        "those it reads or writes. `share` is of the modelled cycles.");
  }
  return table;
}

ExplainTable misprediction_table(const ExplainResult& result) {
  const WrongPathTotals& paths = result.wrong_paths;
  if (std::abs(paths.cost.direct) + std::abs(paths.cost.hidden()) < 2 * kLeastShareOfHotCode)
    return {};
  ExplainTable table{"What mispredictions cost (modelled)",
                     "lr",
                     {{"", "direct", "hidden", "of which the wrong path"}}};
  const auto add = [&](const std::string& name, const MispredictionCost& cost) {
    table.rows.push_back(
        {name, format_gain(cost.direct), format_gain(cost.hidden()), format_gain(cost.wrong_path)});
  };
  add(fmt::format("all {} in a call", format_mean(paths.count)), paths.cost);
  for (const RankedCause& cause : result.causes) {
    if (cause.misprediction && table.rows.size() < kMostDetailRows)
      add(shortened(result.lines[cause.line].place), *cause.misprediction);
  }
  table.remarks.push_back(fmt::format(
      "The direct cost is refilling the pipeline. The hidden cost is that later work starts late, "
      "and "
      "what the wrong path does to the caches; below zero, that helps. A call's wrong paths run {} "
      "instructions and fetch {} cache lines, {} of which it needs later. They evict {} that it "
      "needs.",
      format_mean(paths.instructions), format_mean(paths.lines), format_mean(paths.useful_lines),
      format_mean(paths.evicted_lines)));
  return table;
}

ExplainTable split_table(const ExplainResult& result) {
  const CycleSplit& cycles = result.cycles;
  const TopDown& slots = result.top_down;
  std::map<std::string, double> kinds;
  for (const CriticalWait& wait : result.critical_path)
    kinds[wait.kind] += wait.cycles / cycles.total();
  std::erase_if(kinds, [](const auto& kind) { return kind.second < kLeastShareOfRow; });
  using Shares = std::vector<std::pair<std::string, double>>;
  std::array<Shares, 3> columns = {Shares{{"computing", cycles.computing / cycles.total()},
                                          {"stalled", cycles.stalled / cycles.total()},
                                          {"flushed", cycles.flushed / cycles.total()},
                                          {"drained", cycles.drained / cycles.total()}},
                                   Shares{{"retiring", slots.retiring},
                                          {"bad speculation", slots.bad_speculation},
                                          {"front end", slots.front_end},
                                          {"back end", slots.back_end}},
                                   Shares(kinds.begin(), kinds.end())};
  std::ranges::stable_sort(columns.back(), std::greater(), &Shares::value_type::second);
  ExplainTable table{"Where the modelled cycles go",
                     "lrlrlr",
                     {{"at commit", "", "   top-down", "", "   critical path", ""}}};
  for (size_t index = 0; index < std::max(columns.front().size(), columns.back().size()); ++index) {
    std::vector<std::string>& row = table.rows.emplace_back();
    for (const Shares& column : columns) {
      const bool has = index < column.size();
      row.push_back(has ? (row.empty() ? "" : "   ") + column[index].first : "");
      row.push_back(has ? fmt::format("{:.1f}%", 100 * column[index].second) : "");
    }
  }
  return table;
}

ExplainTable stall_table(const ExplainResult& result) {
  ExplainTable table{"What holds up commit, and its root (modelled)",
                     "rl",
                     {{"cycles", "instruction", "mostly waits for"}}};
  // Unrolled code would repeat the same row many times, so equal rows are merged.
  std::vector<std::pair<std::vector<std::string>, double>> rows;
  for (const RootedStall& stall : result.stalls) {
    const ExplainedInstruction& stalled = result.instructions[stall.instruction];
    const std::vector<std::string> cells = {
        fmt::format("{} at {}", stalled.mnemonic(), result.place_of(stall.instruction)),
        root_text(result, stall)};
    const auto same = std::ranges::find(rows, cells, [](const auto& row) { return row.first; });
    (same == rows.end() ? rows.emplace_back(cells, 0) : *same).second += stall.cycles;
  }
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second; });
  rows.resize(std::min(rows.size(), kMostDetailRows));
  for (const auto& [cells, cycles] : rows)
    table.rows.push_back({share_of_call(result, cycles), cells[0], cells[1]});
  return table;
}

ExplainTable contrast_table(const ExplainResult& result) {
  if (!result.contrast) return {};
  const auto& [slow, typical, lines] = *result.contrast;
  if (!result.chosen_call && slow.measured_cycles < kLeastSlowRatio * typical.measured_cycles)
    return {};
  const auto pair = [](double first, double second) {
    return first == 0 && second == 0 ? "" : format_mean(first) + " / " + format_mean(second);
  };
  ExplainTable table{
      fmt::format("{} / {}", result.chosen_call ? "This call" : count_of(slow.calls, "slow call"),
                  count_of(typical.calls, "typical call")),
      "lr",
      {{"", "cycles", "instructions", "cache misses", "mispredictions"},
       {"measured", pair(slow.measured_cycles, typical.measured_cycles)},
       {"modelled", pair(slow.model_cycles, typical.model_cycles),
        pair(slow.instructions, typical.instructions)}}};
  for (const CallContrast::Difference& line :
       std::span(lines).first(std::min(lines.size(), kMostDetailRows))) {
    if (line.extra_cycles() < kLeastShareOfHotCode * slow.model_cycles) break;
    table.rows.push_back({"  " + shortened(result.lines[line.line].place),
                          pair(line.slow.cycles, line.typical.cycles),
                          pair(line.slow.instructions, line.typical.instructions),
                          pair(line.slow.cache_misses, line.typical.cache_misses),
                          pair(line.slow.mispredictions, line.typical.mispredictions)});
  }
  return table;
}

}  // namespace

std::string share_of_call(const ExplainResult& result, double cycles) {
  return fmt::format("{:.1f}%", 100 * cycles / result.cycles.total());
}

std::vector<ExplainTable> without_empty(std::vector<ExplainTable> tables) {
  std::erase_if(tables, [](const ExplainTable& table) {
    return table.rows.size() < 2 && table.remarks.empty();
  });
  return tables;
}

std::vector<ExplainTable> finding_tables(const ExplainResult& result) {
  return without_empty({line_shift_table(result), kind_shift_table(result), cause_table(result),
                        experiment_table(result), struct_table(result),
                        misprediction_table(result)});
}

std::vector<ExplainTable> pipeline_tables(const ExplainResult& result) {
  return without_empty({split_table(result), stall_table(result), contrast_table(result)});
}

}  // namespace microflow
