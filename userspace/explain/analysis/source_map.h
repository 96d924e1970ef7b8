// Gives each instruction of the studied calls its place in the source.
#pragma once

#include <string>
#include <vector>

#include "mfir/sample.h"
#include "recording/explain_result.h"

namespace microflow {

// Fills in the result's instructions and lines, all but their cycles.
void map_to_source(const std::vector<const SampledCall*>& calls, RecordedObjects& objects,
                   const std::vector<Mapping>& mappings, ExplainResult& result);

// Where each of the call's instructions is in the result.
std::vector<CodeIndex> code_indexes_of(const DecodedCall& call, const ExplainResult& result);

// Reads each line's text from its file: under `directory` if it is there, or else at the path that
// was compiled.
void add_source_text(const std::string& directory, ExplainResult& result);

}  // namespace microflow
