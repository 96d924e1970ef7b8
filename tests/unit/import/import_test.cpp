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

TEST(ImportTable, TakesAColumnOnlyIfNoOtherIsPlausible) {
  expect_refusal("latency_ms,connect_ms\n5,1\n4,2\n", "'latency_ms', 'connect_ms', and it is");
  expect_refusal("elapsed,Latency\n5,1\n4,2\n", "give --column and --unit");
  expect_refusal("latency (cycles)\n5\n4\n", "the unit of 'latency (cycles)' is not one of");
  expect_refusal("latency_ticks\n5\n4\n", "the unit of 'latency_ticks'");
  expect_refusal("name,time,unit\na,5,ms\nb,4,ops\n", "line 3: the unit 'ops'");
  expect_refusal("0.0012\n0.0031\n0.0009\n", "too short for nanoseconds");
  expect_refusal("64 bytes from here\n64 bytes from here\n64 bytes from here\n", "not clearly a");
  expect_refusal("test,avg_ms,p99_ms\nget,1,5\nset,2,6\n", "statistics 'avg_ms', 'p99_ms'");
  expect_refusal("# Histogram\n0 5\n1 9\n2 4\n3 8\n4 1\n5 2\n", "speaks of a summary");
  expect_refusal("Thread 0\n0: 0: 75\n0: 1: 71\n0: 2: 69\n", "give --unit");
  EXPECT_EQ(values_in("depth,latency_us\n3,2\n1,1\n"), (Numbers{1000, 2000}));
  EXPECT_EQ(values_in("took 12 ms\ntook 900 us\n"), (Numbers{9e5, 12e6}));
}

TEST(ImportTable, RefusesASummaryWhicheverColumnIsGiven) {
  for (const char* text : {"percentile,latency_ms\n50,1\n90,3\n99,20\n", "50%,1\n90%,3\n99%,20\n",
                           "iterations,time_ns\n100,900\n200,1700\n", "second,p99_ms\n1,9\n2,7\n",
                           "count,ms\n5,1\n9,2\n4,3\n"})
    EXPECT_NE(error_from([&] { imported_from(text, {.column = "2"}); }), "") << text;
}

TEST(ImportTable, KeepsItsHeaderAboveARowWithoutAValue) {
  const Imported imported = imported_from("function,latency_ms\nfast,\nfast,1\nslow,100\nfast,2\n");
  ASSERT_EQ(imported.series.size(), 2U);
  EXPECT_EQ(imported.series.front().omissions.at(0).count, 1U);
  EXPECT_EQ(imported.series.back().latencies.unchecked_quantile(1), 1e8);
}

TEST(ImportK6, KeepsItsMetricsApart) {
  const char* text =
      "metric_name,timestamp,metric_value,scenario\nhttp_reqs,17,1.000000,a\n"
      "http_req_duration,17,20.500000,a\nhttp_req_waiting,17,20.000000,a\n"
      "http_req_duration,18,2.250000,b\n";
  expect_refusal("timestamp,metric_value\n17,1\n17,20.5\n", "lacks the column metric_name");
  EXPECT_EQ(imported_from(text).series.size(), 1U);
  EXPECT_EQ(values_in(text), (Numbers{2.25e6, 20.5e6}));
  EXPECT_EQ(values_in(text, {}, "http_req_waiting"), Numbers{2e7});
  EXPECT_NE(error_from([&] { imported_from(text, {}, "http_reqs"); }), "");
}

TEST(ImportCriterion, DividesEachSampleByItsIterations) {
  for (const char* text :
       {"group,function,value,sample_measured_value,unit,iteration_count\n"
        "g,f,,1000.0,ns,4\ng,f,,2080.0,ns,8\n",
        "Sample Measured Value,Unit,Iteration Count\n1000,ns,4.0\n2080,ns,8.0\n",
        R"({"sampling_mode": "Linear", "iters": [4.0, 8.0], "times": [1000.0, 2080.0]})",
        R"({"reason": "benchmark-complete", "id": "f", "iteration_count": [4, 8],
            "measured_values": [1000, 2080], "unit": "ns"} {"reason": "group-complete"})"}) {
    EXPECT_EQ(values_in(text), (Numbers{250, 260})) << text;
    EXPECT_EQ(imported_from(text).series.front().latencies.kind(), ValueKind::kBatchMeans);
  }
  expect_refusal(R"({"median": {"point_estimate": 250}})", "sample.json");
}

