#include <sys/mman.h>

#include <algorithm>

#include "../property.h"
#include "base/text.h"
#include "base/units.h"

namespace microflow {
namespace {

TEST(Units, ParsesDurations) {
  EXPECT_EQ(parse_duration_ns("500us"), 500000);
  EXPECT_EQ(parse_duration_ns("1.5 s"), 1500000000);
  EXPECT_EQ(parse_duration_ns("2"), 2000000000);
  EXPECT_EQ(parse_duration_ns("1h"), 3600000000000);
  for (const char* bad : {"", "s", "-1s", "0s", "1x", "nan", "infs", "1e30s", "1,5s"}) {
    EXPECT_NE(error_from([&] { parse_duration_ns(bad); }), "") << bad;
  }
}

TEST(Units, FormatsWithThreeDigits) {
  EXPECT_EQ(format_duration(999.4), "999 ns");
  EXPECT_EQ(format_duration(999.6), "1.00 µs");
  EXPECT_EQ(format_duration(12345678), "12.3 ms");
  EXPECT_EQ(format_count(1234567), "1,234,567");
  EXPECT_EQ(format_percentage(0.99999), ">99.9%");
  EXPECT_EQ(format_percentage(1), "100%");
}

PROPERTY(Units, AFormattedDurationParsesBack, ()) {
  const auto ns = static_cast<double>(pick<int64_t>(1, int64_t{1} << pick(1, 50)));
  RC_ASSERT(std::abs(static_cast<double>(parse_duration_ns(format_duration(ns))) / ns - 1) <=
            0.005);
}

TEST(Text, PrintableKeepsLettersAndEscapesControls) {
  EXPECT_EQ(printable("naïve 日本 🙂"), "naïve 日本 🙂");
  EXPECT_EQ(printable("\x1b[2J\n"), "\\x1b[2J\\x0a");
  EXPECT_EQ(printable("\xc2\x9b"), "\\xc2\\x9b");           // CSI
  EXPECT_EQ(printable("\xe0\x80\x9b"), "\\xe0\\x80\\x9b");  // an overlong escape
}

PROPERTY(Text, PrintableIsSafeAndStable, (const std::string& text)) {
  const std::string safe = printable(text);
  RC_ASSERT(std::ranges::none_of(safe, [](char c) { return (c >= 0 && c < 0x20) || c == 0x7f; }));
  RC_ASSERT(printable(safe) == safe);
}

PROPERTY(Text, EditDistanceCountsInsertions, (const std::string& text, const std::string& extra)) {
  RC_ASSERT(edit_distance(text, text + extra) == extra.size());
  RC_ASSERT(edit_distance(text, extra) == edit_distance(extra, text));
}

TEST(Error, KeepsItsKindAndItsHintWhenAnActionIsAdded) {
  const Error error =
      Error({ErrorKind::kNotPermitted, "", "no access", "Use sudo."}).during("cannot read");
  EXPECT_STREQ(error.what(), "cannot read: no access\nUse sudo.");
  EXPECT_EQ(error.kind(), ErrorKind::kNotPermitted);
  EXPECT_EQ(error.cause(), "no access");
}

}  // namespace
}  // namespace microflow
