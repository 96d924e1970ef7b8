#include "view/json_document.h"
#include "view/snippet_output.h"

namespace microflow {

std::string snippet_json(const SnippetResult& result) {
  return json_document({{"cycles", result.cycles},
                        {"ns", result.ns},
                        {"range_cycles", {result.least_cycles, result.most_cycles}},
                        {"instructions", result.instructions},
                        {"copies", result.copies},
                        {"state", result.state},
                        {"notes", result.notes}});
}

}  // namespace microflow
