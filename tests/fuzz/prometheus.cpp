#include "fuzz.h"

using namespace microflow;

// The first line sends the rest to this parser, whatever it is.
FUZZ_TARGET(text) { import_and_compare("# TYPE a_seconds histogram\n" + std::string(text)); }
