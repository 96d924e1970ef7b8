#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "explore/mix.h"
#include "recording/model.h"

namespace microflow {

struct ExploreOptions {
  std::string input;   // a recording,
  std::string object;  // or a program or a library
  std::string function;
  std::optional<RowId> call;

  std::vector<std::string> globals;
  std::vector<std::string> assumptions;
  std::vector<std::string> seed_values;
  std::map<std::string, uint64_t> element_counts;  // by pointer; under "" for all others

  int64_t time_ns = 30 * kSecond;
  bool seeks_slowest = false;
  bool uses_solver = true;

  std::string output;
  Mix mix;
};

// "64" or "NAME=64"
void parse_buffer_size(std::string_view text, ExploreOptions& options);

}  // namespace microflow
