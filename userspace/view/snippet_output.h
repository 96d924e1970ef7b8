// The output of `snippet`, as text and as JSON.
#pragma once

#include <string>

#include "model/results/snippet_result.h"

namespace microflow {

std::string snippet_text(const SnippetResult& result);
std::string snippet_json(const SnippetResult& result);

}  // namespace microflow
