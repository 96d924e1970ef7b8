#include "explore/path_recording.h"

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "recording/format.h"

namespace microflow {
namespace {

class SpaceWriter {
 public:
  SpaceWriter(RecordingWriter& writer, const Program& program, RowId run)
      : writer_(writer),
        program_(program),
        space_(writer.add_space(run, program.calls.front().thread.id, program.executable)) {}

  RowId space() const { return space_; }

  // Stores the code mapping that contains `address`, and returns the id of its object.
  RowId add_code(Address address) {
    const CodeMapping& code = *program_.code_mapping_at(address);
    Mapping mapping = code.mapping;
    const auto [known, is_new] = objects_.try_emplace(code.object);
    if (is_new) known->second = store(*code.object);
    mapping.object = known->second;
    add(mapping);
    return known->second;
  }

  void add_data(Address page) {
    const auto found = std::ranges::find_if(
        program_.data, [&](const Mapping& each) { return each.range.contains(page); });
    if (found != program_.data.end() && !found->object) add(*found);
  }

 private:
  void add(const Mapping& mapping) {
    if (mapped_.insert(mapping.range.start).second) writer_.add_mapping(space_, mapping);
  }

  RowId store(const Object& object) {
    const RowId id = writer_.add_object(object.file());
    writer_.store_contents(id, object.file());
    // Debug files only for the function's own object, which comes first.
    if (objects_.size() == 1) writer_.add_debug_files(id, object.debug_files());
    return id;
  }

  RecordingWriter& writer_;
  const Program& program_;
  RowId space_;
  std::map<const Object*, RowId> objects_;
  std::set<Address> mapped_;
};

void add_timings(RecordingWriter& writer, RowId run, const std::vector<Call>& calls,
                 const char* scenario, const PathTimer::Ticks& ticks, const Clock& clock) {
  for (int repetition = 0; repetition < PathTimer::kRuns; ++repetition) {
    for (size_t index = 0; index < calls.size(); ++index) {
      const std::optional<double> each = ticks.at(repetition)[index];
      writer.add_execution(run, {calls[index].id, scenario, repetition,
                                 each ? calls[index].verdict.status : Status::kDiverged, "",
                                 each ? std::optional(clock.ns(*each)) : std::nullopt});
    }
  }
}

}  // namespace

uint64_t write_paths(RecordingWriter& writer, const Program& program,
                     const std::vector<KeptPath*>& paths, const std::set<Address>& code_used,
                     const Mix& mix, PathTimer& timer) {
  std::vector<KeptPath*> order;
  for (const uint64_t number : lay_out(mix, paths.size())) order.push_back(paths[number - 1]);
  const PathTimer::Ticks in_order = timer.time(order, false);
  const PathTimer::Ticks warm = timer.time(order, true);
  const Clock clock = timer.clock();

  const Run run{.kind = "explore",
                .started_unix_ns = clock_ns(CLOCK_REALTIME),
                .host = this_host(),
                .command = program.executable,
                .capture = CaptureMode::kLive,
                .clock = {clock.ns_per_cycle(), clock.resolution_ns()}};
  Function function = program.function;
  function.run = writer.add_run(run);
  SpaceWriter space(writer, program, function.run);
  function.object = space.add_code(program.calls.front().entry);
  function.notes.clear();
  function.id = writer.add_function(function, {});
  for (const Address address : code_used) space.add_code(address);

  std::vector<Call> calls;
  for (KeptPath* path : order) {
    Call& call = path->call;
    if (!writer.has_room_for(call.pages.size()))
      fail("the paths need more than a recording's {} of pages", format_bytes(kMaxCapturedBytes));
    for (const Page& page : call.pages) space.add_data(page.address);
    call.function = function.id;
    call.space = space.space();
    // Replay orders the calls by start time.
    call.start_ns = std::ssize(calls);
    calls.push_back({.id = writer.add_call(call), .verdict = call.verdict});
    if (!path->shown.call) path->shown.call = calls.back().id;
  }
  add_timings(writer, function.run, calls, "recorded-order", in_order, clock);
  add_timings(writer, function.run, calls, "best", warm, clock);
  writer.publish();
  writer.finish(function.run);
  return calls.size();
}

}  // namespace microflow
