#include "view/text/explain_tables.h"

#include <algorithm>
#include <map>

#include "base/units.h"
#include "view/explain_answer.h"

namespace microflow {
namespace {

// Thresholds for what is shown, as fractions of a call's cycles.
constexpr double kLeastShareOfRow = 0.005;
constexpr double kLeastShareOfHotCode = 0.01;
constexpr double kLeastShareForContext = 0.05;
constexpr size_t kMostDetailRows = 5;
constexpr size_t kContextInstructions = 3;
constexpr size_t kMostInstructionsShownWhole = 40;
constexpr size_t kWidestCell = 60;

std::string share_of_call(const ExplainResult& result, double cycles) {
  return fmt::format("{:.1f}%", 100 * cycles / result.cycles.total());
}

std::string cut_to_width(std::string text) {
  if (text.size() <= kWidestCell) return text;
  size_t end = kWidestCell - 1;
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;
  return text.substr(0, end) + "…";
}

ExplainTable cause_table(const ExplainResult& result) {
  ExplainTable table{"Causes, by the time saved without each",
                     "rlrrl",
                     {{"", "kind", "modelled", "measured", "cause"}}};
  std::map<std::string, std::vector<std::string>> unmeasured;
  for (const RankedCause& cause : result.causes) {
    const std::string rank = std::to_string(table.rows.size());
    table.rows.push_back({rank, cause.kind, format_gain(cause.predicted_gain),
                          cause.measured_gain ? format_measured_gain(*cause.measured_gain) : "-",
                          cause.what});
    if (!cause.measured_gain) unmeasured[cause.experiment].push_back(rank);
  }
  for (const auto& [reason, ranks] : unmeasured)
    table.remarks.push_back(fmt::format("No measurement for {}: {}.", join(ranks, ", "), reason));
  return table;
}

ExplainTable experiment_table(const ExplainResult& result) {
  ExplainTable table{
      "Experiments on the whole call", "lr", {{"time saved by", "modelled", "measured"}}};
  for (const NativeExperiment& each : result.experiments) {
    table.rows.push_back(
        {each.change, format_gain(each.predicted_gain), format_measured_gain(each.measured_gain)});
  }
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
        fmt::format("{} at {}", stalled.mnemonic(), stalled.place()), root_text(result, stall)};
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
    table.rows.push_back({"  " + cut_to_width(result.lines[line.line].place),
                          pair(line.slow.cycles, line.typical.cycles),
                          pair(line.slow.instructions, line.typical.instructions),
                          pair(line.slow.cache_misses, line.typical.cache_misses),
                          pair(line.slow.mispredictions, line.typical.mispredictions)});
  }
  return table;
}

ExplainTable function_table(const ExplainResult& result, double least_cycles) {
  if (result.functions.size() < 2) return {};
  ExplainTable table{
      "Functions, without what they call or inline (modelled)", "rrl", {{"share", "cycles", ""}}};
  for (const auto& [name, cycles] : result.functions) {
    if (cycles.total() >= least_cycles)
      table.rows.push_back(
          {share_of_call(result, cycles.total()), format_mean(cycles.total()), cut_to_width(name)});
  }
  return table;
}

ExplainTable source_table(const ExplainResult& result, double least_cycles) {
  std::vector<const ExplainedLine*> lines;
  for (const ExplainedLine& line : result.lines) {
    if (!line.frame.file.empty() && line.cycles.total() > least_cycles) lines.push_back(&line);
  }
  std::ranges::sort(lines, {}, [](const ExplainedLine* line) {
    return std::tie(line->frame.file, line->frame.line);
  });
  ExplainTable table{"Source (modelled)", "rrl", {{"share", "cycles", "line", ""}}};
  for (const ExplainedLine* line : lines) {
    table.rows.push_back(
        {share_of_call(result, line->cycles.total()), format_mean(line->cycles.total()),
         line->place,
         cut_to_width(line->text.empty() ? "in " + line->frame.function : line->text)});
  }
  if (!lines.empty() && std::ranges::all_of(lines, &std::string::empty, &ExplainedLine::text))
    table.remarks.emplace_back("The source files are not here; --source DIR says where they are.");
  return table;
}

