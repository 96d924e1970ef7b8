// Gives each instruction of the studied calls its place in the source.
#pragma once

#include <string>
#include <vector>

#include "explain/analysis/sample.h"
#include "model/results/explain_result.h"

namespace microflow {

// Fills in the result's instructions and source lines, except for their cycles.
void map_to_source(const std::vector<const SampledCall*>& calls, RecordedObjects& objects,
                   const std::vector<Mapping>& mappings, ExplainResult& result);

// Maps each InstructionIndex of the call to an index into the result's instructions.
std::vector<CodeIndex> code_indexes_of(const DecodedCall& call, const ExplainResult& result);

// Reads each line's text from its source file. The file is looked for under `directory` first, and
// then at the path that it was compiled from.
void add_source_text(const std::string& directory, ExplainResult& result);

}  // namespace microflow
