#include "record/survey.h"

#include <atomic>
#include <future>
#include <mutex>

#include "base/error.h"
#include "base/text.h"
#include "binary/regions/probe_targets.h"
#include "binary/x86/probe_rules.h"
#include "record/patch/patched_process.h"
#include "record/plan/selection.h"
#include "record/plan/uretprobe_safety.h"
#include "record/uprobes/calibrator.h"
#include "stats/distribution.h"
#include "target/ifunc.h"

namespace microflow {
namespace {

constexpr std::array kTrapNames = {"emulated", "stepped", "uretprobe"};

using TrapCosts = std::array<std::optional<double>, kTrapKindCount>;

TrapCosts measure_traps(Survey& survey) {
  TrapCosts costs;
  try {
    BpfCollector collector(detect_uprobe_method(), 1, kPageSize);
    const bool tries_uretprobe = uretprobes_pass_seccomp() && !host_offers_shadow_stacks();
    const Calibrator calibrator(collector, {{ProbeKind::kPush, tries_uretprobe}});
    for (size_t trap = 0; trap < costs.size(); ++trap) {
      TrapCounts one{};
      one.at(trap) = 1;
      costs.at(trap) = calibrator.cost_ns(one);
    }
  } catch (const Error& error) {
    survey.why_no_costs = error.cause();
  }
  return costs;
}

SurveyedFunction describe(const FoundFunction& found) {
  return {.name = found.name,
          .object = found.object->file().path(),
          .address = found.symbol.address,
          .notes = found.notes};
}

// Whether a function can be patched depends on what a process has mapped where. Fails if nothing in
// this one can be.
JumpPlanner planner_for(const Scope& scope) {
  if (!scope.process)
    fail("where jumps fit depends on the running process, so give -p to see that");
  check_can_inject(*scope.process);
  find_doorbell(*scope.program.front());
  return {scope.process, landing_pages_in(*scope.process)};
}

double stub_cost_ns() {
  static const double kCost = [] {
    StubTimer timer;
    std::vector<double> totals(31);
    std::ranges::generate(totals, [&] { return timer.measure().total_ns; });
    return median(totals);
  }();
  return kCost;
}

void add_sites(SurveyedFunction& function, const FunctionPlan& plan, const TrapCosts& costs) {
  for (const PlannedProbe& probe : plan.probes()) {
    const uint64_t address = probe.instruction.address;
    if (probe.role == ProbeRole::kStart && function.sites.back().address == address) {
      function.sites.back().role = "enter+start";
      continue;
    }
    function.sites.push_back({address, role_name(probe.role),
                              disassemble(plan.found.object->file().code_from(address), address),
                              plan.is_patched() ? "patch" : kTrapNames.at(probe.trap()),
                              plan.is_patched() ? stub_cost_ns() / 2 : costs.at(probe.trap())});
  }
}

void add_probes(SurveyedFunction& function, const FunctionPlan& plan, const TrapCosts& costs) {
  function.probes = name_of(plan.function.probes);
  std::vector<std::string> traps;
  for (size_t trap = 0; trap < costs.size(); ++trap) {
    const int count = plan.traps_per_call().at(trap);
    if (count > 0) traps.push_back(fmt::format("{} {}", count, kTrapNames.at(trap)));
    if (costs.at(trap)) function.cost_ns = function.cost_ns.value_or(0) + count * *costs.at(trap);
  }
  function.traps = plan.is_patched() ? "2 patched jumps" : join(traps, " + ");
  if (plan.is_patched()) function.cost_ns = stub_cost_ns();
  if (plan.leaves_unseen) {
    function.notes.emplace_back(
        "It can end by a jump that cannot be followed, so its callers get a probe too, as they are "
        "found.");
  }
}

bool allows_uretprobes(const Scope& scope) {
  return scope.process ? tolerates_uretprobes(*scope.process) : !may_catch_signals(scope.program);
}

}  // namespace

Survey dry_run(const RecordOptions& options, Progress& progress) {
  const TargetOptions& target = options.target;
  ObjectCache cache(target.debug_directories);
  const std::vector<Scope> scopes = scopes_to_record(
      options, target.pid ? std::make_shared<Process>(*target.pid) : nullptr, cache, progress);
  std::vector<FunctionPlan> plans = plan_functions(options, scopes, cache, progress);
  if (!target.is_system_wide && allows_uretprobes(scopes.front())) choose_uretprobes(plans);
  try {
    if (options.probes == ProbeMethod::kPatch) plan_jumps(planner_for(scopes.front()), plans);
  } catch (const Error& error) {
    if (!target.pid) throw;
    for (FunctionPlan& plan : plans) plan.function.notes.push_back(unpatched_note(error.cause()));
  }
  Survey survey;
  const TrapCosts costs = measure_traps(survey);
  FunctionFinder finder({}, {});
  for (const FunctionPlan& plan : plans) {
    SurveyedFunction& function = survey.functions.emplace_back(describe(plan.found));
    function.declaration = finder.declaration(plan.found);
    function.notes = plan.function.notes;
    add_sites(function, plan, costs);
    add_probes(function, plan, costs);
  }
  return survey;
}

Survey list_functions(const TargetOptions& target, const std::string& pattern, ProbeMethod probes,
                      bool wants_sites) {
  ObjectCache cache(target.debug_directories);
  const Scope scope =
      target.pid ? scope_of_process(std::make_shared<Process>(*target.pid), target.object, cache)
                 : scope_of_program(target.object, target.object, cache);
  FunctionFinder finder(scope.objects, scope.program);
  std::vector<FoundFunction> functions = finder.list(pattern);
  if (functions.empty() && !pattern.empty())
    functions = find_probe_targets(finder, pattern, kMaxFunctions);

  Survey survey;
  const TrapCosts costs = measure_traps(survey);
  const bool uretprobes = allows_uretprobes(scope) && uretprobes_pass_seccomp();
  const auto planner =
      probes == ProbeMethod::kPatch ? std::optional(planner_for(scope)) : std::nullopt;
  // Decoding takes nearly all the time, so several threads do that.
  std::mutex lock;
  std::atomic<size_t> next = 0;
  survey.functions.resize(functions.size());
  const auto survey_one = [&](FoundFunction& found, SurveyedFunction& function) {
    if (found.symbol.is_ifunc && !scope.process) {
      function.traps = "an IFUNC; see -p";
      return;
    }
    std::unique_lock turn(lock);
    if (found.symbol.is_ifunc) resolve_ifunc(found, scope.process);
    function.declaration = finder.declaration(found);
    turn.unlock();
    FunctionPlan plan = place_probes(found, 0, CaptureMode::kLive);
    plan.uses_uretprobe = uretprobes && plan.allows_uretprobe;
    turn.lock();
    std::ranges::move(check_code_in_memory(plan, scope.probed), std::back_inserter(function.notes));
    try {
      if (planner) JumpPlanner(*planner).add(plan);
    } catch (const Error& error) {
      function.why_not_patched = error.cause();
    }
    turn.unlock();
    if (wants_sites) add_sites(function, plan, costs);
    add_probes(function, plan, costs);
  };
  const auto work = [&] {
    for (size_t index = next++; index < functions.size(); index = next++) {
      SurveyedFunction& function = survey.functions[index] = describe(functions[index]);
      try {
        survey_one(functions[index], function);
      } catch (const Error& error) {
        function.refusal = error.cause();
      }
    }
  };
  // A process that is being listed may need the CPUs more.
  const unsigned helpers =
      scope.process ? 0 : std::clamp(std::thread::hardware_concurrency(), 1U, 8U) - 1;
  std::vector<std::future<void>> helping;
  while (helping.size() < helpers) helping.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& each : helping) each.get();
  return survey;
}

}  // namespace microflow
