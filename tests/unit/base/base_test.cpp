#include <sys/mman.h>

#include "base/cpu_set.h"
#include "base/host.h"
#include "base/memory_map.h"
#include "base/text.h"
#include "base/units.h"
#include "property.h"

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

TEST(CpuSet, ParsesLists) {
  EXPECT_EQ(parse_cpu_list("0,2-4\n"), (CpuSet{0, 2, 3, 4}));
  for (const char* bad : {"", "1-", "3-1", "1-2-3", "a", "0-99999999999"}) {
    EXPECT_NE(error_from([&] { parse_cpu_list(bad); }), "") << bad;
  }
}

TEST(MemoryMap, ParsesPathsWithSpaces) {
  const MemoryMap map = parse_memory_map(
      "1000-3000 r-xp 00002000 fe:01 42      /a b (deleted)\n5000-6000 rw-s 00000000 00:00 0 \n");
  ASSERT_EQ(map.size(), 2U);
  EXPECT_EQ(map[0].path, "/a b (deleted)");
  EXPECT_EQ(map[0].protection, PROT_READ | PROT_EXEC);
  EXPECT_EQ(map[0].file_offset, 0x2000U);
  EXPECT_TRUE(map[1].shared && !map[1].is_file());
  EXPECT_EQ(find_entry(map, Address(0x2fff)), map.data());
  EXPECT_EQ(find_entry(map, Address(0x3000)), nullptr);
}

TEST(Host, OnlyInstructionSetsCountAsMissing) {
  const Host recorded{.cpu_features = "fpu avx2 avx512f ibrs"};
  EXPECT_EQ(missing_cpu_features(recorded, {.cpu_features = "avx2"}),
            std::vector<std::string>{"avx512f"});
}

}  // namespace
}  // namespace microflow
