#include "collect/survey.h"

#include "base/error.h"
#include "base/text.h"
#include "collect/calibrator.h"
#include "collect/ifunc.h"
#include "collect/return_hooks.h"
#include "collect/selection.h"

namespace microflow {
namespace {

constexpr std::array kTrapNames = {"emulated", "stepped", "uretprobe"};

using TrapCosts = std::array<std::optional<double>, MF_TRAP_KINDS>;

TrapCosts measure_traps(Survey& survey) {
  TrapCosts costs;
  try {
    BpfCollector collector(detect_uprobe_method(), 1, kPageSize);
    const Calibrator calibrator(collector, {{ProbeKind::kPush, uretprobes_pass_seccomp()}});
    for (size_t trap = 0; trap < costs.size(); ++trap) {
      TrapCounts one{};
      one.at(trap) = 1;
      costs.at(trap) = calibrator.cost_ns(one);
    }
  } catch (const Error& error) {
    survey.why_no_costs = split(error.what(), '\n').front();
  }
  return costs;
}

SurveyedFunction describe(const FoundFunction& found) {
  return {.name = found.name,
          .object = found.object->file().path(),
          .address = found.symbol.address,
          .notes = found.notes};
}

void add_probes(SurveyedFunction& function, const FunctionPlan& plan, const TrapCosts& costs) {
  for (const PlannedProbe& probe : plan.probes()) {
    const uint64_t address = probe.instruction.address;
    if (probe.action.role == MF_START && function.sites.back().address == address) {
      function.sites.back().role = "enter+start";
      continue;
    }
    function.sites.push_back({address, role_name(probe.action.role),
                              disassemble(plan.found.object->file().code_from(address), address),
                              kTrapNames.at(probe.trap()), costs.at(probe.trap())});
  }
  std::vector<std::string> traps;
  for (size_t trap = 0; trap < costs.size(); ++trap) {
    const int count = plan.traps_per_call().at(trap);
    if (count > 0) traps.push_back(fmt::format("{} {}", count, kTrapNames.at(trap)));
    if (costs.at(trap)) function.cost_ns = function.cost_ns.value_or(0) + count * *costs.at(trap);
  }
  function.traps = join(traps, " + ");
  if (plan.leaves_unseen) {
    function.notes.emplace_back(
        "It can end by a jump that cannot be followed, so its callers get a probe too, as they are "
        "found.");
  }
}

bool allows_hooks(const Scope& scope) {
  return scope.process ? tolerates_hooks(*scope.process) : !may_catch_signals(scope.program);
}

}  // namespace

Survey dry_run(const RecordOptions& options, Progress& progress) {
  const TargetOptions& target = options.target;
  ObjectCache cache(target.debug_directories);
  const std::vector<Scope> scopes =
      target.is_system_wide ? scopes_of_system(target.object, cache)
      : target.pid          ? std::vector{scope_of_process(std::make_shared<Process>(*target.pid),
                                                           target.object, cache)}
                   : std::vector{scope_of_program(target.command.front(), target.object, cache)};
  std::vector<FunctionPlan> plans =
      plan_functions(options.functions, scopes, options.capture, cache, progress);
  if (!target.is_system_wide && allows_hooks(scopes.front())) choose_hooks(plans);
  Survey survey;
  const TrapCosts costs = measure_traps(survey);
  FunctionFinder finder({}, {});
  for (const FunctionPlan& plan : plans) {
    SurveyedFunction& function = survey.functions.emplace_back(describe(plan.found));
    function.declaration = finder.declaration(plan.found);
    add_probes(function, plan, costs);
  }
  return survey;
}

Survey list_functions(const TargetOptions& target, const std::string& pattern) {
  ObjectCache cache(target.debug_directories);
  const Scope scope =
      target.pid ? scope_of_process(std::make_shared<Process>(*target.pid), target.object, cache)
                 : scope_of_program(target.object, target.object, cache);
  FunctionFinder finder(scope.objects, scope.program);
  std::vector<FoundFunction> functions = finder.list(pattern);
  if (functions.empty() && !pattern.empty()) functions = finder.find(pattern);

  Survey survey;
  const TrapCosts costs = measure_traps(survey);
  const bool hooks = allows_hooks(scope) && uretprobes_pass_seccomp();
  for (FoundFunction& found : functions) {
    SurveyedFunction& function = survey.functions.emplace_back(describe(found));
    try {
      if (found.symbol.is_ifunc && !scope.process) {
        function.traps = "an IFUNC; see -p";
        continue;
      }
      if (found.symbol.is_ifunc) resolve_ifunc(found, scope.process);
      function.declaration = finder.declaration(found);
      FunctionPlan plan = plan_probes(found, 0, CaptureMode::kLive);
      plan.is_hooked = hooks && plan.can_be_hooked;
      add_probes(function, plan, costs);
    } catch (const Error& error) {
      const std::string_view text = error.what();
      const std::string prefix = fmt::format("cannot probe {}: ", found.name);
      function.refusal = text.substr(text.starts_with(prefix) ? prefix.size() : 0);
    }
  }
  return survey;
}

}  // namespace microflow
