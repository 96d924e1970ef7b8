// Adds up, over many runs, where the time went by which slow calls exceeded typical ones.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "model/results/tail_findings.h"
#include "model/summary.h"

namespace microflow {

// A share is the ratio of two sums over the runs, and its interval comes from how the runs differ.
// So a cause that struck only once is listed, with an interval that starts at zero.
class FindingsPool {
 public:
  void add(const FunctionSummary& summary);
  // Those with a noticeable share, largest first.
  std::vector<TailFinding> findings() const;

 private:
  // With x for a run's excess time from this cause, and y for all of its excess time.
  struct Sums {
    TailFinding largest;  // as the run with the largest x describes it
    double largest_x = 0;
    double x = 0;
    double xx = 0;
    double xy = 0;
    double calls = 0;
  };

  std::map<std::tuple<Cause, std::string, std::string>, Sums> causes_;
  double runs_ = 0;
  double duration_ns_ = 0;
  double y_ = 0;
  double yy_ = 0;
};

}  // namespace microflow
