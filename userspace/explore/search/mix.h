// Which paths the calls of a written recording take, and in what order.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

namespace microflow {

inline constexpr uint64_t kMostCallsInMix = 100000;

enum class Order : uint8_t { kPredictable, kRandom };

struct Mix {
  // Each path's share of the calls, by path number. Paths listed without a share split the
  // remainder equally. An empty map stands for all the paths.
  std::map<uint64_t, std::optional<double>> shares;
  std::optional<Order> order;
  std::optional<uint64_t> calls;

  bool is_chosen() const { return !shares.empty() || order || calls; }
};

// "1=90%,4=10%", "1,2" or "1=50%,2,3"
void parse_shares(std::string_view text, Mix& mix);

// Returns the path number of each call, from 1 to `path_count`. Each path appears once, unless the
// user chose a mix.
std::vector<uint64_t> lay_out(const Mix& mix, uint64_t path_count);

}  // namespace microflow
