#include "fuzz.h"

using namespace microflow;

// The first histogram sends the rest to this parser, whatever it is.
FUZZ_TARGET(text) { import_and_compare("@first:\n[1] 1 |@|\n" + std::string(text)); }
