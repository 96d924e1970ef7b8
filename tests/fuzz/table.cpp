#include "fuzz.h"

using namespace microflow;

FUZZ_TARGET(text) {
  import_and_compare(text);
  if (text.size() % 4 == 0) import_and_compare(text, {parse_time_unit("ms"), ',', "2"});
}
