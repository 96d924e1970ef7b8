// An HdrHistogram interval log, version 1.3, with histograms in the compressed V2 encoding.
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "recording/run_details.h"
#include "view/export/export.h"

namespace microflow {
namespace {

constexpr uint32_t kHdrCookie = 0x1c849313;
constexpr uint32_t kHdrCompressedCookie = 0x1c849314;
// Three significant digits give 1,024 buckets for each doubling, which is finer than ours.
constexpr uint32_t kHdrDigits = 3;
constexpr int kHdrHalfBucketBits = 10;
// Values up to this fit in eight bytes of the variable-length encoding.
constexpr double kHdrLargest = 0x1p54;

template <std::unsigned_integral Number>
void put_big_endian(Bytes& out, Number number) {
  for (int shift = 8 * sizeof number; (shift -= 8) >= 0;)
    out.push_back(static_cast<uint8_t>(number >> shift));
}

// Appends a ZigZag LEB128 number. A positive number is a count, and a negative one is a run of
// empty buckets.
void put_zigzag(Bytes& out, int64_t number) {
  uint64_t bits = number < 0 ? 2 * -number - 1 : 2 * number;
  for (; bits >= 0x80; bits >>= 7) out.push_back(static_cast<uint8_t>(bits | 0x80));
  out.push_back(static_cast<uint8_t>(bits));
}

std::string base64_of(ByteView bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - at);
    uint32_t group = 0;
    for (size_t i = 0; i < count; ++i) group |= bytes[at + i] << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= count ? kDigits[group >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

// Converts weighted samples to whole counts. An HdrHistogram log has no weights, and its readers
// take each count for an observed call. So the number of timed calls is divided among the values in
// proportion to their weights, and each rounding error is carried to the next value.
class WholeCounts {
 public:
  explicit WholeCounts(const Distribution& all) : all_(all) {}

  std::map<uint64_t, int64_t> of(const Distribution& interval) {
    std::map<uint64_t, int64_t> counts;
    for (const auto& [ns, weight] : interval.weights()) {
      if (ns > kHdrLargest || static_cast<double>(all_.count()) > kHdrLargest)
        fail("a histogram has a time or a count too large for HdrHistogram");
      owed_ += weight / all_.total_weight() * static_cast<double>(all_.count());
      const bool is_slowest = ns >= all_.weights().rbegin()->first;
      const int64_t count = std::max<int64_t>(std::llround(owed_), is_slowest ? 1 : 0);
      owed_ -= static_cast<double>(count);
      if (count > 0)
        counts[ns < std::max(all_.resolution(), 0.0) ? 0 : static_cast<uint64_t>(ns)] += count;
    }
    return counts;
  }

 private:
  const Distribution& all_;
  double owed_ = 0;
};

Bytes hdr_payload(const std::map<uint64_t, int64_t>& counts) {
  std::map<int64_t, int64_t> buckets;
  for (const auto& [ns, count] : counts) {
    const auto shift = std::bit_width(ns >> (kHdrHalfBucketBits + 1));
    buckets[static_cast<int64_t>((shift << kHdrHalfBucketBits) + (ns >> shift))] += count;
  }
  Bytes payload;
  for (int64_t next = 0; const auto& [index, count] : buckets) {
    if (index > next) put_zigzag(payload, next - index);
    put_zigzag(payload, count);
    next = index + 1;
  }
  return payload;
}

std::string hdr_encoding(const std::map<uint64_t, int64_t>& counts, uint64_t highest) {
  const Bytes payload = hdr_payload(counts);
  Bytes plain;
  for (const uint32_t field : {kHdrCookie, static_cast<uint32_t>(payload.size()), 0U, kHdrDigits})
    put_big_endian(plain, field);
  for (const uint64_t field : {uint64_t{1}, highest, std::bit_cast<uint64_t>(1.0)})
    put_big_endian(plain, field);
  plain.insert(plain.end(), payload.begin(), payload.end());

  uLongf size = compressBound(plain.size());
  Bytes packed(size);
  if (::compress(packed.data(), &size, plain.data(), plain.size()) != Z_OK) fail("cannot compress");
  Bytes framed;
  put_big_endian(framed, kHdrCompressedCookie);
  put_big_endian(framed, static_cast<uint32_t>(size));
  framed.insert(framed.end(), packed.data(), packed.data() + size);
  return base64_of(framed);
}

// A tag may hold no commas or spaces.
std::string hdr_tag(std::string_view name) {
  std::string tag = printable(name);
  std::ranges::replace_if(
      tag, [](char each) { return each == ',' || each == ' '; }, '_');
  return tag;
}

std::vector<std::string> hdr_caveats(const FunctionSummary& summary, const std::string& name) {
  const Distribution& latency = summary.latency;
  std::vector<std::string> caveats;
  if (latency.total_weight() > 1.01 * static_cast<double>(latency.count())) {
    caveats.push_back(
        fmt::format("{}: the counts add up to its {}, and each stands for about {:.1f}", name,
                    count_of(latency.count(), "timed call"),
                    latency.total_weight() / static_cast<double>(latency.count())));
  }
  if (latency.count() > 0 && !latency.min()) {
    caveats.push_back(fmt::format("{}: 0 stands for under {:.0f} ns, which probes cannot time",
                                  name, latency.resolution()));
  }
  return caveats;
}

double seconds_of(int64_t ns) { return static_cast<double>(ns) / kSecond; }

}  // namespace

std::string export_hdr(const ExportSource& source) {
  const std::vector<std::string> tags = distinct_names(source.functions, hdr_tag);
  double base = INFINITY;
  for (const FunctionSummary& summary : source.functions)
    base = std::min(base, std::floor(seconds_of(summary.run.started_unix_ns)));
  std::string text =
      "#[Logged with perf microflow: latency in nanoseconds, less the probe floor]\n"
      "#[Histogram log format version 1.3]\n";
  std::multimap<double, std::string> lines;
  for (size_t index = 0; const FunctionSummary& summary : source.functions) {
    const std::string& tag = tags[index++];
    for (const std::string& caveat : hdr_caveats(summary, tag)) {
      text += fmt::format("#[Note on {}]\n", caveat);
      source.progress.note(caveat);
    }
    // Readers add all later histograms into the first, so every one declares a range that is wide
    // enough for all.
    const auto highest = static_cast<uint64_t>(
        std::clamp(2 * summary.latency.max().value_or(0), 3600.0 * kSecond, 2 * kHdrLargest));
    WholeCounts counts(summary.latency);
    for_each_interval(source.recording, summary, [&](const IntervalLatency& interval) {
      const double start =
          seconds_of(summary.run.started_unix_ns) - base + seconds_of(interval.start_ns);
      const double max_ms = interval.latency.max().value_or(0) / kMillisecond;
      lines.emplace(start, fmt::format("{}{:.3f},{:.3f},{:.6f},{}\n",
                                       tags.size() > 1 ? "Tag=" + tag + "," : "", start,
                                       seconds_of(interval.duration_ns), max_ms,
                                       hdr_encoding(counts.of(interval.latency), highest)));
    });
  }
  text += fmt::format(
      "#[StartTime: {0:.3f} (seconds since epoch)]\n#[BaseTime: {0:.3f} (seconds since epoch)]\n"
      R"("StartTimestamp","Interval_Length","Interval_Max","Interval_Compressed_Histogram")"
      "\n",
      base);
  for (const auto& [start, line] : lines) text += line;
  return text;
}

}  // namespace microflow
