#include "os/counter.h"

#include <filesystem>
#include <fstream>

#include "../property.h"
#include "measure/top_down.h"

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

TEST_F(PmuDirectory, TopDownCountsOneThreadOfACoreThatHasTwo) {
  // As the kernel lists them on Skylake with Hyper-Threading.
  add("format/cmask", "config:24-31");
  add("events/topdown-total-slots", "event=0x3c,umask=0x0,any=1");
  add("events/topdown-total-slots.scale", "2");
  add("events/topdown-slots-issued", "event=0xe,umask=0x1");
  add("events/topdown-slots-retired", "event=0xc2,umask=0x2");
  add("events/topdown-fetch-bubbles", "event=0x9c,umask=0x1");
  add("events/topdown-recovery-bubbles", "event=0xd,umask=0x3,cmask=1,any=1");
  add("events/topdown-recovery-bubbles.scale", "2");
  std::vector<std::pair<uint64_t, double>> found;
  const auto method = find_top_down(path_, "GenuineIntel-6-85-7").value_or(TopDownMethod());
  for (const CounterEvent& event : method.events) found.emplace_back(event.config, event.scale);
  EXPECT_EQ(found,
            (decltype(found){{0x3c, 4}, {0x10e, 1}, {0x2c2, 1}, {0x19c, 1}, {0x100030d, 4}}));
}

TEST_F(PmuDirectory, AHybridCpusEventsNameTheirKindOfCore) {
  const CounterEvents events = parse_counter_events("instructions,r01c2,page-faults");
  const auto on_cpu = [&](int cpu, size_t event) {
    const perf_event_attr attributes = addressed_to(cpu, events[event].attributes(), path_ + "/");
    return std::pair<uint32_t, uint64_t>(attributes.type, attributes.config);
  };
  using Expected = std::pair<uint32_t, uint64_t>;
  add("cpu/type", "4");
  EXPECT_EQ(on_cpu(17, 0), Expected(PERF_TYPE_HARDWARE, 1));
  add("cpu_core/type", "4");
  add("cpu_core/cpus", "0-15");
  add("cpu_atom/type", "10");
  add("cpu_atom/cpus", "16-23");
  EXPECT_EQ(on_cpu(3, 0), Expected(PERF_TYPE_HARDWARE, 0x4'0000'0001));
  EXPECT_EQ(on_cpu(17, 0), Expected(PERF_TYPE_HARDWARE, 0xa'0000'0001));
  EXPECT_EQ(on_cpu(17, 1), Expected(10, 0x1c2));
  EXPECT_EQ(on_cpu(17, 2), Expected(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS));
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
