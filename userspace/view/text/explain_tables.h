// The tables of an explanation, for the terminal and for the page alike.
#pragma once

#include <string>
#include <vector>

#include "recording/explain_result.h"

namespace microflow {

struct ExplainTable {
  std::string title;
  std::string alignment;                       // as Table takes it
  std::vector<std::vector<std::string>> rows;  // the first is the heading
  std::vector<std::string> remarks;
};

// Causes and experiments, then where the cycles go. None is empty.
std::vector<ExplainTable> finding_tables(const ExplainResult& result);
// Functions, source lines and assembly.
std::vector<ExplainTable> code_tables(const ExplainResult& result, bool shows_all);

}  // namespace microflow
