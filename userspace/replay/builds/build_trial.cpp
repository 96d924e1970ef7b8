#include "replay/builds/build_trial.h"

#include <fcntl.h>

#include <algorithm>

#include "base/error.h"

namespace microflow {
namespace {

// The builds take turns this often in a pass, so that both meet the same drift of the machine.
constexpr size_t kTurns = 8;
constexpr size_t kLeastCallsInTurn = 32;

bool makes_system_calls(const Subject& call) {
  return call.checked.emulates_system_calls || call.checked.verdict.status == Status::kSyscall;
}

}  // namespace

BuildFiles open_builds(const std::string& baseline, const std::string& binary) {
  const auto open = [](const std::string& path) -> std::shared_ptr<const Object> {
    if (path.empty()) return nullptr;
    UniqueFd fd = open_file(path, O_RDONLY | O_NONBLOCK);
    if (!open_if_regular(path)) fail("{} is not a regular file", path);
    const auto file = std::make_shared<const ElfFile>(std::move(fd), path);
    return std::make_shared<const Object>(file, find_debug_files(*file, {}));
  };
  return {open(baseline), open(binary)};
}

BuildTrial::BuildTrial(const BuildFiles& files, const Function& function, RecordedObjects& objects,
                       Recording& recording, const std::list<SpaceReplay>& originals,
                       const ReplayOptions& options)
    : has_own_baseline_(files[0] != nullptr),
      binary_(options.binary),
      comparison_(function, options.ignored_writes),
      function_(function) {
  if (function.region) {
    fail_with_hint(fmt::format("{} is a part of a function, and another build keeps its inputs "
                               "in other registers",
                               function.name),
                   "Record the function around it, or record both builds and use `diff`.");
  }
  for (const SpaceReplay& original : originals) {
    Space& space = spaces_.emplace_back(
        Space{RecordedLibraries(recording, objects, original.mappings(), original.subjects())});
    for (const Subject* call : original.subjects()) {
      // The recorded build has verified on this memory, so treat it as exact. A difference must not
      // be excused as `needs-hold`.
      Subject copy{call->call};
      copy.call.exactness = Exactness::kAtEntry;
      CallPair& pair = calls_[call->call.id] = {call, {copy, copy}};
      // The new build's writes are compared with the baseline's and not with production's, so that
      // a difference can be named.
      for (Buffer& buffer : pair.sides[1].call.buffers) buffer.at_exit.reset();
      space.calls.push_back(&pair);
    }
  }
  maps_.emplace_back(objects.parsed(function.object));
  // The new build first, since what is wrong with it is what the user wants to hear.
  for (const size_t side : {1, 0}) {
    const auto& file = files.at(side);
    try {
      load(side, files, objects, recording, side == 1 ? options.new_members : StatedValues());
    } catch (const Error& error) {
      if (file)
        fail("{} cannot run on the recording of {}: {}", file->file().path(), function.name,
             error.what());
      fail("the recorded build cannot be the baseline, so give one with --baseline: {}",
           error.what());
    }
  }
}

void BuildTrial::load(size_t side, const BuildFiles& files, RecordedObjects& objects,
                      Recording& recording, const StatedValues& values) {
  const auto& file = files.at(side);
  const LinkMap& recorded = maps_.front();
  const BuildMatch& match =
      matches_.emplace_back(recorded, file ? maps_.emplace_back(*file) : recorded);
  const BuildCheck checked = check_build(match, function_.address, values);
  if (side == 0 && checked.types)
    fail("a baseline must have the recorded layout of the data, but {}", checked.difference);
  if (side == 1) new_build_ = checked;
  for (const std::string& warning : checked.warnings) {
    if (std::ranges::count(warnings_, warning) == 0) warnings_.push_back(warning);
  }
  for (Space& space : spaces_) {
    std::vector<Subject*> calls;
    calls.reserve(space.calls.size());
    for (CallPair* pair : space.calls) calls.push_back(&pair->sides.at(side));
    space.sides.emplace_front(function_, objects, recording, std::move(calls))
        .load({match, checked.entry, checked.types.get()}, space.libraries);
  }
}

void BuildTrial::check_and_trace(const std::vector<CacheRule>& rules,
                                 const std::function<void()>& on_call) {
  for (Space& space : spaces_) {
    space.sides[0].check(on_call);
    std::vector<std::array<Subject*, 2>> calls;
    for (CallPair* pair : space.calls) {
      if (pair->sides[0].timeable()) calls.push_back({pair->sides.data(), &pair->sides[1]});
    }
    if (new_build_.types) {
      space.converter = std::make_unique<LayoutConverter>(*new_build_.types, function_,
                                                          space.sides[0], space.sides[1]);
      space.converter->check(calls, on_call);
    } else {
      space.sides[1].check(on_call);
    }
    std::erase_if(calls, [](const auto& call) { return !call[1]->timeable(); });
    comparison_.compare(space.sides, calls, space.converter.get(), on_call);
    for (SpaceReplay& side : space.sides) {
      side.drop_failed_calls();
      if (side.subjects().empty()) continue;
      for (const auto& [reason, count] : side.trace(rules, on_call))
        warnings_.push_back(
            fmt::format("{} of one build's calls could not be traced: {}", count, reason));
    }
  }
  if (const std::string reason = refusal(); !reason.empty())
    fail("{} cannot run on the recording of {}: {}", binary_, function_.name, reason);
}

// Why no call's memory can be converted to the new build's layout; empty unless that is so.
std::string BuildTrial::refusal() const {
  std::map<std::string, uint64_t> refusals;
  uint64_t others = 0;
  for (const Space& space : spaces_) {
    if (!space.converter) return "";
    others += space.sides[0].subjects().size();
    for (const auto& [reason, count] : space.converter->refusals()) {
      refusals[reason] += count;
      others -= count;
    }
  }
  if (refusals.empty() || others > 0) return "";
  const auto commonest =
      std::ranges::max_element(refusals, {}, [](const auto& each) { return each.second; });
  return fmt::format("{}; and no call's memory can be converted, because {}", new_build_.difference,
                     commonest->first);
}

void BuildTrial::relate_footprints() {
  constexpr double kFarMore = 1.25;
  std::array<std::set<Address>, 2> lines;
  size_t converted_lines = 0;
  for (Space& space : spaces_) {
    for (CallPair* pair : space.calls) {
      auto& [baseline, changed] = pair->sides;
      const auto converted =
          space.converter ? space.converter->recorded_lines(changed) : std::map<Address, Address>();
      relate_to_recorded(baseline.footprint, pair->original->footprint);
      relate_to_recorded(changed.footprint, pair->original->footprint, converted);
      converted_lines += converted.size();
      for (size_t side = 0; side < 2 && pair->timeable(); ++side) {
        for (const Line& line : pair->sides.at(side).footprint.lines) {
          if (!line.is_code) lines.at(side).insert(line.address);
        }
      }
    }
  }
  const double ratio = static_cast<double>(lines[1].size()) / static_cast<double>(lines[0].size());
  if (converted_lines > 0)
    change_of_footprint_ = ratio > kFarMore ? 1 : ratio < 1 / kFarMore ? -1 : 0;
}

void BuildTrial::time_pairs(Space& space, const Experiment& experiment, std::mt19937_64& random,
                            Pairs& pairs) {
  const size_t turn_size = std::max(kLeastCallsInTurn, space.calls.size() / kTurns + 1);
  for (size_t first = 0; first < space.calls.size(); first += turn_size) {
    std::vector<CallPair*> turn;
    for (size_t index = first; index < std::min(first + turn_size, space.calls.size()); ++index) {
      if (space.calls[index]->timeable()) turn.push_back(space.calls[index]);
    }
    const uint64_t seed = random();
    const size_t leader = random() % 2;
    std::map<const Subject*, Measurement> timed;
    for (const size_t side : {leader, 1 - leader}) {
      std::vector<Subject*> calls;
      calls.reserve(turn.size());
      for (CallPair* pair : turn) calls.push_back(&pair->sides.at(side));
      for (Measurement& each : space.sides[side].measure(experiment, calls, seed))
        timed[each.subject] = std::move(each);
    }
    for (CallPair* pair : turn) {
      if (!pair->timeable()) continue;
      std::array both = {timed.at(pair->sides.data()), timed.at(&pair->sides[1])};
      const std::string refusal = std::max(both[0].refusal, both[1].refusal);
      for (size_t side = 0; side < both.size(); ++side) {
        both.at(side).subject = pair->original;
        both.at(side).refusal = refusal;
        pairs.at(side).push_back(both.at(side));
      }
    }
  }
}

std::vector<BuildTrial::Pairs> BuildTrial::run(
    int number, const std::vector<Experiment>& experiments, Recipes recipes,
    const std::function<void(const TimingSession&)>& on_session) {
  std::vector<Pairs> pairs(experiments.size());
  std::mt19937_64 random(std::random_device{}());
  for (Space& space : spaces_) {
    std::vector<Subject*> sound;
    for (CallPair* pair : space.calls) {
      for (Subject& call : pair->sides) {
        if (call.timeable()) sound.push_back(&call);
      }
    }
    if (std::ranges::none_of(space.calls, &CallPair::timeable)) continue;
    // Alternate which runner starts first, since even that can affect the timings.
    for (const int side : {number % 2, 1 - number % 2}) {
      space.sides[side].realign(number);
      space.sides[side].begin_run(experiments, recipes);
    }
    for (size_t index = 0; index < experiments.size(); ++index)
      time_pairs(space, experiments[index], random, pairs[index]);
    for (SpaceReplay& side : space.sides) {
      on_session(side.session());
      side.rest();
    }
    // Moving the code may be to blame, so this is no proof of a wrong result.
    for (Subject* call : sound) {
      Verdict& verdict = call->checked.verdict;
      if (!call->timeable())
        verdict = {Status::kNotCaptured, "it passed its check, and then: " + verdict.detail};
    }
  }
  return pairs;
}

std::optional<Verdict> BuildTrial::obstacle_for(const Subject& original) const {
  const auto pair = calls_.find(original.call.id);
  if (pair == calls_.end() || pair->second.timeable()) return std::nullopt;
  const auto& [baseline, changed] = pair->second.sides;
  // If the recorded build fails too, blame the way that we load builds and not the new build.
  if (!changed.timeable() && (baseline.timeable() || has_own_baseline_ ||
                              !shows_wrong_code(changed.checked.verdict.status)))
    return changed.checked.verdict;
  return Verdict{Status::kNotCaptured, "in the baseline: " + baseline.checked.verdict.detail};
}

std::optional<ConvertedLayouts> BuildTrial::converted_layouts() const {
  if (!new_build_.types) return std::nullopt;
  ConvertedLayouts layouts{new_build_.difference};
  for (const Space& space : spaces_) {
    for (const PairId id : space.converter->converted_types()) {
      const TypePair& type = (*new_build_.types)[id];
      if (type.kind != TypePair::Kind::kClass || !type.obstacle.empty()) continue;
      layouts.sizes[type.name] = type.size;
      layouts.lone_members.insert(type.lone_members.begin(), type.lone_members.end());
    }
  }
  return layouts;
}

BuildResult BuildTrial::result(std::optional<double> tail_ns) const {
  BuildResult result;
  result.effects = comparison_.result(matches_[1].other(), matches_[0].other(), new_build_.entry);
  result.layouts = converted_layouts();
  for (const auto& [id, pair] : calls_) {
    const auto& [baseline, changed] = pair.sides;
    const Verdict verdict = obstacle_for(*pair.original).value_or(changed.checked.verdict);
    result.calls.add(verdict);
    if (shows_wrong_code(verdict.status)) result.wrong.push_back({id, verdict.detail});
    if (makes_system_calls(changed) && !makes_system_calls(baseline))
      ++result.with_new_system_calls;
    if (verdict.status != Status::kVerified) continue;
    ++result.compared;
    if (tail_ns && changed.call.latency_ns > tail_ns) ++result.tail_compared;
  }
  return result;
}

}  // namespace microflow
