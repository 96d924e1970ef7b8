#include "model/tape.h"

#include <cstdlib>

#include "fuzz.h"

using namespace microflow;

// Whatever decodes must survive being encoded again, since that is what the runner is given.
FUZZ_TARGET(text) {
  allowing_errors([&] {
    const Tape tape = decode_tape({reinterpret_cast<const uint8_t*>(text.data()), text.size()});
    const Bytes bytes = encode_tape(tape);
    if (bytes.size() != text.size() || encode_tape(decode_tape(bytes)) != bytes) std::abort();
  });
}
