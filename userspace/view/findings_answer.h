// The sentences in which the terminal and the pages give a function's findings.
#pragma once

#include "model/results/why_result.h"

namespace microflow {

// The first finding in a sentence or two, or that there is none.
std::string findings_conclusion(const FunctionSummary& summary, const TailFindings& tail);
// What the findings rest on, and what would make up for too little.
std::vector<std::string> findings_evidence(const FunctionSummary& summary,
                                           const TailFindings& tail);

// "71% (62% to 80%)"
std::string finding_share(const TailFinding& finding);
// "keysCommand (db.c:712)"
std::string finding_place(const TailFinding& finding);
// Its detail, and its callers.
std::string finding_detail(const TailFinding& finding);

// What is slow, and why.
std::string why_conclusion(const WhyResult& result);
// What has been captured.
std::string why_capture(const WhyResult& result);

}  // namespace microflow