TEST(ImportPrometheus, TakesTheCumulativeCountsApart) {
  const std::string text = R"(# TYPE call_seconds histogram
call_seconds_bucket{path="/a,\"}",le="0.01"} 100
call_seconds_bucket{le="0.025",path="/a,\"}"} 900 1700000000
call_seconds_bucket{path="/a,\"}",le="+Inf"} 1e3
call_seconds_count{path="/a,\"}"} 1000
size_bytes_bucket{le="+Inf"} 7
)";
  const Imported imported = imported_from(text);
  ASSERT_EQ(imported.series.size(), 1U);
  const Latencies& latencies = imported.series.front().latencies;
  EXPECT_EQ(latencies.count(), 1000U);
  EXPECT_EQ(latencies.quantile(0.5), 25e6);
  EXPECT_FALSE(latencies.quantile(0.99)) << "its bucket has no top";
  expect_refusal(text + text, "line 8: this bucket comes twice");
  expect_refusal(text.substr(0, text.find("call_seconds_bucket{le")), "cut short");
  expect_refusal("# TYPE a_seconds summary\na_seconds{quantile=\"0.5\"} 1\n",
                 "summary's quantiles");
}

TEST(ImportPercentiles, MakesABucketBetweenEachTwoRows) {
  const std::string rows =
      "  Value Percentile TotalCount 1/(1-Percentile)\n\n 1.000 0.000000 1 1.00\n"
      " 2.000 0.500000 300 2.00\n 3.500 0.900000 540 10.00\n 9.000 1.000000 600\n#[Mean = 2.2]\n";
  const std::string wrk2 =
      "  Latency Distribution (HdrHistogram - Recorded Latency)\n 50.000% 2.00ms\n" + rows +
      "  Latency Distribution (HdrHistogram - Uncorrected Latency (measured ...))\n" + rows;
  for (const Imported& imported :
       {imported_from(rows, {parse_time_unit("ms")}), imported_from(wrk2)}) {
    EXPECT_EQ(imported.series.at(0).latencies.count(), 600U);
    EXPECT_EQ(imported.series.at(0).latencies.quantile(0.9), 3.5e6);
  }
  const std::string millions = rows.substr(0, rows.find('#')) + " 12.000 1.000000 601\n";
  EXPECT_EQ(imported_from(millions, {parse_time_unit("ms")}).series.at(0).latencies.count(), 601U);
  expect_refusal(rows, "does not say its unit");
  expect_refusal(wrk2.substr(0, wrk2.find(" 9.000")), "cut short");
}

TEST(ImportBcc, AddsUpThePrintsOfEachFunction) {
  const auto print = [](const char* name) {
    return fmt::format(
        "\nFunction = {}\n  usecs : count  distribution\n  0 -> 1 : 0 |  |\n"
        "  2 -> 3 : 30 |**|\n\navg = 2 usecs, total: 60 usecs, count: 30\n",
        name);
  };
  const std::string text = print("read") + print("write") + print("read");
  EXPECT_EQ(imported_from(text, {}, "read").series.front().latencies.count(), 60U);
  EXPECT_EQ(values_in(text, {}, "write"), Numbers{3000});
  expect_refusal(" kbytes : count distribution\n 0 -> 1 : 5 |*|\n", "not of a time");
  expect_refusal(" usecs : count distribution\n 0 -> 1 : 5", "not a whole bucket");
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
      "a_seconds_bucket{le=\"1\"} 2\na_seconds_bucket{le=\"+Inf\"} 3\n",
      "usecs : count distribution\n2 -> 3 : 4 |*|\n",
      hdr_line(hdr_histogram(0x1c849313, "\x05\x06")));
  for (int edit = pick(1, 4); edit > 0; --edit)
    text[pick<size_t>(0, text.size())] = static_cast<char>(pick(1, 128));
  const std::string error = error_from([&] { imported_from(text); });
  RC_ASSERT(error.empty() || error.starts_with("file"));
}

}  // namespace
}  // namespace microflow