std::string event_remark(const ExplainedInstruction& instruction) {
  std::vector<std::string> parts;
  if (!instruction.variable.empty()) parts.push_back(instruction.variable);
  for (const auto& [count, what] : {std::pair(instruction.cache_misses, "miss L1"),
                                    {instruction.tlb_misses, "miss the TLB"},
                                    {instruction.mispredictions, "mispredicted"}}) {
    const double share = count / instruction.executions;
    if (share >= kLeastShareOfHotCode)
      parts.push_back(fmt::format("{:.0f}% {}", 100 * share, what));
  }
  return parts.empty() ? "" : "  ; " + join(parts, ", ");
}

std::string line_heading(const ExplainResult& result, const ExplainedInstruction& instruction) {
  std::string text = instruction.source();
  if (instruction.frames.size() > 1) {
    text += fmt::format(" in {}, inlined at {}", cut_to_width(instruction.frames.back().function),
                        instruction.frames.front().position());
  } else if (const std::string& source = result.lines[instruction.line].text; !source.empty()) {
    text += "  " + cut_to_width(source);
  }
  return text;
}

// Selects the costly instructions, and a few neighbours of the costliest as context.
std::vector<bool> worth_showing(const std::vector<const ExplainedInstruction*>& code,
                                double all_cycles) {
  std::vector<bool> shown(code.size(), code.size() <= kMostInstructionsShownWhole);
  for (size_t index = 0; index < code.size(); ++index) {
    const double share = code[index]->cycles.total() / all_cycles;
    if (share < kLeastShareOfHotCode) continue;
    const size_t reach = share < kLeastShareForContext ? 0 : kContextInstructions;
    for (size_t near = index - std::min(index, reach);
         near < std::min(index + reach + 1, code.size()); ++near) {
      if (code[near]->frames.front().function == code[index]->frames.front().function)
        shown[near] = true;
    }
  }
  return shown;
}

ExplainTable assembly_table(const ExplainResult& result, bool shows_all) {
  std::vector<const ExplainedInstruction*> code;
  for (const ExplainedInstruction& instruction : result.instructions) {
    if (instruction.executions > 0) code.push_back(&instruction);
  }
  ExplainTable table{"Assembly (modelled)", "rrrl", {{"share", "cycles", "runs", ""}}};
  const std::vector<bool> is_shown = worth_showing(code, result.cycles.total());
  size_t shown = 0;
  for (size_t index = 0, last = 0; index < code.size(); ++index) {
    if (!shows_all && !is_shown[index]) continue;
    const ExplainedInstruction& instruction = *code[index];
    const std::string& function = instruction.frames.front().function;
    const bool is_new_function = shown++ == 0 || function != code[last]->frames.front().function;
    if (is_new_function) table.rows.push_back({"", "", "", cut_to_width(function) + ':'});
    if (!instruction.source().empty() && (is_new_function || instruction.line != code[last]->line))
      table.rows.push_back({"", "", "", "  " + line_heading(result, instruction)});
    table.rows.push_back({share_of_call(result, instruction.cycles.total()),
                          format_mean(instruction.cycles.total()),
                          format_mean(instruction.executions),
                          fmt::format("  {:>8}  {}{}",
                                      instruction.label.substr(std::min(
                                          instruction.label.rfind('+'), instruction.label.size())),
                                      instruction.text, event_remark(instruction))});
    last = index;
  }
  if (shown < code.size()) {
    table.remarks.push_back(fmt::format("{} under 1% each are left out; --all shows them.",
                                        count_of(code.size() - shown, "instruction")));
  }
  return table;
}

std::vector<ExplainTable> without_empty(std::vector<ExplainTable> tables) {
  std::erase_if(tables, [](const ExplainTable& table) {
    return table.rows.size() < 2 && table.remarks.empty();
  });
  return tables;
}

}  // namespace

std::vector<ExplainTable> finding_tables(const ExplainResult& result) {
  return without_empty({cause_table(result), experiment_table(result), split_table(result),
                        stall_table(result), contrast_table(result)});
}

std::vector<ExplainTable> code_tables(const ExplainResult& result, bool shows_all) {
  const double least_cycles = shows_all ? 0 : kLeastShareOfRow * result.cycles.total();
  return without_empty({function_table(result, least_cycles), source_table(result, least_cycles),
                        assembly_table(result, shows_all)});
}

}  // namespace microflow
