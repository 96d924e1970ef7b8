// Usage: simulate-fleet FOLDER upgrade|halves HOSTS SECONDS REGRESSION SLOW-HOST SEED
//
// Writes what `watch` might have on each of many hosts. With `upgrade`, each host has a recording
// of the build aaaa..., and then one of bbbb...; with `halves`, it runs only one of them. The
// second build takes REGRESSION times as long, and host-0007 SLOW-HOST times as long as it
// otherwise would. The first recordings begin at 2024-01-01 00:00 UTC.
#include <fmt/core.h>

#include <cmath>
#include <random>

#include "base/clock.h"
#include "recording/writer.h"

using namespace microflow;

namespace {

constexpr int64_t kFirstUnixNs = 1'704'067'200 * kSecond;
constexpr double kMedianNs = 5000;
constexpr double kFloorNs = 1500;
// Standard deviations of logarithms.
constexpr double kBetweenHosts = 0.04;
constexpr double kBetweenRuns = 0.02;
constexpr double kBetweenSeconds = 0.05;
constexpr double kBetweenCalls = 0.35;

std::mt19937_64 random_bits;  // NOLINT(cert-*): main() seeds it

double noise(double deviation) {
  static std::normal_distribution normal;
  return std::exp(deviation * normal(random_bits));
}

Interval simulate_second(int64_t second, RowId function, double median_ns) {
  constexpr uint64_t kCallsOnACpu = 100;
  Interval interval{second * kSecond, kSecond, kSecond / 90, kSecond / 100, kSecond / 110};
  interval.counts[function] = {.entries = 2 * kCallsOnACpu, .completed = 2 * kCallsOnACpu};
  median_ns *= noise(kBetweenSeconds);
  for (const int cpu : {0, 1}) {
    CpuHistogram histogram{.function = function, .cpu = cpu, .floor = {kFloorNs, 350, true}};
    for (uint64_t call = 0; call < kCallsOnACpu; ++call) {
      const bool is_disturbed = random_bits() % 200 == 0;
      histogram.raw.add(std::llround(
          kFloorNs + median_ns * (is_disturbed ? 10 * noise(1) : noise(kBetweenCalls))));
    }
    interval.histograms.push_back(std::move(histogram));
  }
  return interval;
}

void write_recording(const std::string& path, const Run& run, int seconds, double median_ns) {
  RecordingWriter writer(path, nullptr, {kSmallDatabasePageSize});
  const RowId id = writer.add_run(run);
  const RowId object = writer.database().run(
      "INSERT INTO objects (path, build_id, size) VALUES ('/usr/bin/server', ?, 1)",
      run.labels.at("build_id"));
  const RowId function =
      writer.add_function({.run = id, .name = "handle", .symbol = "handle", .object = object}, {});
  for (int second = 0; second < seconds; ++second)
    writer.add_interval(id, simulate_second(second, function, median_ns));
  writer.finish(id);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 8)
    fail("usage: simulate-fleet FOLDER upgrade|halves HOSTS SECONDS REGRESSION SLOW-HOST SEED");
  const std::vector<std::string> words(argv + 1, argv + argc);
  const int seconds = std::stoi(words[3]);
  random_bits.seed(std::stoi(words[6]));
  for (int host = 0; host < std::stoi(words[2]); ++host) {
    const std::string name = fmt::format("host-{:04}", host);
    const double median_ns =
        kMedianNs * noise(kBetweenHosts) * (host == 7 ? std::stod(words[5]) : 1);
    make_private_folder(fmt::format("{}/{}", words[0], name));
    for (const int build : {0, 1}) {
      if (words[1] == "halves" && build != host % 2) continue;
      const Run run{.kind = "record",
                    .started_unix_ns = kFirstUnixNs + kSecond * build * seconds,
                    .host = {.name = name, .cpu_model = "simulated"},
                    .command = "server",
                    .budget = 0.01,
                    .labels = {{"build_id", std::string(40, "ab"[build])},
                               {"zone", fmt::format("zone-{}", host % 3)}}};
      write_recording(fmt::format("{}/{}/{}.data", words[0], name, build), run, seconds,
                      median_ns * noise(kBetweenRuns) * (build == 1 ? std::stod(words[4]) : 1));
    }
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "simulate-fleet: {}\n", error.what());
  return 2;
}
