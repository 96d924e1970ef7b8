// HdrHistogram's interval logs: a line for each interval, ending in a histogram that is packed in
// one of three versions, deflated, and written in base 64. Numbers in it are big-endian.
#include <zlib.h>

#include <bit>
#include <charconv>
#include <cmath>
#include <map>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wall_time.h"
#include "import/formats.h"
#include "import/histogram_series.h"
#include "import/written_time.h"

namespace microflow {
namespace {

// A cookie identifies the encoding. The version cookies omit the four bits that give the size of a
// count.
constexpr uint64_t kWordSizeBits = 0xf0;
constexpr uint64_t kHdrVersion0 = 0x1c849308;
constexpr uint64_t kHdrVersion1 = 0x1c849301;
constexpr uint64_t kHdrVersion2 = 0x1c849303;
constexpr uint64_t kHdrOfDoubles = 0x0c72124f;

constexpr size_t kLargestInflated = 32'000'000;
constexpr uint64_t kMostInflatedInAll = 2'000'000'000;
constexpr size_t kMostBucketsHeld = 4'000'000;

class HdrCursor {
 public:
  explicit HdrCursor(ByteView bytes) : bytes_(bytes) {}

  size_t left() const { return bytes_.size(); }
  ByteView take(uint64_t size) {
    if (size > left()) fail("the histogram is cut short");
    return std::exchange(bytes_, bytes_.subspan(size)).first(size);
  }
  uint64_t number(size_t size) {
    uint64_t value = 0;
    for (const uint8_t byte : take(size)) value = value << 8 | byte;
    return value;
  }
  // Reads a ZigZag LEB128 number: the sign is in the lowest bit, and a ninth byte has eight data
  // bits.
  int64_t zigzag() {
    uint64_t value = 0;
    for (int shift = 0; shift <= 56; shift += 7) {
      const uint64_t byte = number(1);
      value |= (shift == 56 ? byte : byte & 0x7f) << shift;
      if (byte < 0x80) break;
    }
    return static_cast<int64_t>(value >> 1) ^ -static_cast<int64_t>(value & 1);
  }

 private:
  ByteView bytes_;
};

// Maps HdrHistogram's bucket indexes to values. The first group of buckets is one unit wide. Each
// later group doubles the width, and has half as many buckets as the first.
class HdrScale {
 public:
  HdrScale(uint64_t digits, uint64_t lowest, double factor) : factor_(factor) {
    if (digits > 5 || lowest == 0 || !(factor > 1e-30 && factor < 1e30))
      fail("the histogram's header is damaged");
    unit_bits_ = static_cast<int>(std::bit_width(lowest)) - 1;
    half_bits_ =
        static_cast<int>(std::bit_width(2 * static_cast<uint64_t>(std::pow(10, digits)) - 1)) - 1;
  }

  Bucket bucket(uint64_t index, double count) const {
    const uint64_t doubling = std::max<uint64_t>(index >> half_bits_, 1) - 1;
    if (doubling > 63) fail("the histogram has a count past its last bucket");
    const double width = std::ldexp(1, unit_bits_ + static_cast<int>(doubling));
    const double low = width * static_cast<double>(index - (doubling << half_bits_));
    return {low * factor_, (low + width - 1) * factor_, count};
  }

