// Decodes an Intel PT trace by running `perf script` with our plugin, dlfilter.c. perf does the
// decoding. The plugin prints the branches that we want, and perf adds lines about decoder errors.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "paths/tree/branch.h"

namespace microflow {

// A range of time on one thread, on perf's clock.
struct ThreadStretch {
  int thread = 0;
  int64_t from_ns = 0;
  int64_t to_ns = 0;
};

struct DecodedTotals {
  uint64_t branches = 0;  // all branches in the trace, including unwanted ones
  uint64_t errors = 0;
  int64_t first_ns = 0;
  int64_t last_ns = 0;
};

// The decoder owns the Routine objects that its branches point to, so it must outlive them.
class PtDecoder {
 public:
  using Visitor = std::function<void(int thread, const Branch& branch)>;

  explicit PtDecoder(Visitor visit) : visit_(std::move(visit)) {}

  // Calls the visitor for each branch within `wanted`, and for every decoder error.
  DecodedTotals decode(const std::string& perf_data, const std::vector<ThreadStretch>& wanted);
  // Parses one line of `perf script` output, without its newline. Unrelated lines are ignored.
  void read_line(std::string_view line);

  // Returns the build ID in hexadecimal, or an empty string if perf did not report one.
  std::string build_id_of(const std::string& object) const;

 private:
  void read_branch(std::string_view line);
  void read_routine(std::string_view line);
  void read_error(std::string_view line);

  Visitor visit_;
  std::deque<Routine> routines_;
  std::map<std::string, std::string> build_ids_;
  uint64_t errors_ = 0;
  std::optional<DecodedTotals> totals_;
};

}  // namespace microflow
