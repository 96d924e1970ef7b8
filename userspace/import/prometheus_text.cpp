// Reads the histograms in one scrape of Prometheus or OpenMetrics text. A sample such as
// `request_seconds_bucket{path="/",le="0.1"} 42` counts the calls up to that edge.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include "base/text.h"
#include "base/units.h"
#include "import/formats.h"
#include "import/histogram_series.h"
#include "import/table_columns.h"
#include "import/written_time.h"

namespace microflow {
namespace {

constexpr std::string_view kBucketSuffix = "_bucket";

struct BucketSample {
  std::string metric;
  std::vector<std::string> labels;  // all but `le`, as written
  double edge = NAN;
  double calls = NAN;
};

double parse_float(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = NAN;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? number : NAN;
}

// Empty unless the line is a bucket's sample.
std::string_view bucket_metric(std::string_view line) {
  const std::string_view name = line.substr(0, line.find_first_of("{ \t"));
  const bool has_labels = trim(line.substr(name.size())).starts_with('{');
  return has_labels && name.ends_with(kBucketSuffix)
             ? name.substr(0, name.size() - kBucketSuffix.size())
             : "";
}

// The edge or the count is NaN if the line is damaged.
BucketSample parse_sample(std::string_view line) {
  BucketSample sample{std::string(bucket_metric(line))};
  line = trim(line.substr(line.find('{') + 1));
  while (!line.starts_with('}')) {
    const size_t open = line.find('"');
    if (open == std::string_view::npos) return sample;
    size_t close = open + 1;
    while (close < line.size() && line[close] != '"') close += line[close] == '\\' ? 2 : 1;
    if (close >= line.size()) return sample;
    const std::string_view name = trim(line.substr(0, line.find('=')));
    const std::string_view value = line.substr(open + 1, close - open - 1);
    if (name == "le") {
      sample.edge = parse_float(value);
    } else {
      sample.labels.push_back(fmt::format("{}=\"{}\"", name, value));
    }
    line = trim(line.substr(close + 1));
    if (line.starts_with(',')) line = trim(line.substr(1));
  }
  // A timestamp or an exemplar may follow.
  line = trim(line.substr(1));
  sample.calls = parse_float(line.substr(0, line.find_first_of(" \t")));
  std::ranges::sort(sample.labels);
  return sample;
}

// `calls` has the cumulative count at each edge.
ImportedSeries series_of(const std::string& name, const std::map<double, double>& calls,
                         const TimeUnit& unit) {
  if (!std::isinf(calls.rbegin()->first)) fail("it lacks le=\"+Inf\", so it is cut short");
  std::vector<Bucket> buckets;
  double below = 0;
  for (const auto& [edge, count] : calls) {
    if (count < below) fail("its counts fall, but those of a histogram add up");
    const double high = std::rint(edge * unit.ns);
    buckets.push_back({std::min(buckets.empty() ? 0 : buckets.back().high + 1, high), high,
                       count - std::exchange(below, count)});
  }
  HistogramSeries series;
  series.add(buckets);
  return series.finish(name, {});
}

}  // namespace

bool looks_like_prometheus_text(std::string_view start) {
  return std::ranges::any_of(lines_in(start), [](std::string_view line) {
    return line.starts_with("# TYPE ") || !bucket_metric(line).empty();
  });
}

void read_prometheus_text(LineReader& lines, const ImportOptions& options, Imported& into) {
  into.format = "prometheus";
  std::map<std::string, std::pair<TimeUnit, std::map<double, double>>> histograms;
  std::string passed_over;
  while (const auto next = lines.next()) {
    const std::string_view line = trim(*next);
    const std::string_view metric = bucket_metric(line);
    if (metric.empty()) continue;
    std::optional<TimeUnit> unit = find_time_unit(metric.substr(metric.rfind('_') + 1));
    if (metric.find("_per_") != std::string_view::npos) unit.reset();
    if (!unit && names_a_time(metric)) unit = options.unit;
    if (!unit) {
      passed_over = quoted_excerpt(metric);
      into.add_note(passed_over + " is left out, since its name does not end in a unit of time.");
      continue;
    }
    const BucketSample sample = parse_sample(line);
    if (std::isnan(sample.edge) || !(sample.calls >= 0))
      lines.fail_here(quoted_excerpt(line) + " is not a whole sample of a bucket");
    const std::string labels = sample.labels.empty() ? "" : '{' + join(sample.labels, ",") + '}';
    auto& [own_unit, calls] = histograms[sample.metric + labels];
    own_unit = *unit;
    if (!calls.emplace(sample.edge, sample.calls).second)
      lines.fail_here("this bucket comes twice; give one scrape, or the difference of two");
    if (histograms.size() > kMostImportedSeries || calls.size() > kMostPrintedBuckets)
      lines.fail_here("there are too many histograms or buckets");
  }
  if (histograms.empty()) {
    fail("{} is Prometheus text without a histogram of times; {}", lines.name(),
         passed_over.empty() ? "a summary's quantiles and a counter cannot show a distribution"
                             : "if " + passed_over + " is a duration, give --unit");
  }
  for (const auto& [name, histogram] : histograms) {
    try {
      into.series.push_back(series_of(name, histogram.second, histogram.first));
    } catch (const Error& error) {
      fail("{}: {}: {}", lines.name(), quoted_excerpt(name), error.what());
    }
  }
  into.add_note("A Prometheus histogram counts every call since its process started.");
}

}  // namespace microflow
