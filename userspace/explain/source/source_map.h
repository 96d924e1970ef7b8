// Gives each instruction of the studied calls its place in the source.
#pragma once

#include <vector>

#include "explain/core/decoded_call.h"
#include "explain/source/space_origins.h"
#include "model/results/explain_result.h"

namespace microflow {

// Fills in the result's instructions, except for their lines and cycles.
void describe_instructions(const std::vector<DecodedCall*>& calls, SpaceOrigins& origins,
                           ExplainResult& result);

// The index of one of those instructions, or nullopt if no call runs one at that address.
std::optional<CodeIndex> code_index_of(Address address, const ExplainResult& result);

// Reads each line's text from its source file. The file is looked for under `directory` first, and
// then at the path that it was compiled from.
void add_source_text(const std::string& directory, ExplainResult& result);

}  // namespace microflow
