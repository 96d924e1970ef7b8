#include "watch/metrics.h"

#include <unistd.h>

#include <array>
#include <cmath>

#include "base/output_file.h"
#include "base/prometheus_labels.h"
#include "base/text.h"
#include "recording/summary.h"
#include "watch/own_cost.h"

namespace microflow {
namespace {

using enum Metric::Type;

constexpr std::string_view kTextfileMark = "# Written by perf microflow watch.\n";
// A build's series are dropped when it has not been recorded for this long.
constexpr double kBuildLifeSeconds = 3600;

constexpr Metric kLatency{"microflow_watch_latency_seconds", kHistogram,
                          "Latency less the probe floor. The counts estimate all calls."};
constexpr Metric kUncertainty{"microflow_watch_latency_uncertainty_seconds", kGauge,
                              "How far a latency may be off, either way."};
constexpr Metric kProbedCalls{"microflow_watch_probed_calls_total", kCounter,
                              "Calls made while the function was probed."};
constexpr Metric kThreshold{"microflow_watch_slow_threshold_seconds", kGauge,
                            "The latency that sets off --tail."};
constexpr Metric kSlowCalls{"microflow_watch_slow_calls_total", kCounter,
                            "Probed calls that set off --tail, by their main cause."};
constexpr Metric kStalls{"microflow_watch_stalls_total", kCounter,
                         "Slow calls that sampling found, whether or not they were probed."};
constexpr Metric kStallTime{"microflow_watch_stall_seconds_total", kCounter,
                            "The time of those stalls, by cause."};
constexpr Metric kRecordedTime{"microflow_watch_recorded_seconds_total", kCounter,
                               "Time that the recordings cover."};
constexpr Metric kProbedTime{"microflow_watch_probed_seconds_total", kCounter,
                             "Time for which the probes were in."};
constexpr Metric kOverheadTime{"microflow_watch_overhead_seconds_total", kCounter,
                               "Modelled time that recording took from the busiest thread."};
constexpr Metric kLastRecorded{"microflow_watch_last_recorded_timestamp_seconds", kGauge,
                               "When the build was last being recorded."};
constexpr Metric kBudget{"microflow_watch_budget_ratio", kGauge,
                         "The most that recording may take of a thread's time."};
constexpr Metric kProcesses{"microflow_watch_processes", kGauge,
                            "Processes that match the target."};
constexpr Metric kErrors{"microflow_watch_errors_total", kCounter,
                         "Errors that watch has outlived."};
constexpr Metric kCpuTime{"microflow_watch_cpu_seconds_total", kCounter,
                          "CPU time of watch and its recorders."};
constexpr Metric kMemory{"microflow_watch_memory_bytes", kGauge,
                         "Anonymous memory and BPF maps of watch and its recorders."};
constexpr Metric kFolderSize{"microflow_watch_folder_bytes", kGauge, "The size of the recordings."};
constexpr Metric kFolderLimit{
    "microflow_watch_folder_limit_bytes", kGauge,
    "What they may take. It is under --keep if the disk is short of room."};
constexpr Metric kPrunedFiles{"microflow_watch_pruned_files_total", kCounter,
                              "Recordings that were thinned or removed to make room."};
constexpr Metric kUpdated{"microflow_watch_updated_timestamp_seconds", kGauge,
                          "When this file was written."};

constexpr std::array kWatchMetrics = {
    kLatency,      kUncertainty, kProbedCalls,  kThreshold,    kSlowCalls,   kStalls,    kStallTime,
    kRecordedTime, kProbedTime,  kOverheadTime, kLastRecorded, kBudget,      kProcesses, kErrors,
    kCpuTime,      kMemory,      kFolderSize,   kFolderLimit,  kPrunedFiles, kUpdated};
constexpr std::array kProblemNames = {"refused", "recording", "crash", "disk", "textfile"};

std::string with_label(const std::string& labels, std::string_view name, std::string_view value) {
  return labels + ',' + prometheus_label(name, value);
}

double in_seconds(double ns) { return ns / kSecond; }
double unix_seconds() { return std::floor(in_seconds(clock_ns(CLOCK_REALTIME))); }

}  // namespace

WatchMetrics::WatchMetrics(const WatchOptions& options, const std::string& target)
    : options_(options),
      labels_(prometheus_label("target", target)),
      store_(kWatchMetrics, options.buckets) {
  const std::string& path = options.textfile;
  if (path.empty()) return;
  for (const std::string& label : prometheus_user_labels(options.record.labels))
    labels_ += ',' + label;
  try {
    static_cast<void>(OutputFile(path));
  } catch (const Error& error) {
    // A wrong path is an error, but a full disk may put itself right.
    if (error.kind() != ErrorKind::kDiskFull) throw;
  }
  if (const UniqueFd file = open_if_regular(path); file && file_size(file.get()) > 0) {
    std::array<uint8_t, kTextfileMark.size()> start{};
    read_at(file.get(), 0, start);
    if (as_text(start) != kTextfileMark)
      fail("--textfile would replace {}, which `watch` did not write; choose another name", path);
    store_.load(try_read_text(path).value_or(""));
  }
  store_.erase_if([&](const std::string& labels) {
    return !labels.starts_with(labels_) || labels.compare(labels_.size(), 7, ",label_") == 0;
  });
  // A counter has to be seen at zero, or Prometheus misses its first step.
  for (const char* name : kProblemNames) store_.value(kErrors, with_label(labels_, "kind", name));
}

void WatchMetrics::add_function(const std::string& labels, const FunctionNews& news) {
  store_.observe(kLatency, labels, 0, 0);
  double uncertainties_ns = 0;
  double calls = 0;
  for (const CpuHistogram& each : news.histograms) {
    for (const auto& [bucket, count] : each.raw.buckets()) {
      store_.observe(kLatency, labels, in_seconds(each.raw.value_of(bucket) - each.floor.ns),
                     each.weight * static_cast<double>(count));
    }
    uncertainties_ns += uncertainty_ns_of(each) * static_cast<double>(each.raw.count());
    calls += static_cast<double>(each.raw.count());
  }
  if (calls > 0)
    store_.value(kUncertainty, labels) = in_seconds(std::round(uncertainties_ns / calls));
  const auto add = [&](const Metric& metric, const char* name, const char* value, double more) {
    store_.value(metric, with_label(labels, name, value)) += more;
  };
  add(kProbedCalls, "outcome", "completed", news.counts.completed);
  add(kProbedCalls, "outcome", "abandoned", news.counts.abandoned);
  add(kProbedCalls, "outcome", "unpaired", news.counts.unpaired);
  if (!options_.record.tails.trigger) return;
  if (news.threshold_ns) store_.value(kThreshold, labels) = in_seconds(*news.threshold_ns);
  add(kSlowCalls, "cause", "recorder", news.recorders_slow_calls);
  add(kSlowCalls, "cause", "unexamined", news.unexamined_slow_calls);
  for (size_t index = 0; index < kCauseCount; ++index) {
    const auto cause = static_cast<Cause>(index);
    const StallTotals stalls = news.stalls.contains(cause) ? news.stalls.at(cause) : StallTotals();
    add(kSlowCalls, "cause", name_of(cause),
        news.slow_calls.contains(cause) ? news.slow_calls.at(cause) : 0);
    add(kStalls, "cause", name_of(cause), stalls.count);
    add(kStallTime, "cause", name_of(cause), in_seconds(stalls.ns));
  }
}

void WatchMetrics::add(const RecordingNews& news) {
  const std::string labels = with_label(labels_, "build_id", news.build_id);
  store_.value(kRecordedTime, labels) += in_seconds(news.times.duration_ns);
  store_.value(kProbedTime, labels) += in_seconds(news.times.probed_ns);
  store_.value(kOverheadTime, labels) += in_seconds(news.times.overhead_ns);
  store_.value(kLastRecorded, labels) = unix_seconds();
  for (const auto& [name, function] : news.functions)
    add_function(with_label(labels, "function", name), function);
}

void WatchMetrics::count(WatchProblem problem) {
  store_.value(kErrors,
               with_label(labels_, "kind", kProblemNames.at(static_cast<size_t>(problem)))) += 1;
}

void WatchMetrics::measure_own_cost(const std::vector<pid_t>& recorders) {
  ProcessCost all = cost_of_process(::getpid());
  for (const pid_t pid : recorders) {
    const ProcessCost cost = cost_of_process(pid);
    all.cpu_seconds += cost.cpu_seconds;
    all.memory_bytes += cost.memory_bytes;
  }
  store_.value(kMemory, labels_) = static_cast<double>(all.memory_bytes);
  store_.value(kCpuTime, labels_) += std::max(0.0, all.cpu_seconds - cpu_seconds_);
  cpu_seconds_ = std::max(cpu_seconds_, all.cpu_seconds);
}

void WatchMetrics::forget_old_builds() {
  for (const auto& [build, seconds] : std::map(store_.series_of(kLastRecorded))) {
    if (unix_seconds() - seconds > kBuildLifeSeconds)
      store_.erase_if(
          [&build = build](const std::string& labels) { return labels.starts_with(build); });
  }
}

void WatchMetrics::write(const WatchHealth& health) {
  if (options_.textfile.empty()) return;
  forget_old_builds();
  measure_own_cost(health.recorders);
  const auto set = [&](const Metric& metric, double value) {
    store_.value(metric, labels_) = value;
  };
  set(kBudget, options_.record.limits.budget.value_or(1));
  set(kFolderSize, health.folder_bytes);
  set(kFolderLimit, health.folder_limit_bytes);
  set(kUpdated, unix_seconds());
  store_.value(kProcesses, with_label(labels_, "state", "recorded")) = health.recorded_processes;
  store_.value(kProcesses, with_label(labels_, "state", "refused")) = health.refused_processes;
  store_.value(kProcesses, with_label(labels_, "state", "waiting")) = health.waiting_processes;
  store_.value(kPrunedFiles, with_label(labels_, "action", "thinned")) += health.thinned_files;
  store_.value(kPrunedFiles, with_label(labels_, "action", "removed")) += health.removed_files;

  OutputFile file(options_.textfile);
  file.write(std::string(kTextfileMark) + store_.text());
  file.share();
  file.replace();
}

}  // namespace microflow
