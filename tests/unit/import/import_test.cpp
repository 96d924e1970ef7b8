#include <algorithm>
#include <bit>

#include "../property.h"
#include "hdr_line.h"
#include "import/formats.h"
#include "import/written_time.h"

namespace microflow {
namespace {

using Numbers = std::vector<double>;

Imported imported_from(std::string_view text, const ImportOptions& options = {},
                       const std::string& part = "") {
  LineReader lines("file", text);
  return import_lines(lines, part, options);
}

Numbers values_in(std::string_view text, const ImportOptions& options = {},
                  const std::string& part = "") {
  const Imported imported = imported_from(text, options, part);
  const auto values = imported.series.front().latencies.pooled().values();
  return {values.begin(), values.end()};
}

void expect_refusal(std::string_view text, std::string_view words) {
  const std::string error = error_from([&] { imported_from(text); });
  EXPECT_NE(error.find(words), std::string::npos) << text << " gave: " << error;
}

TEST(ImportTable, ReadsTheWaysThatPeopleSaveOne) {
  for (const char* text : {
           "1500\n250\n1234500\n",
           "benchmark\n1500\n250\n1234500\n",
           "1.5e3\r250\r1234500",
           "1.5us\n250 ns\n1.2345 ms\n",
           "us\n1.5 us\n250 ns\n1234.5\n",
           "\xef\xbb\xbfLatency (µs)\r\n\r\n1.5\r\n0.25\r\n\"\"\r\n1234.5\r\n",
           "# latency_us\n1.5\n0.25\n1234.5\n",
           "latencyUs\n1,5\n0,25\n1234,5\n",
           "latency\n1,500\n250\n1,234,500\n",
           "latency [\xb5s]\n1,5\n0,25\n1\u202f234,5\n",
           "3 March, in microseconds\n\nn,time\na,1.5\n\"b, \"\"c\"\"\",0.25\nd,\"1,234.5\"\n",
           "sep=;\nid;Dauer (us);\n1;1,5;\n;;\n2;0,25;\n3;1.234,5;\nTotal;1236,25;\n",
           "size\tlatency\n\tms\n64\t0.0015\n8\t0.00025\n8\t1.2345\n",
           "ts,elapsed_s,note\n17,1.5e-6,\"two\nlines\"\n18,2.5e-7,\n19,0.0012345,x\n",
           "| call | duration |\n|---|---|\n| a | 1500 |\n| b | 250 |\n| c | 1234500 |\n",
           "name   latency\nget    1500\nput    250\nscan   1234500\n",
           "ns\n1500\nns\n250\n# a remark\n1234500\n",
       }) {
    Numbers values;
    EXPECT_EQ(error_from([&] { values = values_in(text); }), "") << text;
    EXPECT_EQ(values, (Numbers{250, 1500, 1234500})) << text;
  }
}

TEST(ImportTable, NamesWhatIsAmbiguousOrWrong) {
  expect_refusal("latency\n1,234\n2,345\n", "line 2: '1,234' is ambiguous");
  expect_refusal("latency;name\n1.234;a\n2.345;b\n", "line 2: '1.234' is ambiguous");
  expect_refusal("12,5\n13,7\n11,2\n", "one number or several columns");
  expect_refusal("old,new\n5,7\n4,6\n", "columns 'old', 'new', and it is ambiguous");
  expect_refusal("ms,count\n1,9\n2,8\n3,9\n4,7\n5,1\n6,1\n7,1\n8,2\n9,1\n10,1\n",
                 "looks like a histogram");
  expect_refusal("name,ms\na,1\nb,2\nc,3\nd,1,5\n", "line 5: it has 3 cells");
  expect_refusal("1\n2\n3 ms\n4 ms\n5\nsix\n7 ms\n8 ms\n", "line 6");
  expect_refusal("id,ms\n1,\n2,\n", "has only 'id'");
  expect_refusal("1\n-2\n", "line 2: '-2' is not a latency: it is negative");
  expect_refusal("1\n1700000000000000000\n", "over eleven days");
  expect_refusal("a,ms\nv,1\nw,1\nx,1\ny,2\nz,\"3\n", "never closed");
  for (const std::string first : {"n/a", "#DIV/0!", "about 5", "NaN", "timeout", "5O"})
    expect_refusal("latency_us\n" + first + "\n2\n3\n4\n",
                   "line 2: '" + first + "' is not a latency");
  expect_refusal(std::string("1\0\n\0", 4), "UTF-16");

  EXPECT_EQ(values_in("ms\n1,234\n", {.decimal_mark = ','}), Numbers{1.234e6});
  EXPECT_EQ(values_in("old,new\n5,7\n4,6\n", {.unit = parse_time_unit("us")}, "new"),
            (Numbers{6000, 7000}));
  EXPECT_EQ(values_in("ns\n5\n", {.unit = parse_time_unit("s")}), Numbers{5});
}

TEST(ImportTable, HonoursNamesRunsAndWeights) {
  const Imported imported = imported_from(
      "function,run,weight,latency_ns\nf,1,1,10\ng,1,1,5\nf,1,1,20\nf,2,9,30\nf,2,,99\nf,2,1,40\nf,"
      "2,1,\n");
  ASSERT_EQ(imported.series.size(), 2U);
  const ImportedSeries& series = imported.series.front();
  EXPECT_EQ(series.latencies.processes(), 2U);
  EXPECT_EQ(series.latencies.unchecked_quantile(0.25), 30);
  EXPECT_EQ(series.latencies.unchecked_quantile(1), 40);
  EXPECT_EQ(series.omissions.at(0).count, 1U);
}

PROPERTY(ImportTable, AnyStyleGivesTheCleanResult,
         (bool has_comma, bool has_title, bool has_index, bool is_quoted)) {
  const std::string separator = has_comma ? ";" : *rc::gen::element(",", "\t", ";");
  const std::string ending = *rc::gen::element("\n", "\r\n", "\r", "\n\n");
  const char* quote = is_quoted ? "\"" : "";
  std::string text = (has_title ? "Results" + ending : "") + (has_index ? "id" + separator : "") +
                     "time_us" + ending;
  Numbers expected(pick(3, 60));
  for (size_t row = 0; row < expected.size(); ++row) {
    const int hundredths = pick(0, 1'000'000);
    expected[row] = hundredths * 10;
    if (has_index) text += std::to_string(row) + separator;
    text += fmt::format("{0}{1}{2}{3:02}{0}{4}", quote, hundredths / 100, has_comma ? ',' : '.',
                        hundredths % 100, ending);
  }
  std::ranges::sort(expected);
  RC_ASSERT(values_in(text) == expected);
}

PROPERTY(ImportTable, ReadsAPlainNumberAsStrtodDoes, ()) {
  std::string text = std::to_string(pick<int64_t>(1, int64_t{1} << pick(1, 49)));
  text.insert(pick<size_t>(0, text.size()) + 1, ".");
  RC_ASSERT(values_in(text) == Numbers{std::stod(text)});
}

std::string hdr_histogram(uint32_t cookie, const std::string& counts) {
  return big_endian(cookie, 4) + big_endian(counts.size(), 4) + big_endian(0, 4) +
         big_endian(2, 4) + big_endian(1, 8) + big_endian(1'000'000, 8) +
         big_endian(std::bit_cast<uint64_t>(1.0), 8) + counts;
}

TEST(ImportHdr, DecodesBothEncodingsAndKeepsTagsApart) {
  // With two digits, bucket 256 is the first that is two wide, and 384 the first that is four.
  const std::string second = hdr_line(hdr_histogram(0x1c849313, "\xff\x03\x06\xfd\x01\x0e"));
  std::string words(size_t{2} * 385, 0);
  words[2 * 256 + 1] = 3;
  words[2 * 384 + 1] = 7;
  const std::string first = hdr_line(hdr_histogram(0x1c849321, words), 0x1c849322);
  const std::string log =
      "#[Histogram log format version 1.3]\n" + second + "Tag=old," + first + second;
  EXPECT_EQ(values_in(log), (Numbers{257, 515}));
  EXPECT_EQ(values_in(log, {}, "old"), (Numbers{257, 515}));
  EXPECT_EQ(imported_from(log).series.front().latencies.count(), 20U);
  EXPECT_EQ(imported_from(log).series.back().latencies.extent_of(515).low, 512);
  expect_refusal(log.substr(0, log.size() - 9), "line 4: the histogram is cut short");

  std::string long_log;
  for (int interval = 0; interval < 400; ++interval) long_log += second;
  EXPECT_EQ(imported_from(long_log).series.front().latencies.count(), 4000U);
}

TEST(ImportBpftrace, TellsClearedPrintsFromGrowingOnes) {
  const auto print = [](int low, int high) {
    return fmt::format("@usecs[a, 1]: \n[512, 1K) {} |@|\n[1K, 2K) {} |@|\n\n", low, high);
  };
  const auto count = [](const std::string& text) {
    return imported_from(text).series.front().latencies.count();
  };
  EXPECT_EQ(count("Attaching 2 probes...\n" + print(5, 1) + print(7, 4)), 11U);
  EXPECT_EQ(count(print(5, 1) + print(4, 4)), 14U);
  EXPECT_EQ(values_in(print(5, 1), {}, "@usecs[a, 1]"), (Numbers{1023e3, 2047e3}));
  expect_refusal(print(5, 1) + "[2K, 4K) 1", "line 5: '[2K, 4K) 1' is not a whole bucket");

  const Imported json = imported_from(R"({"type": "attached_probes", "data": {"probes": 1}}
    {"type": "hist", "data": {"@":
      [{"min": 0, "max": 9, "count": 80}, {"min": 10, "count": 20}]}})");
  EXPECT_EQ(json.series.front().latencies.quantile(0.5), 9);
  EXPECT_FALSE(json.series.front().latencies.quantile(0.9)) << "its bucket has no top";
}

TEST(ImportJson, ReadsRepetitionsAndRunsButNotTheirAggregates) {
  const std::string benchmarks = R"({"benchmarks": [
    {"name": "NaN", "real_time": 2, "cpu_time": 1, "time_unit": "us"},
    {"name": "NaN", "real_time": 3, "cpu_time": 1, "time_unit": "us"},
    {"name": "NaN", "error_occurred": true},
    {"name": "NaN_cv", "run_name": "NaN", "aggregate_name": "cv", "real_time": NaN},
    {"name": "NaN_median", "run_name": "NaN", "aggregate_name": "median",
     "real_time": 9, "cpu_time": 9}]})";
  EXPECT_EQ(values_in(benchmarks, {}, "NaN"), (Numbers{2000, 3000}));
  EXPECT_EQ(values_in(benchmarks, {.column = "cpu_time"}), (Numbers{1000, 1000}));
  EXPECT_EQ(imported_from(benchmarks).series.front().latencies.quantile(0.5), 2500);
  EXPECT_EQ(imported_from(benchmarks).series.front().omissions.size(), 1U);
  EXPECT_EQ(
      values_in(R"({"results": [{"command": "a", "times": [1]}, {"command": "a", "measurements":
    [{"time_wall_clock": {"value": 0.5, "unit": "second"}}]}]})",
                {}, "a #2"),
      Numbers{5e8});
  expect_refusal(benchmarks.substr(0, 90), "cut short");
  expect_refusal("{\"a\":" + std::string(1000, '['), "nested over 64 deep");
  expect_refusal(R"({"results": [{"command": "a", "times": [-1]}]})", "'a' has a time of '-1'");
}

PROPERTY(Import, ADamagedFileIsReadOrRefusedByName, ()) {
  std::string text = *rc::gen::element<std::string>(
      "id;\"time (ms)\"\n1;2,5\n2;3,5\n", "@a:\n(..., 0) 1 |@|\n[2, 4K) 3 |@|\n",
      R"({"type":"hist","data":{"@":{"k":[{"min":2,"max":3,"count":1}]}}})",
      R"({"benchmarks":[{"name":"b","real_time":1}]})",
      hdr_line(hdr_histogram(0x1c849313, "\x05\x06")));
  for (int edit = pick(1, 4); edit > 0; --edit)
    text[pick<size_t>(0, text.size())] = static_cast<char>(pick(1, 128));
  const std::string error = error_from([&] { imported_from(text); });
  RC_ASSERT(error.empty() || error.starts_with("file"));
}

}  // namespace
}  // namespace microflow
