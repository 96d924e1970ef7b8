// Finds where the cycles moved between two builds.
//
// An edit shifts the numbers of the lines after it, and the old source may be gone. So the lines of
// each file are matched as a diff would match them, but by the instructions that they run. Without
// debug information, whole functions are matched by name.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "explain/analysis/critical_path.h"
#include "explain/analysis/studied_call.h"

namespace microflow {

// What one source line does in one build, as means per call.
struct LineProfile {
  SourceFrame frame;
  std::string text;
  std::map<std::string, double> instructions;  // by mnemonic
  std::map<std::string, double> cycles;        // of the critical path, by kind
};

class LineProfiles {
 public:
  void add(const StudiedCall& call, const CriticalPath& path, const ExplainResult& result);
  // In the order of files and lines.
  std::vector<LineProfile> lines() const;

 private:
  std::map<std::pair<std::string, int>, LineProfile> lines_;
};

// Fills in the lines and kinds.
BuildShift compare_lines(const std::vector<LineProfile>& before,
                         const std::vector<LineProfile>& after);

}  // namespace microflow
