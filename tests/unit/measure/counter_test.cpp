#include "base/counter.h"

#include <filesystem>
#include <fstream>

#include "property.h"
#include "replay/top_down.h"

namespace microflow {
namespace {

// A PMU's directory, laid out as sysfs has it.
class PmuDirectory : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(::mkdtemp(path_.data()), nullptr);
    add("type", "4");
    add("format/event", "config:0-7,32-35");
    add("format/umask", "config:8-15");
    add("format/any", "config:21");
  }
  void TearDown() override { std::filesystem::remove_all(path_); }

  void add(const std::string& name, const std::string& text) const {
    const std::filesystem::path file = path_ + "/" + name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file) << text << '\n';
  }

  std::string path_ = testing::TempDir() + "pmu-XXXXXX";
};

TEST_F(PmuDirectory, TermsAreSpreadOverTheirBits) {
  add("events/wide", "event=0x1a0,umask=0x1e,any");
  add("events/wide.scale", "2");
  add("events/odd", "event=1,unheard=2");
  const CounterEvent event = find_pmu_event(path_, "wide").value_or(CounterEvent());
  EXPECT_EQ(event.config, 0x1'0020'1ea0U);
  EXPECT_EQ(event.scale, 2);
  EXPECT_FALSE(find_pmu_event(path_, "odd"));
  EXPECT_FALSE(find_pmu_event(path_, "absent"));
}

TEST_F(PmuDirectory, TopDownTakesWhatIsLeftForTheBackEnd) {
  EXPECT_FALSE(find_top_down(path_, "GenuineIntel-6-85-7"));
  EventCounts counts = {{"topdown-total-slots", 1000},
                        {"topdown-slots-issued", 450},
                        {"topdown-slots-retired", 400},
                        {"topdown-fetch-bubbles", 200},
                        {"topdown-recovery-bubbles", 50}};
  for (const auto& [name, count] : counts) add("events/" + name, "event=0x3c");
  const TopDownMethod method =
      find_top_down(path_, "GenuineIntel-6-85-7").value_or(TopDownMethod());
  const TopDown shares = method.evaluate(counts).value_or(TopDown());
  EXPECT_DOUBLE_EQ(shares.retiring, 0.4);
  EXPECT_DOUBLE_EQ(shares.bad_speculation, 0.1);
  EXPECT_DOUBLE_EQ(shares.back_end, 0.3);
  counts["topdown-fetch-bubbles"] = 900;
  EXPECT_FALSE(method.evaluate(counts));
}

TEST(CounterEvents, AreNamedAsPerfNamesThem) {
  const CounterEvents events = parse_counter_events("cycles, r01c2,cycles");
  ASSERT_EQ(events.size(), 2U);
  EXPECT_EQ(events[1].config, 0x1c2U);
  EXPECT_NE(error_from([] { parse_counter_events("cycles,bicycles"); }).find("'bicycles'"),
            std::string::npos);
}

}  // namespace
}  // namespace microflow
