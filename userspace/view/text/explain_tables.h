// The tables of `explain`, in a form that both the text and the HTML output use.
#pragma once

#include <string>
#include <vector>

#include "model/results/explain_result.h"

namespace microflow {

struct ExplainTable {
  std::string title;
  std::string alignment;                       // in the format of Table's constructor
  std::vector<std::vector<std::string>> rows;  // the first is the heading
  std::vector<std::string> remarks;
};

// Returns the tables of causes and experiments, then those that show where the cycles go. Empty
// tables are left out.
std::vector<ExplainTable> finding_tables(const ExplainResult& result);
// Returns the tables of cycles by function, by source line and by instruction.
std::vector<ExplainTable> code_tables(const ExplainResult& result, bool shows_all);

}  // namespace microflow
