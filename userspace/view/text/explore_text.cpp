#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <span>

#include "base/text.h"
#include "base/units.h"
#include "view/arguments.h"
#include "view/explore_output.h"
#include "view/table.h"

namespace microflow {
namespace {

constexpr size_t kMostPathsShown = 60;
constexpr size_t kMostEdgesShown = 30;
constexpr size_t kMostGapsShown = 8;
constexpr size_t kLongestLineList = 50;

std::string first_of(std::vector<std::string> items, size_t most, std::string_view separator,
                     uint64_t left_out = 0) {
  left_out += items.size() - std::min(items.size(), most);
  items.resize(std::min(items.size(), most));
  return join(items, separator) +
         (left_out > 0 ? fmt::format(", and {} more", format_count(left_out)) : "");
}

// Rounds to two significant digits, because the time of a short seed call is known only roughly.
std::string rough_ratio(double ratio) {
  if (ratio < 10) return fmt::format("{:.1f}", ratio);
  const double unit = std::pow(10, std::floor(std::log10(ratio)) - 1);
  return format_count(std::llround(std::round(ratio / unit) * unit));
}

std::string explore_summary(const ExploreResult& result) {
  const auto count = [&](const auto& holds) { return std::ranges::count_if(result.paths, holds); };
  std::string text = fmt::format(
      "{} in {}{}", count_of(result.counts.paths, "path"),
      format_duration(static_cast<double>(result.search_ns)),
      result.gaps.empty() ? ", and there are no others for these inputs." : "; there may be more.");
  if (result.recorded_calls) {
    text += fmt::format(" Production's {} took {} of them.",
                        count_of(*result.recorded_calls, "captured call"),
                        count([](const ExploredPath& path) { return path.production_calls > 0; }));
  }
  for (const auto& [status, what] :
       {std::pair(Status::kFault, "crash"), {Status::kTimeout, "hang"}}) {
    if (const auto failing = count([&, status = status](const ExploredPath& path) {
          return path.verdict.status == status;
        }))
      text += fmt::format(" {} in a {}.", failing == 1 ? "1 ends" : format_count(failing) + " end",
                          what);
  }
  text = paragraph(text, 2, 2);
  const ExploredPath& first = result.paths.front();
  const auto seed = std::ranges::find(result.paths, true, &ExploredPath::is_seed);
  if (result.is_slowest_first && seed != result.paths.end() && !first.is_seed && first.latency_ns &&
      seed->latency_ns) {
    text += paragraph(fmt::format(
        "The longest takes {}, about {} times the {} of the longest seed, path {}.",
        format_duration(*first.latency_ns), rough_ratio(*first.latency_ns / *seed->latency_ns),
        format_duration(*seed->latency_ns), seed - result.paths.begin() + 1));
  }
  text +=
      paragraph("Inputs: " + (result.inputs.empty() ? "none" : first_of(result.inputs, 12, ", ")));
  if (!result.assumptions.empty()) text += paragraph("Assuming: " + join(result.assumptions, "; "));
  return text;
}

// "a.c:3", "a.c:4", "a.c:7" give "a.c:3-4,7".
std::string lines_text(const std::vector<std::string>& lines) {
  std::vector<std::pair<std::string, std::set<uint64_t>>> files;
  for (const std::string& line : lines) {
    const std::string name = line.substr(0, line.rfind(':'));
    auto file = std::ranges::find(files, name, [](const auto& each) { return each.first; });
    (file != files.end() ? *file : files.emplace_back(name, std::set<uint64_t>()))
        .second.insert(parse_unsigned(line.substr(line.rfind(':') + 1)).value_or(0));
  }
  std::vector<std::string> texts;
  for (const auto& [name, numbers] : files) {
    std::string text = name + ':';
    for (const uint64_t number : numbers) {
      if (text.size() > name.size() + kLongestLineList && !numbers.contains(number - 1)) {
        text += ",...";
        break;
      }
      if (!numbers.contains(number - 1)) {
        text += fmt::format("{}{}", number == *numbers.begin() ? "" : ",", number);
      } else if (!numbers.contains(number + 1)) {
        text += fmt::format("-{}", number);
      }
    }
    texts.push_back(text);
  }
  return first_of(texts, 6, ", ");
}

std::string memory_text(const std::vector<MemoryUse>& memory) {
  std::vector<std::string> reads;
  std::vector<std::string> writes;
  for (const MemoryUse& use : memory) {
    if (use.name == "stack") continue;
    if (use.bytes_read > 0)
      reads.push_back(fmt::format("{} ({})", use.name, format_bytes(use.bytes_read)));
    if (use.bytes_written > 0)
      writes.push_back(fmt::format("{} ({})", use.name, format_bytes(use.bytes_written)));
  }
  std::vector<std::string> parts;
  if (!reads.empty()) parts.push_back("reads " + first_of(reads, 6, ", "));
  if (!writes.empty()) parts.push_back("writes " + first_of(writes, 6, ", "));
  return join(parts, "; ");
}

std::string cost_text(const ExploredPath& path, const ExploreResult& result) {
  std::vector<std::string> facts;
  if (!can_be_timed(path.verdict.status)) {
    facts.push_back(
        fmt::format("{}, not timed: {}", name_of(path.verdict.status), path.verdict.detail));
  } else {
    facts.push_back(path.latency_ns ? format_duration(*path.latency_ns)
                                    : "under " + format_duration(result.resolution_ns.value_or(0)));
    if (path.instruction_count) facts.push_back(count_of(*path.instruction_count, "instruction"));
  }
  if (path.production_calls)
    facts.push_back(*path.production_calls == 0
                        ? "not seen in production"
                        : count_of(*path.production_calls, "captured call"));
  return join(facts, ", ");
}

// Hides a buffer's trailing zeroes, which are usually just its untouched initial contents.
Value without_padding(Value value) {
  constexpr size_t kMostZeroesShown = 3;
  for (Value& part : value.parts) part = without_padding(part);
  const size_t size = value.text.find_last_not_of('\0') + 1;
  if (value.kind != Value::Kind::kText || value.text.size() - size <= kMostZeroesShown)
    return value;
  value.length = value.text.size();
  value.is_whole = false;
  value.text.resize(size);
  return value;
}

std::string explored_path_text(const ExploredPath& path, size_t number,
                               const ExploreResult& result) {
  constexpr size_t kIndent = 7;
  const auto named = [](const std::vector<Value>& values) {
    std::vector<std::string> texts;
    texts.reserve(values.size());
    for (const Value& value : values)
      texts.push_back(value.name + '=' + value_text(without_padding(value)));
    return join(texts, ", ");
  };
  const std::string label = std::to_string(number);
  std::string text =
      paragraph(fmt::format("({}){}{}{}", named(path.arguments),
                            path.result ? " = " + value_text(*path.result) : "",
                            path.globals.empty() ? "" : ", with ", named(path.globals)),
                kIndent, kIndent + 2);
  text.replace(kIndent - 2 - label.size(), label.size(), label);
  text += paragraph(cost_text(path, result), kIndent, kIndent + 2);
  const std::string note = path.is_cut ? " (so far as it was followed)" : "";
  if (!path.conditions.empty())
    text +=
        paragraph("when " + first_of(path.conditions, 10, " && ", path.conditions_left_out) + note,
                  kIndent, kIndent + 2);
  std::vector<std::string> places = {lines_text(path.lines), memory_text(path.memory)};
  std::erase(places, "");
  return places.empty() ? text : text + paragraph(join(places, "; "), kIndent, kIndent + 2);
}

// If there are too many paths to show, prefers the longest, then the first with each kind of
// failure, then seeds and paths that were the first to take some edge.
std::vector<size_t> paths_to_show(const ExploreResult& result) {
  std::vector<size_t> chosen(result.paths.size());
  std::iota(chosen.begin(), chosen.end(), 0);
  const auto longest = std::ranges::max_element(result.paths, {}, &ExploredPath::instruction_count);
  std::set<std::string> failures;
  std::vector<int> ranks;
  for (const ExploredPath& path : result.paths) {
    const bool is_new_failure =
        !can_be_timed(path.verdict.status) && failures.insert(path.verdict.detail).second;
    ranks.push_back(&path == &*longest                         ? 0
                    : is_new_failure                           ? 1
                    : path.is_seed || path.is_first_on_an_edge ? 2
                                                               : 3);
  }
  if (chosen.size() <= kMostPathsShown) return chosen;
  std::erase_if(chosen, [&](size_t index) { return ranks[index] == 3; });
  std::ranges::stable_sort(chosen, {}, [&](size_t index) { return ranks[index]; });
  chosen.resize(std::min(chosen.size(), kMostPathsShown));
  std::ranges::sort(chosen);
  return chosen;
}

std::string edges_text(const ExploreResult& result) {
  const uint64_t total = result.edges_reached + result.missed_edges.size();
  if (total == 0) return "";
  const std::string text = paragraph(
      fmt::format("Took {} of the function's {}{}", format_count(result.edges_reached),
                  count_of(total, "branch edge"), result.missed_edges.empty() ? "." : ". Missed:"));
  Table table("l");
  for (const MissedEdge& edge :
       std::span(result.missed_edges).first(std::min(result.missed_edges.size(), kMostEdgesShown)))
    table.add_row({edge.place,
                   edge.instruction.substr(0, edge.instruction.find(' ')) +
                       (edge.is_taken ? " taken" : " not taken"),
                   edge.reason});
  if (result.missed_edges.size() > kMostEdgesShown) table.add_row({"...", "", "--json lists all"});
  return result.missed_edges.empty() ? text : text + table.render(4);
}

}  // namespace

std::string explore_text(const ExploreResult& result) {
  std::string text =
      paragraph(result.function + " in " + result.object, 0) + explore_summary(result) + '\n';
  const std::vector<size_t> shown = paths_to_show(result);
  for (const size_t index : shown)
    text += explored_path_text(result.paths[index], index + 1, result);
  text += '\n';
  if (shown.size() < result.paths.size()) {
    text +=
        paragraph(fmt::format("Shown are the longest path, and the first to fail in some way or to "
                              "take some edge. --json lists {}.",
                              format_count(result.paths.size())));
  }
  if (result.resolution_ns)
    text += paragraph(fmt::format(
        "Times are medians, measured to within {}, with warm caches and trained branches.",
        format_duration(*result.resolution_ns)));
  text += edges_text(result);
  if (result.counts.solved > 0) {
    text += paragraph(fmt::format("Of {}, {} left the predicted path.",
                                  count_of(result.counts.solved, "solved input"),
                                  format_count(result.counts.left_prediction)));
  }
  if (!result.gaps.empty()) text += paragraph("Not complete:");
  for (size_t index = 0; index < std::min(result.gaps.size(), kMostGapsShown); ++index)
    text += paragraph(result.gaps[index], 4, 6);
  if (result.gaps.size() > kMostGapsShown) text += paragraph("... --json lists more", 4);
  if (!result.output.empty())
    text += paragraph(
        fmt::format("Wrote {} to {}.", count_of(result.calls_written, "call"), result.output));
  return text;
}

}  // namespace microflow
