#include "record/plan/selection.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "binary/regions/probe_targets.h"
#include "os/limits.h"
#include "record/plan/command_line.h"
#include "target/ifunc.h"

namespace microflow {
namespace {

// Whether the process has resolved its IFUNCs. A static program does that in its own start-up code,
// which has not run yet if we are still holding it as a launched command.
bool has_chosen_ifuncs(const Scope& scope) {
  return scope.process &&
         (scope.program.size() > 1 || scope.process->status_field("TracerPid") == "0");
}

void add_condition(FunctionPlan& plan, const std::string& text, const Scope& scope,
                   FunctionFinder& finder) {
  const auto find_caller = [&](const std::string& name) {
    if (plan.found.extent) fail("a region or an inlined copy has no `caller`");
    std::vector<CallerRange> ranges;
    for (const FoundFunction& caller : finder.find(name)) {
      const auto range = caller.object->range_holding(caller.symbol.address);
      const bool is_own = &caller.object->file() == &plan.found.object->file();
      // In the function's own object, the distance is the same in every process.
      const auto bias = is_own          ? std::optional(0 - plan.function.address)
                        : scope.process ? load_bias(caller.object->file(), *scope.process)
                                        : std::nullopt;
      if (!range || !bias)
        fail("where {} is cannot be told; a caller in another object needs -p", name);
      ranges.push_back({range->start + *bias, range->end - range->start, is_own});
    }
    return ranges;
  };
  try {
    plan.when = parse_condition(text, plan.function, find_caller);
  } catch (const Error& error) {
    throw error.during("--when");
  }
  plan.function.notes.push_back(fmt::format("Only calls with `{}` were timed and captured.", text));
}

class Selector {
 public:
  Selector(const RecordOptions& options, ObjectCache& cache, Progress& progress)
      : options_(options), cache_(cache), progress_(progress) {}

  void add(const std::string& name, const Scope& scope, FunctionFinder& finder) {
    std::vector<FoundFunction> found =
        find_probe_targets(finder, name, kMaxFunctions - plans_.size());
    if (plans_.size() + found.size() > kMaxFunctions) {
      fail("'{}' brings the number of functions to {}, and the limit is {}", name,
           format_count(plans_.size() + found.size()), kMaxFunctions);
    }
    std::vector<std::string> refusals;
    const size_t first = plans_.size();
    for (FoundFunction& function : found) {
      try {
        add(std::move(function), scope, finder);
      } catch (const Error& error) {
        refusals.emplace_back(error.what());
      }
    }
    if (refusals.size() == found.size()) fail("{}", refusals.front());
    for (const std::string& refusal : refusals) progress_.warn(refusal);
    // A total over the other copies must not pass for the whole.
    if (first < plans_.size() && !plans_[first].function.copy_of.empty() && !refusals.empty()) {
      plans_[first].function.notes.push_back(
          fmt::format("{} of this code could not be probed: {}",
                      count_of(refusals.size(), "other instance"), refusals.front()));
    }
  }

  std::vector<FunctionPlan> take_plans() {
    thin_crowded_sites(plans_);
    return std::move(plans_);
  }

 private:
  void add(FoundFunction function, const Scope& scope, FunctionFinder& finder) {
    function.object = cache_.with_downloads(function.object);
    if (function.symbol.is_ifunc)
      resolve_ifunc(function, has_chosen_ifuncs(scope) ? scope.process : nullptr);
    const bool is_repeated = std::ranges::any_of(plans_, [&](const FunctionPlan& plan) {
      return &plan.found.object->file() == &function.object->file() &&
             plan.found.symbol.address == function.symbol.address &&
             (plan.found.name == function.name || (!function.extent && !plan.found.extent));
    });
    if (is_repeated) return;
    if (!function.extent) finder.describe(function);
    FunctionPlan plan = plan_probes(function, plans_.size(), options_.capture);
    if (!options_.when.empty()) add_condition(plan, options_.when, scope, finder);
    std::vector<std::string>& notes = plan.function.notes;
    std::ranges::move(check_code_in_memory(plan, scope.probed), std::back_inserter(notes));
    const auto unfollowed = scope.unfollowed_users.find(function.object->file().path());
    if (unfollowed != scope.unfollowed_users.end()) {
      notes.push_back(
          fmt::format("Process {} has {} with the same code, whose calls are recorded only with "
                      "--children.",
                      scope.process->pid(), count_of(unfollowed->second, "child process", "es")));
      if (warnings_.insert(notes.back()).second) progress_.warn(notes.back());
    }
    plans_.push_back(std::move(plan));
  }

