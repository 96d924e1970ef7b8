#include "fuzz.h"

using namespace microflow;

// The heading sends the rest to this parser, whatever it is.
FUZZ_TARGET(text) {
  import_and_compare("Value Percentile TotalCount 1/(1-Percentile)\n" + std::string(text),
                     {parse_time_unit("ms")});
}