 private:
  int unit_bits_ = 0;
  int half_bits_ = 0;
  double factor_;
};

Bytes from_base_64(std::string_view text) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  Bytes bytes;
  uint32_t bits = 0;
  int held = 0;
  for (const char letter : text.substr(0, text.find_last_not_of('=') + 1)) {
    const size_t digit = kDigits.find(letter);
    if (digit == std::string_view::npos) fail("the histogram is not in base 64");
    bits = bits << 6 | digit;
    if ((held += 6) >= 8) bytes.push_back(static_cast<uint8_t>(bits >> (held -= 8)));
  }
  return bytes;
}

Bytes inflated(ByteView packed) {
  for (size_t room = 8 * packed.size() + 4096;; room *= 4) {
    Bytes bytes(std::min(room, kLargestInflated));
    uLongf size = bytes.size();
    const int status = ::uncompress(bytes.data(), &size, packed.data(), packed.size());
    if (status == Z_OK) {
      bytes.resize(size);
      return bytes;
    }
    if (status != Z_BUF_ERROR) fail("the histogram is damaged or cut short");
    if (room >= kLargestInflated)
      fail("the histogram unpacks to over the limit of {}", format_bytes(kLargestInflated));
  }
}

Bytes unpacked_histogram(std::string_view text) {
  const Bytes bytes = from_base_64(text);
  HdrCursor cursor(bytes);
  uint64_t cookie = cursor.number(4);
  if (cookie == kHdrOfDoubles) {
    cursor.take(12);
    cookie = cursor.number(4);
  }
  const uint64_t version = (cookie & ~kWordSizeBits) - 1;
  if (version != kHdrVersion0 && version != kHdrVersion1 && version != kHdrVersion2)
    fail("the histogram's encoding, {:#x}, is unknown", cookie);
  return inflated(cursor.take(cursor.number(4)));
}

std::vector<Bucket> buckets_in(ByteView histogram) {
  HdrCursor header(histogram);
  const uint64_t cookie = header.number(4);
  const uint64_t version = cookie & ~kWordSizeBits;
  const size_t word_size = (cookie & kWordSizeBits) >> 4;
  const bool has_words = version == kHdrVersion0 || version == kHdrVersion1;
  if (has_words ? word_size != 2 && word_size != 4 && word_size != 8 : version != kHdrVersion2)
    fail("the histogram's encoding, {:#x}, is unknown", cookie);
  std::optional<uint64_t> size;
  if (version != kHdrVersion0) {
    size = header.number(4);
    header.take(4);  // an offset that the writer has already applied
  }
  const uint64_t digits = header.number(4);
  const uint64_t lowest = header.number(8);
  header.take(8);  // the highest value that it could hold
  const auto factor = std::bit_cast<double>(header.number(8));
  const HdrScale scale(digits, lowest, version == kHdrVersion0 ? 1 : factor);

  HdrCursor counts(header.take(size.value_or(header.left())));
  std::vector<Bucket> buckets;
  for (uint64_t index = 0; counts.left() > 0; ++index) {
    const int64_t count =
        has_words ? static_cast<int64_t>(counts.number(word_size)) : counts.zigzag();
    if (count > 0) buckets.push_back(scale.bucket(index, static_cast<double>(count)));
    if (count >= 0) continue;
    if (has_words || count < INT32_MIN) fail("the histogram has an impossible count");
    index += -count - 1;  // a run of empty buckets
  }
  return buckets;
}

std::string start_date_in(std::string_view comment) {
  constexpr std::string_view kStart = "#[StartTime: ";
  if (!comment.starts_with(kStart)) return "";
  int64_t seconds = 0;
  std::from_chars(comment.data() + kStart.size(), comment.data() + comment.size(), seconds);
  return seconds > 0 && seconds < INT64_MAX / kSecond ? utc_date(seconds * kSecond) : "";
}

}  // namespace

bool looks_like_hdr_log(std::string_view start) {
  const auto has = [&](std::string_view text) {
    return start.find(text) != std::string_view::npos;
  };
  return has("#[Histogram log format") || has("Interval_Compressed_Histogram") || has(",HISTF") ||
         has(",HISTI") || has(",HISTg");
}

void read_hdr_log(LineReader& lines, const ImportOptions& options, Imported& into) {
  into.format = "hdrhistogram";
  std::map<std::string, HistogramSeries> by_tag;
  uint64_t inflated_bytes = 0;
  size_t buckets_held = 0;
  while (const auto line = lines.next()) {
    const std::string_view text = trim(*line);
    if (into.date.empty()) into.date = start_date_in(text);
    if (text.empty() || text.starts_with('#') || text.find("StartTimestamp") < 2) continue;
    const std::vector<std::string_view> fields = split(text, ',');
    const bool has_tag = text.starts_with("Tag=");
    if (fields.size() < (has_tag ? 5 : 4))
      lines.fail_here(quoted_excerpt(text) + " is not an interval of an HdrHistogram log");
    try {
      const Bytes histogram = unpacked_histogram(trim(fields.back()));
      HistogramSeries& series = by_tag[std::string(has_tag ? fields.front().substr(4) : "")];
      buckets_held -= series.buckets_held();
      series.add(buckets_in(histogram));
      buckets_held += series.buckets_held();
      inflated_bytes += histogram.size();
    } catch (const Error& error) {
      lines.fail_here(error.what());
    }
    if (by_tag.size() > kMostImportedSeries || buckets_held > kMostBucketsHeld ||
        inflated_bytes > kMostInflatedInAll) {
      lines.fail_here(fmt::format("the log is over a limit: {} tags, {} buckets, or {} unpacked",
                                  format_count(kMostImportedSeries), format_count(kMostBucketsHeld),
                                  format_bytes(kMostInflatedInAll)));
    }
  }
  into.add_note(unit_note(options));
  for (const auto& [tag, series] : by_tag) {
    const std::string name = tag.empty() ? "untagged" : tag;
    into.series.push_back(series.finish(name, options.unit.value_or(TimeUnit())));
    into.add_note(
        fmt::format("{} has {}.", quoted_excerpt(name), count_of(series.intervals(), "interval")));
  }
}

}  // namespace microflow
