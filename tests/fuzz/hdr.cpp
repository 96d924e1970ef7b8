#include "../unit/import/hdr_line.h"
#include "fuzz.h"

using namespace microflow;

// As a log, or else as a histogram inside one, since mutations seldom survive a checksum.
FUZZ_TARGET(text) {
  if (looks_like_hdr_log(text)) {
    import_and_compare(text);
  } else {
    import_and_compare(hdr_line(std::string(text)));
  }
}
