#include "explain/analysis/build_shift.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace microflow {
namespace {

using Amounts = std::map<std::string, double>;
using LinePair = std::array<const LineProfile*, 2>;

double sum_of(const Amounts& amounts) {
  return std::accumulate(amounts.begin(), amounts.end(), 0.0,
                         [](double sum, const auto& each) { return sum + each.second; });
}

// Lines are compared only within one of these.
std::string group_of(const SourceFrame& frame) {
  return frame.file.empty() ? frame.function : std::string(base_name(frame.file));
}

// From 0 to 1, for lines that run the same instructions equally often.
double likeness(const LineProfile& a, const LineProfile& b) {
  double shared = 0;
  for (const auto& [mnemonic, count] : a.instructions) {
    if (const auto other = b.instructions.find(mnemonic); other != b.instructions.end())
      shared += std::min(count, other->second);
  }
  return shared / std::max({sum_of(a.instructions), sum_of(b.instructions), 1e-9});
}

// The pairing, in order, with the highest total score. Lines of one function that stand in the same
// place are paired even if their code has nothing in common.
std::vector<LinePair> align_lines(const std::vector<const LineProfile*>& before,
                                  const std::vector<const LineProfile*>& after) {
  const auto score = [](const LineProfile& a, const LineProfile& b) {
    if (a.frame.function != b.frame.function) return likeness(a, b) - 0.5;
    return 0.1 + likeness(a, b) + 0.3 / (1 + std::abs(a.frame.line - b.frame.line));
  };
  std::vector best(before.size() + 1, std::vector<double>(after.size() + 1));
  for (size_t old = before.size(); old-- > 0;) {
    for (size_t now = after.size(); now-- > 0;) {
      best[old][now] = std::max({best[old + 1][now], best[old][now + 1],
                                 best[old + 1][now + 1] + score(*before[old], *after[now])});
    }
  }
  std::vector<LinePair> pairs;
  for (size_t old = 0, now = 0; old < before.size() || now < after.size();) {
    if (old < before.size() && best[old][now] == best[old + 1][now]) {
      pairs.push_back({before[old++], nullptr});
    } else if (best[old][now] == best[old][now + 1]) {
      pairs.push_back({nullptr, after[now++]});
    } else {
      pairs.push_back({before[old++], after[now++]});
    }
  }
  return pairs;
}

std::vector<BuildShift::Kind> kinds_of(const std::array<Amounts, 2>& sides) {
  std::map<std::string, BuildShift::Kind> by_name;
  for (size_t side = 0; side < sides.size(); ++side) {
    for (const auto& [kind, cycles] : sides[side])
      by_name.try_emplace(kind, BuildShift::Kind{kind}).first->second.cycles.at(side) = cycles;
  }
  std::vector<BuildShift::Kind> kinds;
  kinds.reserve(by_name.size());
  for (const auto& [name, kind] : by_name) kinds.push_back(kind);
  std::ranges::stable_sort(kinds, std::greater(),
                           [](const auto& each) { return std::abs(each.change()); });
  return kinds;
}

BuildShift::Line shift_of(const LinePair& pair) {
  // A compiler changes a few instructions of a line that no one has edited.
  constexpr double kLeastLikeness = 0.7;
  BuildShift::Line line{.has_other_code = pair[0] == nullptr || pair[1] == nullptr ||
                                          likeness(*pair[0], *pair[1]) < kLeastLikeness};
  std::array<Amounts, 2> cycles;
  for (size_t side = 0; side < pair.size(); ++side) {
    if (pair[side] == nullptr) continue;
    const SourceFrame& frame = pair[side]->frame;
    line.places.at(side) = frame.file.empty() ? frame.function : frame.position();
    line.cycles.at(side) = sum_of(cycles.at(side) = pair[side]->cycles);
  }
  if (pair[1] != nullptr) line.text = pair[1]->text;
  line.kinds = kinds_of(cycles);
  return line;
}

}  // namespace

void LineProfiles::add(const StudiedCall& call, const CriticalPath& path,
                       const ExplainResult& result) {
  const std::vector<Site>& sites = call.sampled.sites;
  const auto profile_of = [&](InstructionIndex index) -> LineProfile& {
    const ExplainedLine& line = result.lines[sites[index].line];
    return lines_
        .try_emplace({group_of(line.frame), line.frame.line},
                     LineProfile{line.frame, line.frame.file.empty() ? "" : line.text})
        .first->second;
  };
  std::vector<double> runs(sites.size());
  for (const InstructionIndex index : call.decoded.steps) runs[index] += call.sampled.weight;
  for (InstructionIndex index = 0; index < sites.size(); ++index)
    profile_of(index).instructions[result.instructions[sites[index].code].mnemonic()] +=
        runs[index];
  for (const PathShare& share : path.shares)
    profile_of(share.instruction).cycles[kind_of(share.wait)] +=
        call.sampled.weight * static_cast<double>(share.cycles);
}

std::vector<LineProfile> LineProfiles::lines() const {
  std::vector<LineProfile> all;
  all.reserve(lines_.size());
  for (const auto& [place, line] : lines_) all.push_back(line);
  return all;
}

BuildShift compare_lines(const std::vector<LineProfile>& before,
                         const std::vector<LineProfile>& after) {
  std::map<std::string, std::array<std::vector<const LineProfile*>, 2>> groups;
  std::array<Amounts, 2> totals;
  for (size_t side = 0; side < totals.size(); ++side) {
    for (const LineProfile& line : side == 0 ? before : after) {
      groups[group_of(line.frame)].at(side).push_back(&line);
      for (const auto& [kind, cycles] : line.cycles) totals.at(side)[kind] += cycles;
    }
  }
  BuildShift shift{.kinds = kinds_of(totals)};
  for (const auto& [name, sides] : groups) {
    for (const LinePair& pair : align_lines(sides[0], sides[1]))
      shift.lines.push_back(shift_of(pair));
  }
  std::ranges::stable_sort(shift.lines, std::greater(),
                           [](const auto& each) { return std::abs(each.change()); });
  return shift;
}

}  // namespace microflow
