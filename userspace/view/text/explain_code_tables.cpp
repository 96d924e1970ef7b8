// The tables of cycles by function, by source line and by instruction.
#include <algorithm>
#include <cmath>

#include "base/units.h"
#include "view/explain_answer.h"
#include "view/table.h"
#include "view/text/explain_tables.h"

namespace microflow {
namespace {

constexpr double kLeastShareForContext = 0.05;
constexpr size_t kContextInstructions = 3;
constexpr size_t kMostInstructionsShownWhole = 40;

// Production's share of the time. It is 0 if there are no samples.
double sampled_share(const ExplainResult& result, double samples) {
  return result.samples ? samples / static_cast<double>(result.samples->count) : 0;
}

// Puts a column for production in front, if there are samples. `samples` has an entry for each row
// after the heading.
void add_sampled_column(const ExplainResult& result,
                        const std::vector<std::optional<double>>& samples, ExplainTable& table) {
  if (!result.samples) return;
  table.alignment.insert(0, "r");
  for (size_t row = 0; row < table.rows.size(); ++row) {
    const std::string cell =
        row == 0           ? "production"
        : samples[row - 1] ? fmt::format("{:.1f}%", 100 * sampled_share(result, *samples[row - 1]))
                           : "";
    table.rows[row].insert(table.rows[row].begin(), cell);
  }
}

std::string sampling_remark(const ProductionSamples& samples) {
  const auto count = static_cast<double>(samples.count);
  std::string text = fmt::format(
      "Production's shares are measured, from {} timer samples{}, and are good to ±{:.0f} points. "
      "The model moves each sample back to the instruction that caused it.",
      format_count(samples.count), samples.is_unprobed ? "" : " of calls that were partly probed",
      std::ceil(98 / std::sqrt(count)));
  if (10 * samples.elsewhere > samples.count)
    text += fmt::format(" Another {} are in code that these calls do not run.",
                        format_count(samples.elsewhere));
  return text;
}

ExplainTable function_table(const ExplainResult& result, double least_cycles) {
  if (result.functions.size() < 2) return {};
  ExplainTable table{"Functions, with the library code that they call (modelled)",
                     "rrl",
                     {{"share", "cycles", ""}}};
  for (const auto& [name, cycles] : result.functions) {
    if (cycles.total() >= least_cycles)
      table.rows.push_back(
          {share_of_call(result, cycles.total()), format_mean(cycles.total()), shortened(name)});
  }
  return table;
}

ExplainTable source_table(const ExplainResult& result, double least_cycles) {
  std::vector<const ExplainedLine*> lines;
  for (const ExplainedLine& line : result.lines) {
    const double most =
        std::max(line.cycles.total(), sampled_share(result, line.samples) * result.cycles.total());
    if (!line.frame.file.empty() && most > least_cycles) lines.push_back(&line);
  }
  std::ranges::sort(lines, {}, [](const ExplainedLine* line) {
    return std::tie(line->frame.file, line->frame.line);
  });
  ExplainTable table{"Source", "rrl", {{"model", "cycles", "line", ""}}};
  std::vector<std::optional<double>> samples;
  for (const ExplainedLine* line : lines) {
    samples.emplace_back(line->samples);
    table.rows.push_back(
        {share_of_call(result, line->cycles.total()), format_mean(line->cycles.total()),
         line->place, shortened(line->text.empty() ? "in " + line->frame.function : line->text)});
  }
  add_sampled_column(result, samples, table);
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
  const ExplainedLine& line = result.lines[instruction.line];
  if (instruction.is_library) return fmt::format("{}, for {}", instruction.source(), line.place);
  return line.place + "  " + shortened(line.text);
}

// Selects the costly instructions, and a few neighbours of the costliest as context.
std::vector<bool> worth_showing(const std::vector<const ExplainedInstruction*>& code,
                                const ExplainResult& result) {
  std::vector<bool> shown(code.size(), code.size() <= kMostInstructionsShownWhole);
  for (size_t index = 0; index < code.size(); ++index) {
    const double share = std::max(code[index]->cycles.total() / result.cycles.total(),
                                  sampled_share(result, code[index]->samples) / 2);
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
  ExplainTable table{"Assembly", "rrrl", {{"model", "cycles", "runs", ""}}};
  const std::vector<bool> is_shown = worth_showing(code, result);
  size_t shown = 0;
  std::vector<std::optional<double>> samples;
  for (size_t index = 0, last = 0; index < code.size(); ++index) {
    if (!shows_all && !is_shown[index]) continue;
    const ExplainedInstruction& instruction = *code[index];
    const std::string& function = instruction.frames.front().function;
    const bool is_new_function = shown++ == 0 || function != code[last]->frames.front().function;
    if (is_new_function) table.rows.push_back({"", "", "", shortened(function) + ':'});
    if (!instruction.source().empty() &&
        (is_new_function || instruction.source() != code[last]->source()))
      table.rows.push_back({"", "", "", "  " + line_heading(result, instruction)});
    samples.resize(table.rows.size() - 1);
    samples.emplace_back(instruction.samples);
    table.rows.push_back({share_of_call(result, instruction.cycles.total()),
                          format_mean(instruction.cycles.total()),
                          format_mean(instruction.executions),
                          fmt::format("  {:>8}  {}{}",
                                      instruction.label.substr(std::min(
                                          instruction.label.rfind('+'), instruction.label.size())),
                                      instruction.text, event_remark(instruction))});
    last = index;
  }
  add_sampled_column(result, samples, table);
  if (result.samples) table.remarks.push_back(sampling_remark(*result.samples));
  if (shown < code.size()) {
    table.remarks.push_back(fmt::format("{} under 1% each are left out; --all shows them.",
                                        count_of(code.size() - shown, "instruction")));
  }
  return table;
}

}  // namespace

std::vector<ExplainTable> code_tables(const ExplainResult& result, bool shows_all) {
  const double least_cycles = shows_all ? 0 : kLeastShareOfRow * result.cycles.total();
  return without_empty({function_table(result, least_cycles), source_table(result, least_cycles),
                        assembly_table(result, shows_all)});
}

}  // namespace microflow
