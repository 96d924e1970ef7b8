// The result of `explore`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/value_reader.h"

namespace microflow {

struct MemoryUse {
  std::string name;  // of a buffer or a global; or "stack" or "other"
  uint64_t bytes_read = 0;
  uint64_t bytes_written = 0;
};

struct ExploredPath {
  std::vector<Value> arguments;
  std::vector<Value> globals;
  std::vector<std::pair<std::string, Bytes>> buffers;  // the full contents, by name
  std::optional<Value> result;
  Verdict verdict;

  std::vector<std::string> conditions;  // any input that meets them all takes this path
  uint64_t conditions_left_out = 0;
  // The source lines that ran in the function's object, in order of first execution.
  std::vector<std::string> lines;
  std::vector<MemoryUse> memory;
  bool is_cut = false;  // whether `conditions`, `lines` and `memory` cover only its start

  std::optional<uint64_t> instruction_count;
  std::optional<double> latency_ns;
  std::optional<uint64_t> production_calls;
  bool is_seed = false;
  bool is_first_on_an_edge = false;
  std::optional<RowId> call;  // the first call in the output file that takes this path
};

struct MissedEdge {
  uint64_t from = 0;  // in the function's object
  uint64_t to = 0;
  std::string place;
  std::string instruction;
  bool is_taken = false;
  std::string reason;
};

struct SearchCounts {
  uint64_t paths = 0;
  uint64_t runs = 0;
  uint64_t solved = 0;
  uint64_t left_prediction = 0;  // solved inputs that did not take the predicted path
  uint64_t queries = 0;
  uint64_t cached_queries = 0;
  uint64_t z3_queries = 0;
};

struct ExploreResult {
  std::string function;
  std::string object;
  std::vector<std::string> inputs;  // what was varied
  std::vector<std::string> assumptions;
  std::vector<ExploredPath> paths;  // numbered from 1
  bool is_slowest_first = false;
  // Describes everything that was approximated or cut short. If it is empty, the search found every
  // path.
  std::vector<std::string> gaps;
  uint64_t approximated_instructions = 0;

  uint64_t edges_reached = 0;  // counts only the function's own branches
  std::vector<MissedEdge> missed_edges;

  std::optional<uint64_t> recorded_calls;  // the recorded calls whose paths are known
  SearchCounts counts;
  int64_t search_ns = 0;
  std::optional<double> resolution_ns;
  std::string output;
  uint64_t calls_written = 0;
};

}  // namespace microflow
