#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "explore/inputs/program.h"
#include "recording/summary.h"
#include "replay/memory/recorded_libraries.h"

namespace microflow {
namespace {

class RecordedProgram : public Program {
 public:
  RecordedProgram(const std::string& path, const std::string& name, std::optional<RowId> call,
                  Progress& progress)
      : recording_(path), objects_(recording_) {
    is_recorded = true;
    choose_calls(summarize(recording_, name), call, progress);
    memory_.emplace(objects_, recording_.mappings(calls.front().space));
    for (const Mapping& mapping : memory_->mappings()) {
      const Object* object = mapping.object ? &objects_.parsed(*mapping.object) : nullptr;
      const auto bias = object != nullptr
                            ? object->file().load_bias(mapping.range, mapping.file_offset)
                            : std::nullopt;
      bias ? code.push_back({mapping, object, *bias}) : data.push_back(mapping);
    }
    if (code_mapping_at(calls.front().entry) == nullptr)
      fail("{} lacks the code of {}", path, function.name);
    for (const Call& each : calls) memory_->lend(recording_.pages(each.id));
    first_.call = calls.front();
    libraries_.emplace(recording_, objects_, memory_->mappings(), std::vector{&first_});
  }

  std::vector<Page> pages_of(const Call& call) override { return recording_.pages(call.id); }
  std::optional<CodeImage> code_at(Address address) override { return memory_->code_at(address); }

  Verdict explain_missing(Address address) override {
    if (!RunnerProcess::can_map(page_range(address.page())))
      return {Status::kFault, fmt::format("touched {}, where nothing can be", address.hex())};
    return {Status::kNotCaptured,
            fmt::format("touched {}, which no recorded call did", address.hex())};
  }

 private:
  std::optional<Page> fetch_page(Address page) override {
    if (auto lent = memory_->page_at(page)) return lent;
    if (auto extra = libraries_->extra_page(first_.call, page)) return extra;
    return code_mapping_at(page) == nullptr ? libraries_->constant_page(page) : std::nullopt;
  }

  // Keeps the replayable calls of the process that has the most of them.
  void choose_calls(std::vector<FunctionSummary> functions, std::optional<RowId> only,
                    Progress& progress) {
    std::set<std::string> names;
    std::map<std::pair<size_t, RowId>, std::vector<Call>> by_space;
    size_t total = 0;
    for (size_t index = 0; index < functions.size(); ++index) {
      const CaptureMode capture = functions[index].run.capture;
      if (!only) names.insert(functions[index].function.name);
      for (Call& call : functions[index].calls) {
        if (capture < CaptureMode::kLive || !can_be_timed(call.verdict.status) ||
            call.id != only.value_or(call.id))
          continue;
        by_space[{index, call.space}].push_back(std::move(call));
        ++total;
      }
    }
    if (names.size() > 1)
      fail("{} has {}; choose one with -e", recording_.path(),
           join({names.begin(), names.end()}, ", "));
    if (by_space.empty()) {
      fail(
          "{} holds no {} that can be replayed; `report --calls` says why. To start from nothing, "
          "name the program with -x",
          recording_.path(), only ? fmt::format("call {}", *only) : "call");
    }
    const auto largest =
        std::ranges::max_element(by_space, {}, [](const auto& each) { return each.second.size(); });
    function = functions[largest->first.first].function;
    if (function.region) fail("{} is a part of a function; explore the whole one", function.name);
    executable = functions[largest->first.first].object_path;
    calls = std::move(largest->second);
    if (calls.size() < total)
      progress.warn(
          fmt::format("{} from other processes left out", count_of(total - calls.size(), "call")));
  }

  Recording recording_;
  RecordedObjects objects_;
  std::optional<RecordedMemory> memory_;
  Subject first_;
  std::optional<RecordedLibraries> libraries_;
};

}  // namespace

std::unique_ptr<Program> open_recorded_program(const std::string& path, const std::string& function,
                                               std::optional<RowId> call, Progress& progress) {
  return std::make_unique<RecordedProgram>(path, function, call, progress);
}

}  // namespace microflow