  const RecordOptions& options_;
  ObjectCache& cache_;
  Progress& progress_;
  std::vector<FunctionPlan> plans_;
  std::set<std::string> warnings_;
};

Scope narrowed(Scope scope, const std::string& object, ObjectCache& cache) {
  scope.objects =
      object.empty() ? scope.program : Objects{cache.named(scope.process.get(), object)};
  scope.objects.front() = cache.with_downloads(scope.objects.front());
  return scope;
}

bool is_executable(const Scope& scope) {
  return scope.program.empty() || &scope.objects.front()->file() == &scope.program.front()->file();
}

void add_descendants(Scope& scope, bool are_followed, ObjectCache& cache) {
  for (const pid_t pid : descendants_of(scope.process->pid())) {
    try {
      const auto child = std::make_shared<const Process>(pid);
      if (are_followed) {
        scope.probed.push_back(std::make_shared<ProcessCode>(child, cache));
        continue;
      }
      std::set<std::string> paths;
      for (const MapEntry& entry : child->memory_map()) {
        if (is_code_from_file(entry)) paths.insert(entry.path);
      }
      for (const std::string& path : paths) ++scope.unfollowed_users[path];
    } catch (const Error&) {
      // Another kind of program, or a process that has gone.
    }
  }
}

std::vector<Scope> scopes_of_system(const std::string& object, ObjectCache& cache) {
  std::vector<Scope> scopes;
  const auto add = [&](const std::shared_ptr<const Object>& each, Scope scope) {
    const auto is_same = [&](const Scope& other) {
      return &other.objects.front()->file() == &each->file();
    };
    scope.objects = {object.empty() ? each : cache.with_downloads(each)};
    if (std::ranges::none_of(scopes, is_same)) scopes.push_back(std::move(scope));
  };
  ProcessCodes probed;
  for (const pid_t pid : all_pids()) {
    try {
      const auto process = std::make_shared<const Process>(pid);
      const auto named = object.empty() ? nullptr : cache.mapped_as(*process, object);
      if (!object.empty() && !named) continue;
      probed.push_back(std::make_shared<ProcessCode>(process, cache));
      const Objects program = probed.back()->objects();
      for (const auto& each : named ? Objects{named} : program) add(each, {{}, program, process});
    } catch (const Error&) {
      // A kernel thread, another kind of program, or a process that has gone.
    }
  }
  try {
    // Add the object's file itself, for processes that have yet to start.
    if (!object.empty()) add(cache.named(nullptr, object), {});
  } catch (const Error&) {
    if (scopes.empty()) throw;
  }
  for (Scope& scope : scopes) {
    std::ranges::copy_if(probed, std::back_inserter(scope.probed), [&](const auto& code) {
      return code->has_loaded(scope.objects.front()->file());
    });
  }
  std::stable_partition(scopes.begin(), scopes.end(), is_executable);
  return scopes;
}

}  // namespace

Scope scope_of_process(const std::shared_ptr<const Process>& process, const std::string& object,
                       ObjectCache& cache) {
  const auto code = std::make_shared<ProcessCode>(process, cache);
  code->follow_link_order(cache);
  return narrowed({{}, code->objects(), process, {code}}, object, cache);
}

Scope scope_of_program(const std::string& program, const std::string& object, ObjectCache& cache) {
  return narrowed({{}, cache.linked_by(program), nullptr}, object, cache);
}

std::vector<Scope> scopes_to_record(const RecordOptions& options,
                                    const std::shared_ptr<const Process>& process,
                                    ObjectCache& cache, Progress& progress) {
  const TargetOptions& target = options.target;
  // Each process that is looked at takes a descriptor, and so do each library and each link.
  constexpr uint64_t kLeastDescriptors = 48;
  need_descriptors(kLeastDescriptors);
  if (target.is_system_wide) return scopes_of_system(target.object, cache);
  Scope scope = process ? scope_of_process(process, target.object, cache)
                        : scope_of_program(program_of(target.command, cache), target.object, cache);
  if (target.pid) {
    add_descendants(scope, options.follows_children, cache);
  } else if (target.object.empty()) {
    // A name such as `main` or `malloc` may well be found, but in the wrong program.
    if (const auto warning = wrapper_warning(target.command, scope.program.front()->file()))
      progress.warn(*warning);
  }
  return {std::move(scope)};
}

std::vector<FunctionPlan> plan_functions(const RecordOptions& options,
                                         const std::vector<Scope>& scopes, ObjectCache& cache,
                                         Progress& progress) {
  Selector selector(options, cache, progress);
  std::vector<FunctionFinder> finders;
  finders.reserve(scopes.size());
  for (const Scope& scope : scopes) finders.emplace_back(scope.objects, scope.program);
  size_t refused = 0;
  for (const std::string& name : options.functions) {
    const Scope* first = nullptr;
    for (size_t index = 0; index < scopes.size(); ++index) {
      const Scope& scope = scopes[index];
      // As in one process, a program's own function hides a library's.
      if (first != nullptr && is_executable(*first) && !is_executable(scope)) break;
      if (scopes.size() > 1 && !has_probe_target(finders[index], name)) continue;
      if (first == nullptr) first = &scope;
      try {
        selector.add(name, scope, finders[index]);
      } catch (const Error& error) {
        if (!options.is_best_effort || ++refused == options.functions.size()) throw;
        progress.warn(error.what());
      }
    }
    if (first == nullptr)
      fail_with_hint(fmt::format("no running program has a function '{}'", name),
                     "Name the object that has it with -x.");
  }
  return selector.take_plans();
}

}  // namespace microflow
