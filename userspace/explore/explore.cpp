#include "explore/explore.h"

#include <sys/resource.h>

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "explore/path_recording.h"
#include "explore/search/path_condition.h"
#include "explore/search/search.h"
#include "os/cpu_set.h"
#include "os/quiet_cpu.h"
#include "os/stop_signals.h"

namespace microflow {
namespace {

// The search stops at this resident size. Z3 may allocate another 700 MB between two checks.
constexpr uint64_t kMostMemory = 1200 << 20;
constexpr size_t kMostConditionsShown = 100;

void check_options(const ExploreOptions& options) {
  if (!options.object.empty() && (!options.input.empty() || options.call))
    fail("-x starts from the program alone, so it cannot be used with -i or --call");
  if (!options.object.empty() && options.function.empty())
    fail("-x needs a function: name it with -e");
  if (options.object.empty() && !options.seed_values.empty())
    fail("--seed is for -x; a recording brings its own calls to start from");
  if (options.output.empty() && options.mix.is_chosen())
    fail("--mix, --order and --calls are for the recording that -o writes");
  if (!options.output.empty())
    refuse_to_replace(options.object.empty() ? options.input : options.object, options.output);
}

// Shows progress, and ends the search on a signal or at a limit.
class Supervisor {
 public:
  Supervisor(int64_t time_ns, Progress& progress) : time_ns_(time_ns), progress_(progress) {}

  int64_t deadline_ns() const { return began_ns_ + time_ns_; }
  int64_t elapsed_ns() const { return monotonic_ns() - began_ns_; }

  std::optional<std::string> check(uint64_t paths) {
    constexpr int64_t kPeriodNs = 10 * kMillisecond;
    const int64_t now_ns = elapsed_ns();
    if (now_ns >= time_ns_) return "the time ran out";
    if (now_ns < next_ns_) return std::nullopt;
    next_ns_ = now_ns + kPeriodNs;
    progress_.bar("exploring: " + count_of(paths, "path"),
                  static_cast<double>(now_ns) / static_cast<double>(time_ns_));
    rusage usage{};
    ::getrusage(RUSAGE_SELF, &usage);
    if (static_cast<uint64_t>(usage.ru_maxrss) * 1024 > kMostMemory)
      return "it reached its limit of memory";
    const StopSignals::Event event = signals_.wait(0);
    if (event == StopSignals::Event::kSuspend) StopSignals::suspend();
    return event == StopSignals::Event::kStop ? std::optional("it was interrupted") : std::nullopt;
  }

 private:
  StopSignals signals_;
  int64_t began_ns_ = monotonic_ns();
  int64_t time_ns_;
  int64_t next_ns_ = 0;
  Progress& progress_;
};

// Sorts the paths. Every run that finds the same paths gives the same order, so that --mix can
// refer to them by number.
std::vector<KeptPath*> in_order(std::list<KeptPath>& kept, bool is_slowest_first) {
  std::vector<KeptPath*> paths;
  for (KeptPath& path : kept) paths.push_back(&path);
  std::ranges::stable_sort(paths, {}, [&](const KeptPath* path) {
    const uint64_t count = path->shown.instruction_count.value_or(0);
    return std::tuple(!can_be_timed(path->call.verdict.status), is_slowest_first ? ~count : count,
                      path->sort_key);
  });
  return paths;
}

void list_paths(const std::vector<KeptPath*>& paths, ExploreResult& result) {
  ConditionWriter writer;
  for (KeptPath* path : paths) {
    ExploredPath& shown = result.paths.emplace_back(std::move(path->shown));
    for (const std::string& pointer : path->seed->nulls)
      shown.conditions.push_back(pointer + " == NULL");
    std::ranges::move(writer.write(path->conditions, *path->seed),
                      std::back_inserter(shown.conditions));
    if (shown.conditions.size() <= kMostConditionsShown) continue;
    shown.conditions_left_out += shown.conditions.size() - kMostConditionsShown;
    shown.conditions.resize(kMostConditionsShown);
  }
}

}  // namespace

ExploreResult explore(const ExploreOptions& options, Progress& progress) {
  check_options(options);
  const std::unique_ptr<Program> program =
      options.object.empty()
          ? open_recorded_program(options.input, options.function, options.call, progress)
          : load_program(options.object, options.function, progress);
  SymbolMap symbols(*program);
  SeedMaker maker(options, *program, symbols);
  Supervisor supervisor(options.time_ns, progress);
  std::optional<RecordingWriter> writer;
  if (!options.output.empty()) writer.emplace(options.output);

  // The runner processes inherit this CPU affinity. This process sleeps while they run.
  const ScopedPin pin(choose_quiet_cpu());
  std::optional<Search> search;
  while (!search.emplace(options, *program, symbols, maker)
              .run(supervisor.deadline_ns(),
                   [&](uint64_t paths) { return supervisor.check(paths); })) {
  }
  ExploreResult result{
      .function = program->function.name,
      .object = program->code_mapping_at(program->calls.front().entry)->mapping.path,
      .assumptions = options.assumptions,
      .is_slowest_first = options.seeks_slowest,
      .search_ns = supervisor.elapsed_ns(),
      .output = options.output};
  search->report(result);

  progress.status("timing the paths");
  const std::vector<KeptPath*> paths = in_order(search->store().paths(), options.seeks_slowest);
  std::vector<KeptPath*> timeable = paths;
  std::erase_if(timeable,
                [](const KeptPath* path) { return !can_be_timed(path->call.verdict.status); });
  PathTimer timer(*program, search->store().code_used());
  if (!timeable.empty()) {
    timer.time_each(timeable);
    result.resolution_ns = timer.clock().resolution_ns();
  }
  if (writer)
    result.calls_written =
        write_paths(*writer, *program, timeable, search->store().code_used(), options.mix, timer);
  list_paths(paths, result);
  return result;
}

}  // namespace microflow
