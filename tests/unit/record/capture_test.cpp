// The capture logic, with samples that no probe has taken. These tests need no BPF.
#include <unistd.h>

#include <random>

#include "../property.h"
#include "../scratch_file.h"
#include "record/capture/call_store.h"
#include "recording/summary.h"

namespace microflow {
namespace {

TEST(Sampler, WeightsRecoverEachPhasesShareOfTheCalls) {
  constexpr int kTrials = 20;
  std::mt19937 random(1);
  std::array<double, 2> estimates{};
  for (int trial = 0; trial < kTrials; ++trial) {
    Sampler sampler(500, 250);
    std::map<RowId, std::pair<int, double>> kept;
    RowId calls = 0;
    for (int64_t tick = 0; tick < 400; ++tick) {
      const int phase = tick < 200 ? 0 : 1;
      const uint64_t threshold = sampler.threshold(tick * 10'000'000, calls, 1e9);
      for (int i = 0; i < (phase == 0 ? 20 : 500); ++i) {
        const uint32_t key = random();
        ++calls;
        if (key >= threshold || !sampler.admit(key)) continue;
        kept[calls] = {phase,
                       static_cast<double>(kSampleKeyRange) / static_cast<double>(threshold)};
        kept.erase(sampler.keep(key, calls).value_or(0));
      }
    }
    ASSERT_EQ(kept.size(), 500U);
    for (const auto& [id, call] : kept) {
      estimates.at(call.first) += std::max(call.second, sampler.least_weight()) / kTrials;
    }
  }
  EXPECT_NEAR(estimates[0], 4000, 400);
  EXPECT_NEAR(estimates[1], 100000, 4000);
}

// The function that is "recorded", in this very process. It has no stack frame, and no sanitizer
// adds to it.
asm(R"(
  .text
  .type add_up_list, @function
add_up_list:
  xor %eax, %eax
1:
  add 8(%rdi), %rax
  mov (%rdi), %rdi
  test %rdi, %rdi
  jnz 1b
  ret
  .size add_up_list, . - add_up_list
)");

struct ListNode {
  const ListNode* next;
  uint64_t value;
};

extern "C" uint64_t add_up_list(const ListNode* first);

// Hands over samples that a test has made, as probes would.
class MadeSamples : public SampleSource {
 public:
  explicit MadeSamples(std::vector<Sample> samples) : samples_(std::move(samples)) {}

  uint64_t entries(size_t /*function*/) const override { return 0; }
  void set_threshold(size_t /*function*/, uint64_t /*threshold*/, uint64_t /*burst*/) override {}
  void read(int timeout_ms) override { sleep_ns(std::min(timeout_ms, 1) * kMillisecond); }
  bool is_full() const override { return false; }
  Sample* find(uint64_t /*id*/) override { return nullptr; }
  std::vector<Sample> take_samples() override { return std::exchange(samples_, {}); }
  void start_holding(size_t /*function*/) override {}
  void stop_sampling(size_t /*function*/) override {}
  int64_t slow_call_threshold_ns(size_t /*function*/) const override { return 0; }
  void ask_for_ticket() override {}
  std::optional<HoldTicket> take_ticket() override { return std::nullopt; }
  void request_hold(const HoldTicket& /*ticket*/, uint32_t /*calls_to_skip*/,
                    int /*signal*/) override {}
  HoldOutcome end_hold_request() override { return {}; }

 private:
  std::vector<Sample> samples_;
};

class CaptureInProcess : public testing::Test {
 protected:
  CaptureInProcess() { processes_.add(self_); }

  Sample sample_that_returned(uint64_t result, uint32_t key = 0) const {
    Sample sample{
        .process = processes_.all().begin()->first, .layout = self_->layout(), .key = key};
    sample.call.entry = Address(reinterpret_cast<uint64_t>(&add_up_list));
    sample.call.registers.general[kRdi] = reinterpret_cast<uint64_t>(&first_);
    sample.call.registers.general[kRsp] = reinterpret_cast<uint64_t>(&stack_[stack_.size() / 2]);
    sample.call.returned = {result, 0};
    return sample;
  }

  std::vector<CapturedCall> capture(std::vector<Sample> samples) {
    const size_t count = samples.size();
    MadeSamples source(std::move(samples));
    Capture capture(source, processes_, plans_, {}, {}, spare_time_);
    std::vector<CapturedCall> calls;
    for (; calls.size() < count; sleep_ns(kMillisecond))
      std::ranges::move(capture.take_calls(), std::back_inserter(calls));
    return calls;
  }

