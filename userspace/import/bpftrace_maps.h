#pragma once

#include <map>
#include <string>
#include <vector>

#include "import/histogram_series.h"

namespace microflow {

// The histograms that a bpftrace script printed. One that is printed again may have been cleared
// in between or not, which shows in whether any count ever falls.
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
