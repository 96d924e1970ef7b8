#include "measure/conditions.h"

#include <algorithm>
#include <cmath>

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "measure/value_spec.h"

namespace microflow {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr std::array kBranchNames = {"trained", "recorded-order", "shuffled", "cold"};
constexpr size_t kMostOffsets = 64;

Level parse_level(std::string_view name) {
  const auto* found = std::ranges::find(kLevelNames, trim(name));
  if (found == kLevelNames.end()) fail("'{}' is not a level; those are l1, l2, l3 and dram", name);
  return static_cast<Level>(found - kLevelNames.begin());
}

Residency parse_residency(std::string_view text) {
  if (text.find('=') == kNone) return Residency::all_in(parse_level(text));
  std::array<std::optional<double>, 3> hits;
  for (const std::string_view part : split(text, ',')) {
    const size_t equals = part.find('=');
    if (equals == kNone) fail("'{}' is not LEVEL=PERCENT", part);
    const Level level = parse_level(part.substr(0, equals));
    if (level == Level::kDram)
      fail("'{}' is not needed: lines that miss every cache are in dram", part);
    std::optional<double>& rate = hits.at(static_cast<size_t>(level));
    if (rate) fail("'{}' gives its level a second time", part);
    const std::string_view percent = trim(part.substr(equals + 1));
    rate = percent == "0%" ? 0 : parse_percentage(percent);
  }
  Residency residency;
  double beyond = 1;
  for (size_t level = 0; level < hits.size(); ++level)
    residency.beyond.at(level) = beyond *= 1 - hits.at(level).value_or(0);
  return residency;
}

std::vector<uint64_t> parse_offsets(const std::string& text, uint64_t multiple) {
  const ValueSpec spec(text);
  const uint64_t count = spec.count().value_or(0);
  if (count == 0 || count > kMostOffsets)
    fail("'{}' must list from 1 to {} offsets", text, kMostOffsets);
  std::vector<uint64_t> offsets;
  std::mt19937_64 unused;
  for (uint64_t index = 0; index < count; ++index) {
    const ValueSpec::Number offset = spec.at(index, count, unused);
    if (offset < 0 || offset >= kPageSize || std::fmod(offset, multiple) != 0) {
      fail("'{}' is not a multiple of {} from 0 to {}", static_cast<double>(offset), multiple,
           kPageSize - multiple);
    }
    if (std::ranges::count(offsets, offset) == 0) offsets.push_back(static_cast<uint64_t>(offset));
  }
  return offsets;
}

std::string share_of_calls(double share) {
  return share < 0.005   ? "warm"
         : share > 0.995 ? "cold"
                         : "cold for " + format_percentage(share) + " of calls";
}

}  // namespace

Residency Residency::all_in(Level level) {
  Residency residency;
  std::fill_n(residency.beyond.begin(), static_cast<size_t>(level), 1);
  return residency;
}

Level Residency::level_at(double position) const {
  return static_cast<Level>(
      std::ranges::count_if(beyond, [&](double share) { return position < share; }));
}

double Residency::share_in(Level level) const {
  const auto index = static_cast<size_t>(level);
  return (index == 0 ? 1 : beyond.at(index - 1)) - (level == Level::kDram ? 0 : beyond.at(index));
}

std::string Residency::text() const {
  std::vector<std::string> parts;
  double reaching = 1;
  for (size_t index = 0; index < kLevelNames.size() && reaching >= 0.005; ++index) {
    const double share = share_in(static_cast<Level>(index));
    if (share > 0.995) return kLevelNames.at(index);
    if (index < beyond.size())
      parts.push_back(fmt::format("{}={:.0f}%", kLevelNames.at(index), 100 * share / reaching));
    reaching = index < beyond.size() ? beyond.at(index) : 0;
  }
  return join(parts, ",");
}

Conditions Conditions::adverse() {
  const Residency dram = Residency::all_in(Level::kDram);
  return {.data = dram,
          .code = dram,
          .branches = Branches::kCold,
          .cold_tlb_share = 1,
          .cold_page_table_share = 1};
}

std::string Conditions::text() const {
  std::string text = fmt::format("data {}; code {}", data.text(), code.text());
  if (evicts_rare_lines && !only_flushes && code.beyond.at(1) >= 0.005)
    text += ", with rarely used data as far out as the code";
  for (const CacheRule& rule : rules)
    text += fmt::format("; {} {}", rule.target, rule.residency.text());
  text += fmt::format("; branches {}", kBranchNames.at(static_cast<size_t>(branches)));
  if (cold_branch_share >= 0.005) text += ", " + share_of_calls(cold_branch_share);
  return text + "; TLB " + share_of_calls(cold_tlb_share) + (is_throughput ? "; back to back" : "");
}

void parse_cache(std::string_view text, Conditions& conditions) {
  for (const std::string_view rule : split(text, ';')) {
    const size_t colon = rule.rfind(':');
    const std::string_view target = colon == kNone ? "data" : trim(rule.substr(0, colon));
    const Residency residency = parse_residency(colon == kNone ? rule : rule.substr(colon + 1));
    if (target.empty()) fail("'{}' has nothing before its colon", rule);
    if (target == "data" || target == "all") conditions.data = residency;
    if (target == "code" || target == "all") conditions.code = residency;
    if (target != "data" && target != "code" && target != "all")
      conditions.rules.push_back({std::string(target), residency});
  }
}

Branches parse_branches(std::string_view text) {
  const auto* found = std::ranges::find(kBranchNames, text == "recorded" ? "recorded-order" : text);
  if (found == kBranchNames.end())
    fail("'{}' is not one of {}", text, join({kBranchNames.begin(), kBranchNames.end()}, ", "));
  return static_cast<Branches>(found - kBranchNames.begin());
}

Alignments parse_alignments(std::string_view text) {
  std::optional<std::string> code;
  std::optional<std::string> stack;
  std::optional<std::string>* current = &code;
  uint64_t callees = 0;
  for (std::string_view part : split(text, ',')) {
    part = trim(part);
    const std::string_view key = part.substr(0, part.find('='));
    if (key == "code" || key == "stack") {
      current = key == "code" ? &code : &stack;
      *current = key != part     ? part.substr(key.size() + 1)
                 : key == "code" ? "0..56:8"
                                 : "0..3584:512";
    } else if (key == "callees") {
      callees = key == part ? 8 : parse_unsigned(part.substr(key.size() + 1)).value_or(0);
      if (callees < 2 || callees > kMostOffsets)
        fail("'{}' must ask for 2 to {} layouts", part, kMostOffsets);
    } else if (key != part) {
      fail("'{}' is not code, stack or callees", key);
    } else {
      *current = *current ? **current + "," + std::string(part) : std::string(part);
    }
  }
  // The ABI keeps the stack aligned to 16 bytes.
  return {code ? parse_offsets(*code, 1) : std::vector<uint64_t>(),
          stack ? parse_offsets(*stack, 16) : std::vector<uint64_t>(), callees};
}

}  // namespace microflow
