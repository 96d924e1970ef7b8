// The options of the `explore` command.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "explore/search/mix.h"
#include "model/model.h"

namespace microflow {

struct ExploreOptions {
  std::string input;   // a recording to start from
  std::string object;  // a program or library to start from, instead of a recording
  std::string function;
  std::optional<RowId> call;

  std::vector<std::string> globals;
  std::vector<std::string> assumptions;
  std::vector<std::string> seed_values;
  std::map<std::string, uint64_t> element_counts;  // by pointer name; the key "" gives the default

  int64_t time_ns = 30 * kSecond;
  bool seeks_slowest = false;
  bool uses_solver = true;

  std::string output;
  Mix mix;
};

// "64" or "NAME=64"
void parse_buffer_size(std::string_view text, ExploreOptions& options);

}  // namespace microflow
