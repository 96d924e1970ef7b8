#include "stats/gate.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace microflow {
namespace {

constexpr size_t kMostReasons = 3;

double parse_rise(std::string_view text) {
  double percent = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), percent);
  if (error != std::errc() || text.substr(end - text.data()) != "%" ||
      !(percent >= 0 && percent <= 1e6))
    fail("'{}' is not a rise such as 5%", text);
  return percent / 100;
}

struct JudgedQuantile {
  GateCheck check;
  std::string reason;
};

JudgedQuantile judge_against(const Comparison& comparison, const QuantileComparison& quantile,
                             double rise, double min_delta_ns) {
  JudgedQuantile judged{{comparison.name, quantile.quantile.name, 1 + rise}};
  double& limit = judged.check.limit_ratio;
  if (quantile.a_ns > 0) limit = std::max(limit, 1 + min_delta_ns / *quantile.a_ns);
  const std::string subject = fmt::format("{} of {}", quantile.quantile.name, comparison.name);
  if (!quantile.interval) {
    judged.reason = fmt::format("{} has no interval: {}", subject, quantile.obstacle);
    return judged;
  }
  // Where A is too short to measure, so is the size of the rise.
  const bool is_big_enough = quantile.a_ns || quantile.b_ns > 2 * min_delta_ns;
  const char* relation = "which spans";
  if (quantile.interval->high <= limit) {
    judged.check.outcome = GateOutcome::kPass;
  } else if (quantile.interval->low > limit && is_big_enough) {
    judged.check.outcome = GateOutcome::kFail;
    relation = "above";
  }
  judged.reason = fmt::format("{} is {}, {} the limit of {}", subject,
                              format_interval(*quantile.interval), relation, format_ratio(limit));
  return judged;
}

// A limit for the specific quantile takes precedence over the general one.
const GateLimit* limit_for(const Gate& gate, const QuantileComparison& quantile) {
  const GateLimit* general = nullptr;
  for (const GateLimit& limit : gate.limits) {
    if (!limit.quantile) general = &limit;
    if (limit.quantile && limit.quantile->fraction == quantile.quantile.fraction) return &limit;
  }
  return general;
}

std::string first_reasons(std::vector<std::string> reasons) {
  const size_t more = reasons.size() - std::min(reasons.size(), kMostReasons);
  reasons.resize(reasons.size() - more);
  return join(reasons, "; ") + (more > 0 ? fmt::format("; and {} more", more) : "");
}

}  // namespace

const char* name_of(GateOutcome outcome) {
  static constexpr std::array kNames = {"pass", "fail", "undecided"};
  return kNames.at(static_cast<size_t>(outcome));
}

std::vector<GateLimit> parse_gate_limits(std::string_view text) {
  std::vector<GateLimit> limits;
  for (const std::string_view field : split(text, ',')) {
    const size_t equals = field.find('=');
    GateLimit limit{.rise = parse_rise(trim(field.substr(equals + 1)))};
    if (equals != std::string_view::npos)
      limit.quantile = parse_quantiles(field.substr(0, equals)).front();
    const auto name_in = [](const GateLimit& each) {
      return each.quantile ? each.quantile->name : "every quantile";
    };
    if (std::ranges::count(limits, name_in(limit), name_in) > 0)
      fail("there are two limits for {}", name_in(limit));
    limits.push_back(limit);
  }
  return limits;
}

std::vector<Quantile> with_gated_quantiles(std::vector<Quantile> quantiles, const Gate& gate) {
  for (const GateLimit& limit : gate.limits) {
    if (limit.quantile &&
        std::ranges::count(quantiles, limit.quantile->fraction, &Quantile::fraction) == 0)
      quantiles.push_back(*limit.quantile);
  }
  std::ranges::sort(quantiles, {}, &Quantile::fraction);
  return quantiles;
}

GateResult judge_gate(const Gate& gate, const std::vector<Comparison>& comparisons,
                      const std::vector<std::string>& obstacles) {
  GateResult result;
  std::map<GateOutcome, std::vector<std::string>> reasons = {{GateOutcome::kUndecided, obstacles}};
  std::vector<std::string>& doubts = reasons[GateOutcome::kUndecided];
  std::vector<std::string> ungated;
  for (const Comparison& comparison : comparisons) {
    const size_t checked_before = result.checks.size();
    for (const QuantileComparison& quantile : comparison.quantiles) {
      const GateLimit* limit = limit_for(gate, quantile);
      if (limit == nullptr) continue;
      // Do not skip a quantile that A has enough data for and B does not: the rise may be there.
      const bool may_skip = !limit->quantile && !gate.needs_every_quantile && !quantile.a_ns;
      if (may_skip && quantile.is_out_of_reach) {
        if (std::ranges::count(ungated, quantile.quantile.name) == 0)
          ungated.push_back(quantile.quantile.name);
        continue;
      }
      const JudgedQuantile judged =
          judge_against(comparison, quantile, limit->rise, gate.min_delta_ns);
      result.checks.push_back(judged.check);
      reasons[judged.check.outcome].push_back(judged.reason);
    }
    if (result.checks.size() == checked_before)
      doubts.push_back(comparison.name + " has too few values for any gated quantile");
    for (const GateLimit& limit : gate.limits) {
      const auto is_limited = [&](const QuantileComparison& each) {
        return limit_for(gate, each) == &limit;
      };
      if (limit.quantile && std::ranges::none_of(comparison.quantiles, is_limited))
        doubts.push_back(
            fmt::format("{} of {} was not compared", limit.quantile->name, comparison.name));
    }
  }
  if (comparisons.empty()) doubts.emplace_back("nothing was compared");

  result.outcome = !reasons[GateOutcome::kFail].empty() ? GateOutcome::kFail
                   : doubts.empty()                     ? GateOutcome::kPass
                                                        : GateOutcome::kUndecided;
  result.reason = first_reasons(reasons[result.outcome]);
  if (result.outcome == GateOutcome::kPass) {
    result.reason =
        fmt::format("every interval is within its limit ({} checked)", result.checks.size());
    if (!ungated.empty()) result.reason += "; not gated where out of reach: " + join(ungated, ", ");
  }
  static constexpr std::array kExitStatuses = {0, 1, 3};
  const bool is_undecided = result.outcome == GateOutcome::kUndecided;
  result.exit_status =
      kExitStatuses.at(static_cast<size_t>(is_undecided ? gate.if_undecided : result.outcome));
  return result;
}

}  // namespace microflow
