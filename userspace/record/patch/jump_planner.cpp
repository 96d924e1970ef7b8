#include "record/patch/jump_planner.h"

#include <algorithm>

#include "base/error.h"
#include "record/plan/region_probes.h"
#include "target/process_code.h"

namespace microflow {
namespace {

// Most of an area is never touched, and so takes no memory.
constexpr uint64_t kAreaSize = 256 << 10;
constexpr uint64_t kMostBytesOfCommonCode = 8 << 10;
constexpr uint64_t kMostBytesOfStub = 128;
// An idle stub skips the calls for all of them with one short jump.
constexpr size_t kMostEntriesAtJump = 8;

bool overlaps_jump(const std::set<Address>& starts, Address address) {
  const auto next = starts.upper_bound(address - stub::kJumpSize);
  return next != starts.end() && *next < address + stub::kJumpSize;
}

bool is_in_reach(Address from, Address to) {
  return std::max(from, to) - std::min(from, to) < INT32_MAX - stub::kJumpSize;
}

[[noreturn]] void fail_at(const Object& object, const char* what, uint64_t address) {
  fail("no jump fits at its {}, `{}` at {:#x}", what,
       disassemble(object.file().code_from(address), address), address);
}

}  // namespace

JumpPlanner::JumpPlanner(std::shared_ptr<const Process> process, std::set<Address> landing_pages)
    : process_(std::move(process)),
      space_(FreeSpace::of(*process_)),
      landing_pages_(std::move(landing_pages)) {}

JumpPlanner::Place& JumpPlanner::place_of(const Object& object) {
  const ElfFile& file = object.file();
  if (const auto known = places_.find(&file); known != places_.end()) return known->second;
  const auto bias = load_bias(file, *process_);
  if (!bias) fail("{} is not loaded", file.path());
  const auto range = space_.take_near(Address(*bias + file.segments().front().address), kAreaSize);
  if (!range) fail("there is no room for stubs near {}", file.path());
  return places_[&file] = {*bias, {*range, kMostBytesOfCommonCode}};
}

FreeSpace::Use JumpPlanner::use_of_landing(Address landing, const StubArea& area) const {
  if (overlaps_jump(jump_starts_, landing) || !is_in_reach(landing, area.range.start) ||
      !is_in_reach(landing, area.range.end))
    return FreeSpace::Use::kNone;
  FreeSpace::Use worst = FreeSpace::Use::kFree;
  for (const Address page : {landing.page(), (landing + stub::kJumpSize - 1).page()}) {
    if (!landing_pages_.contains(page)) worst = std::max(worst, space_.use_of(page_range(page)));
  }
  return worst;
}

std::optional<PlannedProbe> JumpPlanner::add_best(const Object& object, const Choices& choices,
                                                  std::optional<uint64_t> entry) {
  auto& [bias, area] = place_of(object);
  if (area.bytes_promised + kMostBytesOfStub > area.code().size())
    fail("too many functions of {} are patched", object.file().path());
  std::optional<PlannedProbe> best;
  std::pair<FreeSpace::Use, size_t> least_cost(FreeSpace::Use::kNone, 0);
  PlannedJump jump;
  for (const PlannedProbe& choice : choices) {
    const Address address(choice.instruction.address + bias);
    const auto shared = new_jumps_.find(address);
    if (shared != new_jumps_.end() && shared->second.entries.size() < kMostEntriesAtJump) {
      best = choice;
      jump = shared->second;
      break;
    }
    const auto distances = jump_distances(object, choice.instruction);
    if (!distances || overlaps_jump(jump_starts_, address) ||
        uprobes_.contains({&object.file(), choice.instruction.address}))
      continue;
    std::vector<Address> landings;
    // Each landing may take a page, but a few of those matter less than an exact place.
    std::pair cost(FreeSpace::Use::kFree, distances->size() / 5);
    for (const int32_t distance : *distances) {
      const Address landing = address + stub::kJumpSize + distance;
      cost.first = overlaps_jump({landings.begin(), landings.end()}, landing)
                       ? FreeSpace::Use::kNone
                       : std::max(cost.first, use_of_landing(landing, area));
      landings.push_back(landing);
    }
    if (cost.first == FreeSpace::Use::kNone || cost >= least_cost) continue;
    const ByteView code = object.file().code_from(choice.instruction.address);
    const size_t size = std::max<size_t>(choice.instruction.length, stub::kJumpSize);
    best = choice;
    least_cost = cost;
    jump = {address,    {code.begin(), code.begin() + static_cast<int64_t>(size)}, {}, {}, landings,
            area.gate()};
  }
  if (!best) return std::nullopt;
  const bool is_entry = best->role == ProbeRole::kEnter;
  area.bytes_promised += is_entry || jump.exits.empty() ? kMostBytesOfStub : sizeof(stub::Action);
  (is_entry ? jump.entries : jump.exits)
      .push_back({entry.value_or(best->instruction.address) + bias, best->stack_growth,
                  static_cast<uint8_t>(best->frame), best->role == ProbeRole::kEscape,
                  best->function});
  jump_starts_.insert(jump.address);
  for (const Address landing : jump.landings) {
    jump_starts_.insert(landing);
    for (const Address page : {landing.page(), (landing + stub::kJumpSize - 1).page()}) {
      if (landing_pages_.insert(page).second) space_.take(page_range(page));
    }
  }
  new_jumps_[jump.address] = jump;
  return best;
}

// The exits come first, because they have fewer choices.
void JumpPlanner::add_function(FunctionPlan& plan) {
  const Object& object = *plan.found.object;
  const uint64_t entry = plan.found.symbol.address;
  const FunctionExits exits = find_exits(object, entry);
  if (!exits.jumps_to_entry.empty()) fail("it loops back to its first instruction");
  const auto own = object.range_holding(entry);
  for (const PlannedProbe& exit : std::exchange(plan.exits, {})) {
    if (exit.is_optional) continue;
    const uint64_t address = exit.instruction.address;
    if (const auto chosen = add_best(
            object, plan.is_patched() ? Choices{exit} : exit_choices(object, exit, exits), entry)) {
      plan.exits.push_back(*chosen);
    } else if (plan.is_patched() || (own && own->contains(address))) {
      fail_at(object, "exit", address);
    } else {
      plan.leaves_unseen = true;
    }
  }
  const auto enter =
      add_best(object, plan.is_patched() ? Choices{plan.enter} : entry_choices(plan, exits), entry);
  if (!enter) fail_at(object, "entry", entry);
  plan.enter = plan.start = *enter;
  plan.start.role = ProbeRole::kStart;
  plan.uses_uretprobe = plan.is_held_late = false;
  plan.function.unseen_registers = enter->overwritten;
  plan.function.unseen_vectors = 0;
  plan.buffers = plan_buffers(plan.function, plan.capture, plan.used_registers);
}

void JumpPlanner::add_region(FunctionPlan& plan) {
  const Object& object = *plan.found.object;
  const auto choose = [&](const Choices& choices, const PlannedProbe& settled, const char* what) {
    const auto chosen = add_best(object, plan.is_patched() ? Choices{settled} : choices, {});
    if (!chosen) fail_at(object, what, choices.front().instruction.address);
    return *chosen;
  };
  const std::vector<Choices> exits = region_exit_choices(plan);
  for (size_t index = 0; index < exits.size(); ++index)
    plan.exits[index] = choose(exits[index], plan.exits[index], "end");
  plan.enter = choose(region_start_choices(plan), plan.enter, "start");
  settle_region(plan);
}

void JumpPlanner::add(FunctionPlan& plan) {
  if (!plan.when.empty()) fail("--when is evaluated in BPF, which only a uprobe reaches");
  place_of(*plan.found.object);
  JumpPlanner trial = *this;
  FunctionPlan patched = plan;
  plan.found.extent ? trial.add_region(patched) : trial.add_function(patched);
  patched.function.probes = ProbeMethod::kPatch;
  *this = std::move(trial);
  plan = std::move(patched);
}

bool JumpPlanner::add_return_site(const Object& object, uint64_t address, uint16_t function) {
  space_ = FreeSpace::of(*process_);
  for (const StubArea& area : areas()) space_.take(area.range);
  return add_best(object, return_site_choices(object, address, function), 0).has_value();
}

void JumpPlanner::avoid(const FunctionPlan& plan) {
  const ElfFile* file = &plan.found.object->file();
  for (const PlannedProbe& probe : plan.probes()) uprobes_.emplace(file, probe.instruction.address);
  // These come in if a uretprobe has to give way.
  for (const PlannedProbe& exit : plan.exits) uprobes_.emplace(file, exit.instruction.address);
}

std::vector<PlannedJump> JumpPlanner::take_jumps() {
  std::vector<PlannedJump> jumps;
  for (auto& [address, jump] : std::exchange(new_jumps_, {})) jumps.push_back(std::move(jump));
  return jumps;
}

std::vector<StubArea> JumpPlanner::areas() const {
  std::vector<StubArea> areas;
  areas.reserve(places_.size());
  for (const auto& [file, place] : places_) areas.push_back(place.area);
  return areas;
}

std::string unpatched_note(const std::string& reason) {
  return fmt::format("It has uprobes and no patch: {}.", reason);
}

JumpPlanner plan_jumps(const JumpPlanner& empty, std::vector<FunctionPlan>& plans) {
  if (std::ranges::any_of(plans, &FunctionPlan::is_patched)) {
    JumpPlanner planner = empty;
    for (FunctionPlan plan : plans) plan.is_patched() ? planner.add(plan) : planner.avoid(plan);
    return planner;
  }
  std::map<size_t, std::string> refusals;
  // Each refusal brings uprobes, which may be in the way of a function that was planned before it.
  while (true) {
    JumpPlanner planner = empty;
    std::vector<FunctionPlan> trial = plans;
    for (const auto& [index, reason] : refusals) {
      planner.avoid(trial[index]);
      trial[index].function.notes.push_back(unpatched_note(reason));
    }
    const size_t known = refusals.size();
    for (size_t index = 0; index < trial.size(); ++index) {
      try {
        if (!refusals.contains(index)) planner.add(trial[index]);
      } catch (const Error& error) {
        refusals[index] = error.cause();
      }
    }
    if (refusals.size() > known) continue;
    plans = std::move(trial);
    return planner;
  }
}

}  // namespace microflow