  std::shared_ptr<const Process> self_ = std::make_shared<Process>(::getpid());
  ProcessTable processes_;
  std::vector<FunctionPlan> plans_ = {{.capture = CaptureMode::kLive}};
  SpareTime spare_time_{false};
  std::vector<uint64_t> stack_ = std::vector<uint64_t>(4096, 1);
  const ListNode last_{nullptr, 40};
  const ListNode first_{&last_, 2};
};

TEST_F(CaptureInProcess, KeepsPagesOnlyForACallThatGivesProductionsResult) {
  const auto calls =
      capture({sample_that_returned(add_up_list(&first_), 1), sample_that_returned(43, 2)});
  const Call& right = calls.at(0).sample.call;
  EXPECT_EQ(right.verdict.status, Status::kVerified) << right.verdict.detail;
  EXPECT_EQ(std::ranges::count(right.pages, Address(reinterpret_cast<uint64_t>(&last_)).page(),
                               &Page::address),
            1);
  EXPECT_EQ(calls.at(1).sample.call.verdict.status, Status::kDiverged);
  EXPECT_TRUE(calls.at(1).sample.call.pages.empty());
}

TEST_F(CaptureInProcess, RunsTheSmallestKeyFirstAndSaysWhenAProcessIsGone) {
  Sample orphan = sample_that_returned(42, 5);
  ++orphan.process;
  const auto calls = capture({sample_that_returned(42, 9), orphan});
  EXPECT_EQ(calls.at(0).sample.key, 5U);
  EXPECT_EQ(calls.at(0).sample.call.verdict.detail, kProgramEnded);
}

TEST_F(CaptureInProcess, WithCaptureNoneNoRegisterIsKept) {
  plans_.front().capture = CaptureMode::kNone;
  const Call call = capture({sample_that_returned(42)}).at(0).sample.call;
  EXPECT_EQ(call.verdict.status, Status::kNotCaptured);
  EXPECT_EQ(call.registers.general, Registers().general);
}

TEST_F(CaptureInProcess, TheStoreKeepsTheSmallestKeysThroughTheSink) {
  const ScratchFile file;
  plans_.front().capture = CaptureMode::kArgs;
  plans_.front().found.object =
      std::make_shared<Object>(std::make_shared<ElfFile>(open_file("/bin/true"), "true"));
  Sink sink(file.path(), nullptr, spare_time_);
  const RowId run = sink.writer().add_run({.kind = "record"});
  CallStore store(sink, run, plans_, Sampler(2, 100));
  sink.start();
  for (const uint32_t key : {30, 10, 40, 20}) store.add({sample_that_returned(key, key)}, 0);
  sink.commit_soon();
  sink.stop();

  Recording recording(file.path());
  const std::vector<Call> kept = summarize(recording).front().calls;
  ASSERT_EQ(kept.size(), 2U);
  EXPECT_EQ(kept[0].returned[0] + kept[1].returned[0], 30U);
}

TEST(ModeChooser, AsksForHoldsOnlyIfMoreThanAFewCallsNeedThem) {
  const auto chooser_after = [](int exact, int inexact) {
    ModeChooser chooser;
    Sample sample;
    sample.call.verdict = {Status::kVerified};
    for (int call = 0; call < exact; ++call) chooser.add(sample);
    sample.call.verdict = {Status::kSyscall};
    for (int call = 0; call < inexact; ++call) chooser.add(sample);
    return chooser;
  };
  EXPECT_FALSE(chooser_after(1000, 10).needs_holding());
  EXPECT_TRUE(chooser_after(100, 10).needs_holding());
  EXPECT_TRUE(chooser_after(0, 1).needs_holding());
  EXPECT_FALSE(chooser_after(100, 100).is_live_capture_futile());
  EXPECT_TRUE(chooser_after(1, 99).is_live_capture_futile());
}

TEST(Sink, PassesOnTheFailureOfAJob) {
  const ScratchFile file;
  SpareTime spare_time(false);
  Sink sink(file.path(), nullptr, spare_time);
  sink.start();
  sink.post([](RecordingWriter&) { fail("the disk is full"); });
  EXPECT_EQ(error_from([&] { sink.stop(); }), "the disk is full");
}

}  // namespace
}  // namespace microflow
