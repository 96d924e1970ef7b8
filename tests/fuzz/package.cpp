#include "binary/dwarf/package_index.h"
#include "fuzz.h"

using namespace microflow;

FUZZ_TARGET(text) {
  const Bytes index(text.begin(), text.end());
  allowing_errors([&] { parse_package_index(index); });
}
