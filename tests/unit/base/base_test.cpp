#include <sys/mman.h>

#include <algorithm>

#include "../property.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wall_time.h"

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

TEST(Units, ParsesSizes) {
  EXPECT_EQ(parse_size("1G"), 1U << 30);
  EXPECT_EQ(parse_size("1.5 MiB"), 3U << 19);
  EXPECT_EQ(parse_size("500MB"), 500'000'000U);
  EXPECT_EQ(parse_size("64k"), 65536U);
  EXPECT_EQ(parse_size("4096"), 4096U);
  for (const char* bad : {"", "G", "-1G", "0", "1X", "1iB", "1GG", "1e30", "1,5G"}) {
    EXPECT_NE(error_from([&] { parse_size(bad); }), "") << bad;
  }
}

TEST(WallTime, TakesTimesAgoAndTimesOfDay) {
  ::setenv("TZ", "XXX-2", 1);
  ::tzset();
  const int64_t now_ns = parse_wall_time_ns("2024-03-01T01:30:00Z", 0);
  for (const auto& [text, utc] : std::initializer_list<std::pair<const char*, const char*>>{
           {"90m", "03-01 00:00"},
           {"2d ago", "02-28 01:30"},
           {"-1h", "03-01 00:30"},
           {"03:15", "03-01 01:15"},
           {"03:45", "02-29 01:45"},
           {"23:00 UTC", "02-29 23:00"},
           {"today", "02-29 22:00"},
           {"yesterday", "02-28 22:00"},
           {"2024-01-02", "01-01 22:00"},
           {"2024-01-02T03:04:05.6-05:00", "01-02 08:04"},
           {"@1704067200", "01-01 00:00"}}) {
    EXPECT_EQ(format_utc(parse_wall_time_ns(text, now_ns), "%m-%d %R"), utc) << text;
  }
  for (const char* bad :
       {"", "soon", "2024-02-30", "25:00", "2024-01-02 03", "1/2/2024", "9999-01-01"}) {
    EXPECT_NE(error_from([&] { parse_wall_time_ns(bad, now_ns); }), "") << bad;
  }
  ::unsetenv("TZ");
}

PROPERTY(WallTime, ReadsWhatItWrites, ()) {
  const int64_t unix_ns = pick<int64_t>(0, 4'000'000'000) * 1'000'000'000;
  RC_ASSERT(parse_wall_time_ns(format_utc(unix_ns), pick<int64_t>(0, INT64_MAX / 2)) == unix_ns);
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
