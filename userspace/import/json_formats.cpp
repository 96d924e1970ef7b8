// Google Benchmark's, criterion's, hyperfine's and bpftrace's JSON. They share a file because the
// JSON library is slow to compile.
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/text.h"
#include "base/units.h"
#include "import/bpftrace_maps.h"
#include "import/formats.h"
#include "import/written_time.h"

namespace microflow {
namespace {

using Document = nlohmann::json;

constexpr uint64_t kLargestJsonFile = 64'000'000;
constexpr int kDeepestJson = 64;

// Replaces NaN and Infinity with null. Google Benchmark writes them, but JSON does not allow them.
std::string made_standard(std::string_view text) {
  std::string standard;
  bool is_in_string = false;
  int depth = 0;
  while (!text.empty()) {
    size_t length = is_in_string && text.front() == '\\' ? 2 : 1;
    std::string_view piece = text.substr(0, length);
    if (piece == "\"") is_in_string = !is_in_string;
    if (!is_in_string) {
      for (const std::string_view word : {"NaN", "-NaN", "Infinity", "-Infinity"}) {
        if (text.starts_with(word)) std::tie(length, piece) = std::pair(word.size(), "null");
      }
      depth += static_cast<int>(piece == "[" || piece == "{") -
               static_cast<int>(piece == "]" || piece == "}");
      if (depth > kDeepestJson) fail("it is nested over {} deep", kDeepestJson);
    }
    standard += piece;
    text.remove_prefix(std::min(length, text.size()));
  }
  return standard;
}

// Returns a JSON null if the key is missing.
const Document& member(const Document& object, const std::string& key) {
  static const Document kMissing;
  const auto found = object.find(key);
  return found == object.end() ? kMissing : *found;
}

std::string text_of(const Document& object, const std::string& key) {
  const Document& value = member(object, key);
  return value.is_string() ? value.get<std::string>() : value.is_number() ? value.dump() : "";
}

double time_in_ns(const Document& number, const std::string& unit, const std::string& whose) {
  const double ns = number.is_number() ? number.get<double>() * parse_time_unit(unit).ns : NAN;
  if (!(ns >= 0 && ns < kLongestImportedNs))
    fail("{} has a time of {}", quoted_excerpt(whose),
         quoted_excerpt(number.dump(-1, ' ', true, Document::error_handler_t::replace)));
  return ns;
}

struct BenchmarkRows {
  std::string name;
  std::vector<double> repetitions;
  std::optional<double> median;
  uint64_t failures = 0;
};

std::vector<BenchmarkRows> group_benchmarks(const Document& rows, const std::string& field) {
  std::vector<BenchmarkRows> groups;
  std::map<std::string, size_t> places;
  for (const Document& row : rows) {
    const std::string aggregate = text_of(row, "aggregate_name");
    if (!aggregate.empty() && aggregate != "median") continue;
    const std::string name = text_of(row, aggregate.empty() ? "name" : "run_name");
    if (name.empty()) fail("a benchmark has no name");
    const auto [place, is_new] = places.try_emplace(name, groups.size());
    if (is_new) groups.push_back({name});
    if (groups.size() > kMostImportedSeries)
      fail("it has over {} benchmarks", format_count(kMostImportedSeries));
    BenchmarkRows& group = groups[place->second];
    if (member(row, "error_occurred") == true || member(row, "skipped") == true) {
      ++group.failures;
      continue;
    }
    const std::string unit = text_of(row, "time_unit");
    const double ns = time_in_ns(member(row, field), unit.empty() ? "ns" : unit, name);
    if (aggregate.empty()) {
      group.repetitions.push_back(ns);
    } else {
      group.median = ns;
    }
  }
  return groups;
}

void read_google_benchmark(const Document& document, const ImportOptions& options, Imported& into) {
  into.format = "google-benchmark";
  const std::string field = options.column.empty() ? "real_time" : options.column;
  if (field != "real_time" && field != "cpu_time") fail("--column can be real_time or cpu_time");
  into.add_note(
      fmt::format("Each value is a repetition's mean {}, so no tail can be seen.", field));
  const Document& context = member(document, "context");
  into.date = text_of(context, "date");
  into.host = text_of(context, "host_name");
  into.build = text_of(context, "executable");
  if (const std::string cpus = text_of(context, "num_cpus"); !cpus.empty())
    into.cpu = fmt::format("{} CPUs at {} MHz", cpus, text_of(context, "mhz_per_cpu"));
  if (member(context, "cpu_scaling_enabled") == true)
    into.add_note("CPU frequency scaling was on.");
  for (BenchmarkRows& rows : group_benchmarks(member(document, "benchmarks"), field)) {
    if (rows.repetitions.empty() && rows.median) {
      rows.repetitions = {*rows.median};
      into.add_note("Where only aggregates were kept, the median is the one value.");
    }
    into.series.push_back({rows.name, Latencies::of_means(std::move(rows.repetitions))});
    if (rows.failures > 0)
      into.series.back().omissions.push_back(
          {rows.failures, count_of(rows.failures, "repetition") + " that failed or were skipped"});
  }
}

void read_hyperfine(const Document& document, Imported& into) {
  into.format = "hyperfine";
  into.date = text_of(member(document, "metadata"), "start_time");
  into.add_note("Each value is the wall-clock time of one run of the command.");
  std::map<std::string, int> uses;
  for (const Document& result : member(document, "results")) {
    std::string name = text_of(result, "name");
    if (name.empty()) name = text_of(result, "command");
    if (!member(result, "times").is_array() && !member(result, "measurements").is_array())
      fail("{} has no times of single runs", quoted_excerpt(name));
    if (const int use = ++uses[name]; use > 1) name += fmt::format(" #{}", use);
    std::vector<double> ns;
    uint64_t failures = 0;
    for (const Document& seconds : member(result, "times"))
      ns.push_back(time_in_ns(seconds, "s", name));
    for (const Document& code : member(result, "exit_codes")) failures += code != 0 ? 1 : 0;
    for (const Document& run : member(result, "measurements")) {
      const Document& time = member(run, "time_wall_clock");
      ns.push_back(time_in_ns(member(time, "value"), text_of(time, "unit"), name));
      failures += run.contains("exit_code") && member(run, "exit_code") != 0 ? 1 : 0;
    }
    if (into.series.size() == kMostImportedSeries)
      fail("it has over {} commands", format_count(kMostImportedSeries));
    into.series.push_back({name, Latencies::of_processes(std::move(ns))});
    if (failures > 0)
      into.series.back().omissions.push_back(
          {failures, count_of(failures, "run") + " that failed"});
  }
}

// Each of criterion's samples is the total time of a different number of iterations.
void add_criterion_samples(const std::string& name, const Document& iterations,
                           const Document& totals, const std::string& unit, Imported& into) {
  into.format = "criterion";
  into.add_note("Each value is the mean time of a sample's iterations, so no tail can be seen.");
  if (!iterations.is_array() || !totals.is_array() || iterations.size() != totals.size())
    fail("{} does not have a time for each count of iterations", quoted_excerpt(name));
  if (into.series.size() == kMostImportedSeries)
    fail("it has over {} benchmarks", format_count(kMostImportedSeries));
  std::vector<double> means;
  for (size_t index = 0; index < totals.size(); ++index) {
    const double count = iterations[index].get<double>();
    if (count < 1) fail("{} has a sample of {} iterations", quoted_excerpt(name), count);
    means.push_back(time_in_ns(totals[index], unit, name) / count);
  }
  into.series.push_back({name, Latencies::of_means(std::move(means))});
}

std::vector<Bucket> bpftrace_buckets(const Document& list) {
  if (!list.is_array()) fail("a histogram is not a list of buckets");
  std::vector<Bucket> buckets;
  for (const Document& bucket : list) {
    const Document& low = member(bucket, "min");
    const Document& high = member(bucket, "max");
    buckets.push_back({low.is_null() ? -INFINITY : low.get<double>(),
                       high.is_null() ? INFINITY : high.get<double>(),
                       bucket.at("count").get<double>()});
  }
  return buckets;
}

void add_bpftrace_message(const Document& message, BpftraceMaps& maps) {
  if (text_of(message, "type") != "hist") return;
  for (const auto& [name, value] : member(message, "data").items()) {
    if (!value.is_object()) {
      maps.add_print(name, bpftrace_buckets(value));
      continue;
    }
    for (const auto& [key, buckets] : value.items())
      maps.add_print(fmt::format("{}[{}]", name, key), bpftrace_buckets(buckets));
  }
}

void read_json_stream(std::istream& stream, const ImportOptions& options, Imported& into) {
  Document document;
  const auto read_next = [&] { return (stream >> std::ws).peek() != EOF && stream >> document; };
  read_next();
  if (document.contains("metric") || document.contains("root_group"))
    fail("it is k6's JSON; give the file from `k6 run --out csv`");
  if (document.contains("reason")) {
    do {
      if (text_of(document, "reason") != "benchmark-complete") continue;
      add_criterion_samples(text_of(document, "id"), member(document, "iteration_count"),
                            member(document, "measured_values"), text_of(document, "unit"), into);
    } while (read_next());
    return;
  }
  if (document.contains("type")) {
    BpftraceMaps maps;
    do {
      add_bpftrace_message(document, maps);
    } while (read_next());
    maps.finish(options, into);
    if (into.series.empty()) fail("bpftrace printed no hist() or lhist() in it");
    return;
  }
  if (document.contains("iters")) {
    add_criterion_samples(std::string(base_name(into.path)), member(document, "iters"),
                          member(document, "times"), "ns", into);
  } else if (member(document, "median").contains("point_estimate")) {
    fail("it has only criterion's estimates; give the sample.json beside it");
  } else if (member(document, "benchmarks").is_array() && !document.contains("machine_info")) {
    read_google_benchmark(document, options, into);
  } else if (member(document, "results").is_array()) {
    read_hyperfine(document, into);
  } else if (document.contains("functions") && document.contains("schema_version")) {
    fail("it is a summary from --json; give the recording, or the file from `replay -o`");
  } else {
    fail("it is not a recording, nor JSON from Google Benchmark, criterion, hyperfine or bpftrace");
  }
  if (read_next()) fail("it holds more than one JSON document");
}

}  // namespace

void read_json_documents(LineReader& lines, const ImportOptions& options, Imported& into) {
  const std::string text = lines.rest(kLargestJsonFile);
  try {
    std::istringstream stream(made_standard(text));
    read_json_stream(stream, options, into);
  } catch (const Document::exception& error) {
    const std::string_view message = error.what();
    fail("{} is damaged JSON, or cut short: {}", into.path,
         printable(message.substr(message.find("] ") + 2, 200)));
  } catch (const Error& error) {
    fail("{}: {}", into.path, error.what());
  }
}

}  // namespace microflow
