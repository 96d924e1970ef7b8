#include "fuzz.h"

using namespace microflow;

// The heading sends the rest to this parser, whatever it is.
FUZZ_TARGET(text) { import_and_compare("nsecs : count distribution\n" + std::string(text)); }
