#include "explore/search/mix.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace microflow {
namespace {

constexpr uint64_t kUsualCallsInMix = 1000;
constexpr double kRoundingSlack = 1e-6;

struct Rest {
  double share = 1;
  double paths = 0;
};

Rest rest_of(const Mix& mix) {
  Rest rest;
  for (const auto& [path, share] : mix.shares) share ? rest.share -= *share : ++rest.paths;
  return rest;
}

}  // namespace

void parse_shares(std::string_view text, Mix& mix) {
  for (const std::string_view item : split(text, ',')) {
    const size_t sign = item.find('=');
    const auto path = parse_unsigned(trim(item.substr(0, sign)));
    if (!path || *path == 0) fail("'{}' is not a path's number, as in 1=90%,4=10%", item);
    const auto share = sign == std::string_view::npos
                           ? std::nullopt
                           : std::optional(parse_percentage(trim(item.substr(sign + 1))));
    if (!mix.shares.emplace(*path, share).second) fail("path {} is named twice", *path);
  }
  const Rest rest = rest_of(mix);
  if (rest.paths == 0 && std::abs(rest.share) > kRoundingSlack)
    fail("the shares add up to {:.6g}%, not 100%", 100 * (1 - rest.share));
  if (rest.paths > 0 && rest.share < kRoundingSlack)
    fail("nothing is left for the paths without a share");
}

std::vector<uint64_t> lay_out(const Mix& mix, uint64_t path_count) {
  Mix whole = mix;
  for (uint64_t path = 1; mix.shares.empty() && path <= path_count; ++path) whole.shares[path];
  if (whole.shares.empty()) fail("no path can be replayed, so there is nothing to write");
  if (const uint64_t last = whole.shares.rbegin()->first; last > path_count)
    fail("--mix names path {}, and only 1 to {} can be replayed", last, path_count);

  // Each call goes to the path that is furthest behind its share, so the pattern repeats soon.
  const Rest rest = rest_of(whole);
  const uint64_t usual =
      mix.is_chosen() ? std::max<uint64_t>(kUsualCallsInMix, whole.shares.size()) : path_count;
  std::map<uint64_t, double> owed;
  std::vector<uint64_t> calls;
  while (calls.size() < mix.calls.value_or(usual)) {
    uint64_t next = whole.shares.begin()->first;
    for (const auto& [path, share] : whole.shares) {
      owed[path] += share ? *share : rest.share / rest.paths;
      if (owed[path] > owed[next] + kRoundingSlack) next = path;
    }
    owed[next] -= 1;
    calls.push_back(next);
  }
  if (mix.order == Order::kRandom) std::ranges::shuffle(calls, std::mt19937_64(calls.size()));
  return calls;
}

}  // namespace microflow
