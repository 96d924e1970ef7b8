#include "fuzz.h"
#include "recording/signature_json.h"
#include "stats/histogram.h"

using namespace microflow;

// The values in a recording that have encodings of their own.
FUZZ_TARGET(text) {
  allowing_errors([&] { decode_signature(std::string(text)); });
  const ByteView bytes(reinterpret_cast<const uint8_t*>(text.data()), text.size());
  if (bytes.size() < 8) return;
  allowing_errors([&] {
    Distribution distribution;
    distribution.add(
        Histogram::decode(bytes.subspan(8), *load<uint32_t>(bytes), *load<uint32_t>(bytes, 4)), 0);
    distribution.quantile(0.5);
  });
}
