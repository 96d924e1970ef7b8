#include "measure/timing.h"

#include "../property.h"
#include "../snippet.h"
#include "base/clock.h"
#include "measure/calibration.h"

namespace microflow {
namespace {

TEST(Timing, RestoresMemoryBeforeEveryCall) {
  // inc qword [rdi]; mov rax, [rdi]; ret
  Snippet snippet({0x48, 0xff, 0x07, 0x48, 0x8b, 0x07, 0xc3});
  const CheckedCall call = snippet.check(1, {{kRdi, 0x10000fc0}});
  ASSERT_EQ(call.verdict.status, Status::kVerified);
  EXPECT_TRUE(call.verdict.wrote_long_lived);
  CheckedCall unrestored = call;
  for (NeededPage& page : unrestored.pages) page.changed = 0;

  TimingSession session(snippet.workload(call));
  // More than fit in one batch.
  const auto timings = session.run(std::vector<TimingRequest>(20000, {&call, 1}));
  EXPECT_TRUE(std::ranges::none_of(timings, [](const Timing& t) { return t.failure.has_value(); }));
  EXPECT_TRUE(session.run(std::vector<TimingRequest>(2, {&unrestored})).back().failure);
}

TEST(Timing, GaugesAroundTheRequestsThatAskAndSomeOthers) {
  Snippet snippet({0xc3});
  const CheckedCall call = snippet.check(std::nullopt, {});
  TimingSession session(snippet.workload(call));
  session.run(std::vector<TimingRequest>(64, {&call}));
  const size_t sampled = session.widths().size();
  EXPECT_GE(sampled, 4U);
  EXPECT_LT(sampled, 64U);
  // More than fit in one batch.
  const auto timings =
      session.run(std::vector<TimingRequest>(12000, {.call = &call, .is_gauged = true}));
  EXPECT_GE(session.widths().size(), sampled + timings.size());
  EXPECT_GT(std::ranges::count_if(timings, [](const Timing& t) { return t.width > 0; }), 6000);
}

TEST(Timing, DeepensTheFirstScrubOfAPassAndAFewMore) {
  Snippet snippet({0xc3});
  const CheckedCall call = snippet.check(std::nullopt, {});
  std::mt19937_64 random(1);
  const Preparation scrub = plan_actions({}, {.branches = Branches::kCold}, {}, random);
  std::vector<TimingRequest> pass(100, {.call = &call, .preparation = scrub});
  pass.front().preparation = {};
  deepen_some_scrubs(pass);
  const auto is_deep = [&](const TimingRequest& request) {
    return request.preparation.actions.size() > scrub.actions.size();
  };
  EXPECT_TRUE(pass[0].preparation.actions.empty());
  EXPECT_TRUE(is_deep(pass[1]));
  EXPECT_EQ(std::ranges::count_if(pass, is_deep), 16);
  EXPECT_FALSE(TimingSession(snippet.workload(call)).run(pass).at(1).failure);
}

TEST(OwnCore, LearnsTheFullWidthFromSeveralReadingsInARow) {
  OwnCore core;
  core.learn(std::array{3.0, 9.5, 3.1, 12.0, 12.0, 3.0});
  EXPECT_TRUE(core.is_full(4));
  core.learn(std::array{3.0, 5.7, 5.9, 5.6, 5.8});
  EXPECT_TRUE(core.is_full(5.95));
  EXPECT_EQ(core.shared_share(std::array{6.05, 5.8, 4.0, 9.0}), 0.75);
}

TEST(OwnCore, MeasuresOnceWithoutPatience) {
  int count = 0;
  EXPECT_EQ(OwnCore().undisturbed([&] { return ++count; }), 1);
}

TEST(Timing, FlagsAnInterruptedCallAfterItsRetries) {
  // Far more turns than fit between two timer interrupts. again: dec rdi; jnz again; ret
  Snippet snippet({0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3});
  CheckedCall call = snippet.check(std::nullopt, {{kRdi, 1}});
  call.limit_ns = 60 * kSecond;
  TimingSession session(snippet.workload(call));
  EXPECT_FALSE(session.run(std::vector<TimingRequest>(1, {&call})).front().is_disturbed);
  call.input.registers[kRdi] = 300'000'000;
  OwnCore own_core;
  EXPECT_EQ(session.run(std::vector<TimingRequest>(1, {&call})).front().is_disturbed,
            calibrate(own_core).detects_interrupts);
}

PROPERTY(Timing, CoalescedRangesCoverEveryPage, (const std::set<uint16_t>& numbers)) {
  std::set<Address> pages;
  for (const uint64_t number : numbers) pages.insert(Address((16 + number * number) * kPageSize));
  const size_t limit = pick(1, 20);
  const auto ranges = coalesce(pages, limit);
  RC_ASSERT(ranges.size() <= limit);
  for (const Address page : pages) {
    RC_ASSERT(std::ranges::count_if(ranges, [&](AddressRange r) { return r.contains(page); }) == 1);
  }
}

}  // namespace
}  // namespace microflow
