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
  // By the path's number. Those without a share split the rest. If empty, that is all of them.
  std::map<uint64_t, std::optional<double>> shares;
  std::optional<Order> order;
  std::optional<uint64_t> calls;

  bool is_chosen() const { return !shares.empty() || order || calls; }
};

// "1=90%,4=10%", "1,2" or "1=50%,2,3"
void parse_shares(std::string_view text, Mix& mix);

// The number of each call's path, from 1 to `path_count`. Each once, unless a mix was chosen.
std::vector<uint64_t> lay_out(const Mix& mix, uint64_t path_count);

}  // namespace microflow
