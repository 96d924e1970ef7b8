// These tests run the real perf, but record page faults in place of Intel PT.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

#include "../property.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "os/clock_pairing.h"
#include "paths/pt/pt_decoder.h"
#include "paths/pt/pt_session.h"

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

// Starts a thread that causes a page fault between two readings of CLOCK_MONOTONIC.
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

// Returns the times of the thread's samples in the file, on perf's clock.
std::vector<int64_t> sample_times(const std::string& perf_data, int thread) {
  const UniqueFd data = open_file(perf_data);
  const UniqueFd output = memory_file("samples");
  PerfProcess perf({"script", "--input=" + own_path_of(data.get()), "--ns", "--fields=time",
                    fmt::format("--tid={}", thread)},
                   {.output = output.get(), .inherited = {data.get()}});
  if (!perf.wait(60 * kSecond) || !perf.has_succeeded()) fail("{}", perf.error_text());
  std::vector<int64_t> times;
  std::ifstream lines(own_path_of(output.get()));
  char mark = 0;
  for (int64_t seconds = 0, ns = 0; lines >> seconds >> mark >> ns >> mark;)
    times.push_back(seconds * kSecond + ns);
  return times;
}

void report_slow_call(PtSession& session, uint64_t latency_ns) {
  session.on_slow_call(latency_ns);
  for (int tries = 0; tries < 60000 && session.is_copying(); ++tries) sleep_ns(kMillisecond);
}

// Makes perf's file grow until the session restarts perf. Page faults stand in for a busy host's
// context switches. Returns false if perf is never restarted.
bool write_sideband_until_replaced(PtSession& session) {
  constexpr size_t kSize = 200 * kPageSize;
  for (int tries = 0; tries < 60000; ++tries) {
    if (session.tend()) return true;
    void* pages = ::mmap(nullptr, kSize, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    std::memset(pages, 1, kSize);
    ::munmap(pages, kSize);
    sleep_ns(kMillisecond);
  }
  return false;
}

TEST_F(PtCapture, PerfStampsAnEventBetweenThePairedReadingsAroundIt) {
  PtRecorder recorder(options, 0);
  ClockPairing clocks;
  const ClockOffset earlier = clocks.measure();
  const TimedFault fault = fault_on_a_new_thread();
  const ClockOffset later = clocks.measure();
  const int64_t from = fault.before_ns + std::min(earlier.ns - earlier.uncertainty_ns,
                                                  later.ns - later.uncertainty_ns);
  const int64_t to = fault.after_ns +
                     std::max(earlier.ns + earlier.uncertainty_ns, later.ns + later.uncertainty_ns);
  const UniqueFd file = recorder.finish();
  const std::vector<int64_t> times = sample_times(own_path_of(file.get()), fault.thread);
  EXPECT_TRUE(std::ranges::any_of(times, [&](int64_t time) { return from <= time && time <= to; }))
      << testing::PrintToString(times) << " against " << from << " to " << to;
}

TEST_F(PtCapture, HalfOfTheSnapshotsAreSavedForTheSlowestCalls) {
  options.max_snapshots = 4;
  PtSession session(options);
  for (const uint64_t latency_ns : {100, 50, 50, 50, 200, 300, 400})
    report_slow_call(session, latency_ns);
  const std::vector<PtFile> files = session.finish();
  ASSERT_EQ(files.size(), 1U);
  EXPECT_EQ(files[0].blackouts.size(), 4U);
  EXPECT_TRUE(session.warnings().at(0).starts_with("3 slow calls got no Intel PT snapshot"));
  // Check that the dlfilter loads, and does not mistake a page-fault sample for a branch.
  PtDecoder decoder([](int, const Branch&) { ADD_FAILURE(); });
  const std::string path = own_path_of(files[0].fd.get());
  EXPECT_EQ(decoder.decode(path, {{::getpid(), 0, INT64_MAX}}).branches, 0);
}

TEST_F(PtCapture, SidebandDoesNotUseUpTheLimitOfSize) {
  options.max_bytes = 1000000;
  options.max_sideband_bytes = 250000;
  PtSession session(options);
  for (int round = 0; round < 4; ++round) ASSERT_TRUE(write_sideband_until_replaced(session));
  report_slow_call(session, 100);
  EXPECT_EQ(session.finish().size(), 1U);
  EXPECT_EQ(session.warnings(), std::vector<std::string>());
}

TEST_F(PtCapture, HalfOfTheBytesAreSavedForTheSlowestCalls) {
  options.max_bytes = 1000000;
  options.max_sideband_bytes = 500000;
  PtSession session(options);
  report_slow_call(session, 100);
  ASSERT_TRUE(write_sideband_until_replaced(session));
  report_slow_call(session, 50);
  EXPECT_TRUE(session.warnings().at(0).starts_with("1 slow call got no Intel PT snapshot"));
  report_slow_call(session, 200);
  ASSERT_TRUE(write_sideband_until_replaced(session));
  report_slow_call(session, 300);
  EXPECT_NE(session.warnings().at(1).find("reached the limit"), std::string::npos);
  EXPECT_EQ(session.finish().size(), 2U);
}

TEST(PtRings, ShrinkSoThatSixteenSnapshotsOfEveryCpuFit) {
  const uint64_t limit = PtOptions().max_bytes;
  EXPECT_EQ(pt_ring_size(limit, 8), 4U << 20);
  for (const uint64_t cpus : {1, 48, 96, 256})
    EXPECT_LE(16 * cpus * pt_ring_size(limit, cpus), limit);
}

TEST(PtBlackout, OnlyAGapThatOverlapsOneMayHideBranches) {
  const std::array<Blackout, 1> blackouts = {{{1000, 2000}}};
  EXPECT_TRUE(follows_blackout({BranchKind::kResume, 1900}, 1100, blackouts));
  EXPECT_TRUE(follows_blackout({BranchKind::kResume, 5000}, 500, blackouts));
  EXPECT_FALSE(follows_blackout({BranchKind::kResume, 900}, 500, blackouts));
  EXPECT_FALSE(follows_blackout({BranchKind::kResume, 5000}, 2100, blackouts));
  EXPECT_FALSE(follows_blackout({BranchKind::kJump, 1900}, 1100, blackouts));
}

TEST_F(PtCapture, PerfsRefusalIsPassedOn) {
  options.event = "no-such-event";
  const std::string message = error_from([&] { const PtSession session(options); });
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
