// Runs `perf script` with our dlfilter. perf decodes; the filter picks the branches that are wanted
// and prints them, between perf's own lines about decoder errors.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tail/branch.h"

namespace microflow {

// A stretch of one thread's life, on perf's clock.
struct ThreadStretch {
  int thread = 0;
  int64_t from_ns = 0;
  int64_t to_ns = 0;
};

struct DecodedTotals {
  uint64_t branches = 0;  // wanted or not
  uint64_t errors = 0;
  int64_t first_ns = 0;
  int64_t last_ns = 0;
};

// It owns the routines that its branches point to.
class PtDecoder {
 public:
  using Visitor = std::function<void(int thread, const Branch& branch)>;

  explicit PtDecoder(Visitor visit) : visit_(std::move(visit)) {}

  // Visits the branches in `wanted`, and every error.
  DecodedTotals decode(const std::string& perf_data, const std::vector<ThreadStretch>& wanted);
  // One line of that output, without its end. Lines that are not about the trace are ignored.
  void read_line(std::string_view line);

  // In hexadecimal; empty if perf did not say.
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
