// The real perf, with page faults in place of Intel PT.
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "base/bytes.h"
#include "base/clock.h"
#include "property.h"
#include "tail/clock_pairing.h"
#include "tail/pt_decoder.h"
#include "tail/pt_recorder.h"

namespace microflow {
namespace {

class PtCapture : public testing::Test {
 protected:
  void SetUp() override {
    const std::string refusal = error_from(pair_clocks);
    if (!refusal.empty() && std::getenv("CI") == nullptr) GTEST_SKIP() << refusal;
  }

  PtOptions options{.pid = ::getpid(), .event = "page-faults/period=1/u"};
};

struct TimedFault {
  int thread = 0;
  int64_t before_ns = 0;
  int64_t after_ns = 0;
};

// The last that a new thread has.
TimedFault fault_on_a_new_thread() {
  TimedFault fault;
  std::thread([&] {
    void* page = ::mmap(nullptr, kPageSize, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    fault = {::gettid(), monotonic_ns()};
    *static_cast<volatile char*>(page) = 1;
    fault.after_ns = monotonic_ns();
    ::munmap(page, kPageSize);
  }).join();
  return fault;
}

// On perf's clock.
std::vector<int64_t> sample_times(const std::string& perf_data, int thread) {
  const UniqueFd data = open_file(perf_data);
  const UniqueFd output = memory_file("samples");
  PerfProcess perf({"script", "--input=" + own_path_of(data.get()), "--ns", "--fields=time",
                    fmt::format("--tid={}", thread)},
                   {.output = output.get(), .inherited = {data.get()}});
  if (!perf.wait(60 * kSecond) || !perf.has_succeeded()) fail("{}", perf.complaint());
  std::vector<int64_t> times;
  std::ifstream lines(own_path_of(output.get()));
  char mark = 0;
  for (int64_t seconds = 0, ns = 0; lines >> seconds >> mark >> ns >> mark;)
    times.push_back(seconds * kSecond + ns);
  return times;
}

void await_snapshots(PtRecorder& recorder, uint64_t count) {
  for (int tries = 0; tries < 60000 && recorder.snapshots_taken() < count; ++tries)
    sleep_ns(kMillisecond);
}

TEST_F(PtCapture, PerfStampsAnEventBetweenThePairedReadingsAroundIt) {
  PtRecorder recorder(options);
  ClockPairing clocks;
  const ClockOffset earlier = clocks.measure();
  const TimedFault fault = fault_on_a_new_thread();
  const ClockOffset later = clocks.measure();
  const int64_t from = fault.before_ns + std::min(earlier.ns - earlier.uncertainty_ns,
                                                  later.ns - later.uncertainty_ns);
  const int64_t to = fault.after_ns +
                     std::max(earlier.ns + earlier.uncertainty_ns, later.ns + later.uncertainty_ns);
  const std::vector<int64_t> times = sample_times(recorder.finish(), fault.thread);
  EXPECT_TRUE(std::ranges::any_of(times, [&](int64_t time) { return from <= time && time <= to; }))
      << testing::PrintToString(times) << " against " << from << " to " << to;
}

TEST_F(PtCapture, PerfConfirmsEachSnapshotUpToTheLimit) {
  options.max_snapshots = 3;
  PtRecorder recorder(options);
  for (uint64_t count = 1; count <= 3; ++count) {
    EXPECT_TRUE(recorder.snapshot());
    await_snapshots(recorder, count);
    EXPECT_EQ(recorder.snapshots_taken(), count);
  }
  EXPECT_FALSE(recorder.snapshot());
  const std::string file = recorder.finish();
  EXPECT_EQ(recorder.snapshots_taken(), 3);
  EXPECT_TRUE(recorder.warnings().at(0).starts_with("1 slow call came after the limit of 3"));
  // The dlfilter loads, and takes no sample for a branch.
  PtDecoder decoder([](int, const Branch&) { ADD_FAILURE(); });
  EXPECT_EQ(decoder.decode(file, {{::getpid(), 0, INT64_MAX}}).branches, 0);
}

TEST_F(PtCapture, PerfStopsAtTheLimitOfSize) {
  options.max_bytes = 100000;
  options.max_snapshots = UINT64_MAX;
  PtRecorder recorder(options);
  for (int tries = 0; tries < 60000 && recorder.snapshot(); ++tries) {
    fault_on_a_new_thread();
    sleep_ns(kMillisecond);
  }
  recorder.finish();
  EXPECT_NE(recorder.warnings().at(0).find("reached the limit"), std::string::npos);
}

TEST_F(PtCapture, PerfsRefusalIsPassedOn) {
  options.event = "no-such-event";
  const std::string message = error_from([&] { const PtRecorder recorder(options); });
  EXPECT_TRUE(message.starts_with("`perf record` could not start")) << message;
  EXPECT_NE(message.find("no-such-event"), std::string::npos) << message;
}

TEST(PtEvent, AsksOnlyForWhatTheCpuOffers) {
  std::string device = std::filesystem::temp_directory_path() / "microflow-XXXXXX";
  ASSERT_NE(::mkdtemp(device.data()), nullptr);
  EXPECT_TRUE(why_pt_is_unavailable(device));
  std::ofstream(device + "/type") << "8\n";
  EXPECT_FALSE(why_pt_is_unavailable(device));
  EXPECT_EQ(pt_event(device), "intel_pt//u");
  std::filesystem::create_directory(device + "/caps");
  std::ofstream(device + "/caps/psb_cyc") << "1\n";
  std::ofstream(device + "/caps/cycle_thresholds") << "3fff\n";
  std::ofstream(device + "/caps/mtc") << "1\n";
  std::ofstream(device + "/caps/mtc_periods") << "248\n";
  EXPECT_EQ(pt_event(device), "intel_pt/cyc=1,cyc_thresh=1,mtc=1,mtc_period=3/u");
  std::filesystem::remove_all(device);
}

PROPERTY(PtDecoder, AnyLineIsReadOrRefused, (const std::string& text)) {
  PtDecoder decoder([](int, const Branch& branch) {
    if (branch.kind <= BranchKind::kResume) RC_ASSERT(branch.to.routine->symbol == "main");
  });
  decoder.read_line("R\tmain\t1000\t/bin/x\t0\t");
  for (const char* start :
       {"B\t", "B\t1\t2\tc\t1000\t0\t1000\t", "T\t", " instruction trace error "})
    error_from([&] { decoder.read_line(start + text); });
  RC_ASSERT(!error_from([&] { decoder.read_line("B\t1\t2\tc\t1000\t0\t1000\t1"); }).empty());
}

}  // namespace
}  // namespace microflow
