#include "collect/selection.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "collect/ifunc.h"

namespace microflow {
namespace {

// A static program chooses implementations in its own start-up code.
bool has_chosen_ifuncs(const Scope& scope) {
  return scope.process &&
         (scope.program.size() > 1 || scope.process->status_field("TracerPid") == "0");
}

class Selector {
 public:
  Selector(CaptureMode capture, ObjectCache& cache, Progress& progress)
      : capture_(capture), cache_(cache), progress_(progress) {}

  void add(const std::string& name, const Scope& scope, FunctionFinder& finder) {
    std::vector<FoundFunction> found = finder.find(name);
    if (plans_.size() + found.size() > MF_MAX_FUNCTIONS) {
      fail("'{}' brings the number of functions to {}, and the limit is {}", name,
           format_count(plans_.size() + found.size()), MF_MAX_FUNCTIONS);
    }
    std::vector<std::string> refusals;
    for (FoundFunction& function : found) {
      try {
        add(std::move(function), scope, finder);
      } catch (const Error& error) {
        refusals.emplace_back(error.what());
      }
    }
    if (refusals.size() == found.size()) fail("{}", refusals.front());
    for (const std::string& refusal : refusals) progress_.warn(refusal);
  }

  std::vector<FunctionPlan> take_plans() { return std::move(plans_); }

 private:
  void add(FoundFunction function, const Scope& scope, FunctionFinder& finder) {
    function.object = cache_.with_downloads(function.object);
    if (function.symbol.is_ifunc)
      resolve_ifunc(function, has_chosen_ifuncs(scope) ? scope.process : nullptr);
    const bool is_repeated = std::ranges::any_of(plans_, [&](const FunctionPlan& plan) {
      return &plan.found.object->file() == &function.object->file() &&
             plan.found.symbol.address == function.symbol.address;
    });
    if (is_repeated) return;
    finder.describe(function);
    plans_.push_back(plan_probes(function, plans_.size(), capture_));
  }

  CaptureMode capture_;
  ObjectCache& cache_;
  Progress& progress_;
  std::vector<FunctionPlan> plans_;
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

}  // namespace

Scope scope_of_process(const std::shared_ptr<const Process>& process, const std::string& object,
                       ObjectCache& cache) {
  return narrowed({{}, cache.mapped_in(*process), process}, object, cache);
}

Scope scope_of_program(const std::string& program, const std::string& object, ObjectCache& cache) {
  return narrowed({{}, cache.linked_by(program), nullptr}, object, cache);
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
  for (const pid_t pid : all_pids()) {
    try {
      const auto process = std::make_shared<const Process>(pid);
      const auto named = object.empty() ? nullptr : cache.mapped_as(*process, object);
      if (!object.empty() && !named) continue;
      const Objects program = cache.mapped_in(*process);
      for (const auto& each : named ? Objects{named} : program) add(each, {{}, program, process});
    } catch (const Error&) {
      // A kernel thread, another kind of program, or a process that has gone.
    }
  }
  try {
    // For the processes that are yet to start.
    if (!object.empty()) add(cache.named(nullptr, object), {});
  } catch (const Error&) {
    if (scopes.empty()) throw;
  }
  std::stable_partition(scopes.begin(), scopes.end(), is_executable);
  return scopes;
}

std::vector<FunctionPlan> plan_functions(const std::vector<std::string>& names,
                                         const std::vector<Scope>& scopes, CaptureMode capture,
                                         ObjectCache& cache, Progress& progress) {
  Selector selector(capture, cache, progress);
  std::vector<FunctionFinder> finders;
  finders.reserve(scopes.size());
  for (const Scope& scope : scopes) finders.emplace_back(scope.objects, scope.program);
  for (const std::string& name : names) {
    const Scope* first = nullptr;
    for (size_t index = 0; index < scopes.size(); ++index) {
      const Scope& scope = scopes[index];
      // As in one process, a program's own function hides a library's.
      if (first != nullptr && is_executable(*first) && !is_executable(scope)) break;
      if (scopes.size() > 1 && !finders[index].has(name)) continue;
      if (first == nullptr) first = &scope;
      selector.add(name, scope, finders[index]);
    }
    if (first == nullptr)
      fail("no running program has a function '{}'\nName the object that has it with -x.", name);
  }
  return selector.take_plans();
}

}  // namespace microflow
