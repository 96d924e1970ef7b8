// Shared by the readers of bpftrace's text and JSON output.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "import/histogram_series.h"

namespace microflow {

// Collects the histograms that a bpftrace script printed. A map that is printed repeatedly may or
// may not have been cleared in between. If no count ever falls, the prints are taken as cumulative.
class BpftraceMaps {
 public:
  // `name` is as in "@usecs[read]".
  void add_print(const std::string& name, const std::vector<Bucket>& buckets);
  void finish(const ImportOptions& options, Imported& into) const;

 private:
  struct Prints {
    HistogramSeries as_printed;
    HistogramSeries growth;
    std::map<std::pair<double, double>, double> latest;
    bool only_grows = true;
  };

  std::map<std::string, Prints> maps_;
};

}  // namespace microflow
