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

// Thresholds for what is shown, as fractions of a call's cycles.
inline constexpr double kLeastShareOfRow = 0.005;
inline constexpr double kLeastShareOfHotCode = 0.01;

std::string share_of_call(const ExplainResult& result, double cycles);
std::vector<ExplainTable> without_empty(std::vector<ExplainTable> tables);

// Returns the tables of causes and experiments. Like the next two, it leaves out empty ones.
std::vector<ExplainTable> finding_tables(const ExplainResult& result);
// Returns the tables that show what the pipeline does with the cycles.
std::vector<ExplainTable> pipeline_tables(const ExplainResult& result);
// Returns the tables of cycles by function, by source line and by instruction.
std::vector<ExplainTable> code_tables(const ExplainResult& result, bool shows_all);

}  // namespace microflow
