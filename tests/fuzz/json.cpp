#include "fuzz.h"

using namespace microflow;

// Google Benchmark's, hyperfine's and bpftrace's.
FUZZ_TARGET(text) {
  if (text.starts_with('{')) import_and_compare(text);
}
