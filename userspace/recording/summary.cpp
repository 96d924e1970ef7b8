#include "recording/summary.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "binary/elf/function_name.h"
#include "recording/tail_store.h"

namespace microflow {
namespace {

// The cost of a nested probe is an estimate, good to about this share.
constexpr double kNestedCostError = 0.1;
// Entering and leaving the kernel is measured with warm caches, and can take this much longer.
constexpr double kSystemCallErrorNs = 300;

void add_disturbed_latencies(Recording& recording, FunctionSummary& summary) {
  // If more of the calls are disturbed, the others are no longer typical of the function.
  constexpr double kMostDisturbed = 0.2;
  Distribution disturbed;
  for (const Cause cause :
       {Cause::kBlocked, Cause::kPreempted, Cause::kPageFault, Cause::kInterrupt}) {
    recording.for_each_histogram(
        summary.function.id, name_of(cause), [&](const CpuHistogram& each) {
          summary.disturbed_latency[cause].add(each.raw, *summary.floor_ns, each.weight);
          disturbed.add(each.raw, *summary.floor_ns, each.weight);
        });
  }
  if (disturbed.count() > 0 &&
      disturbed.total_weight() <= kMostDisturbed * summary.latency.total_weight())
    summary.undisturbed_latency = summary.latency.without(disturbed);
}

void add_latencies(Recording& recording, FunctionSummary& summary) {
  double floors = 0;
  double uncertainties = 0;
  double nested = 0;
  recording.for_each_histogram(summary.function.id, "", [&](const CpuHistogram& each) {
    const auto count = static_cast<double>(each.raw.count());
    summary.latency.add(each.raw, each.floor.ns, each.weight);
    summary.raw_latency.add(each.raw, 0, each.weight);
    floors += count * each.floor.ns;
    uncertainties += count * uncertainty_ns_of(each);
    nested += static_cast<double>(each.nested_cost_ns);
    if (!each.floor.is_local) summary.calls_with_borrowed_floor += each.raw.count();
  });
  if (summary.latency.count() == 0) return;
  const auto count = static_cast<double>(summary.latency.count());
  summary.floor_ns = floors / count;
  summary.nested_cost_ns = nested / count;
  summary.latency.set_resolution(uncertainties / count);
  add_disturbed_latencies(recording, summary);

  const auto has_system_calls = [](const Call& call) { return !call.system_calls().empty(); };
  // Only the sampled calls of a patched function are split, and sampling slows them. So the whole
  // latency is the better figure unless most calls enter the kernel.
  const auto with_system_calls = std::ranges::count_if(summary.calls, has_system_calls);
  if (with_system_calls <=
      (summary.function.probes == ProbeMethod::kPatch ? std::ssize(summary.calls) / 2 : 0))
    return;
  recording.for_each_histogram(summary.function.id, "user", [&](const CpuHistogram& each) {
    summary.user_latency.add(each.raw, each.floor.ns, each.weight);
  });
  recording.for_each_histogram(summary.function.id, "kernel", [&](const CpuHistogram& each) {
    summary.kernel_time.add(each.raw, 0, each.weight);
  });
  double system_calls = 0;
  for (const Call& call : summary.calls)
    system_calls += static_cast<double>(call.system_calls().size());
  summary.user_latency.set_resolution(summary.latency.resolution() +
                                      kSystemCallErrorNs * system_calls /
                                          static_cast<double>(summary.calls.size()));
}

FunctionSummary summarize_function(Recording& recording, Function function) {
  FunctionSummary summary;
  summary.object_path = recording.object_path(function.object);
  summary.run = recording.run(function.run);
  summary.times = recording.times(function.run);
  summary.counts = recording.counts(function.id);
  summary.profile = recording.profile(function.id);
  summary.calls = recording.calls(function.id);
  summary.watch = load_tail_watch(recording.database(), function.id);
  summary.tails = load_tails(recording.database(), function.id);
  summary.stacks = load_stack_times(recording.database(), function.id);
  summary.function = std::move(function);
  add_latencies(recording, summary);
  for (const Call& call : summary.calls) {
    if (stands_for_production(call.origin)) summary.captured.add(call.verdict);
  }
  return summary;
}

}  // namespace

bool is_called(const Function& function, const std::string& name) {
  const auto matches = [&](std::string_view whole) {
    const std::string_view plain = whole.substr(0, whole.find('('));
    return whole == name || plain == name || plain.ends_with("::" + name);
  };
  // The name of an inlined copy ends with that of its host, which is not meant.
  return name.empty() || function.symbol == name || short_name(function) == name ||
         matches(function.copy_of) || (!function.region && matches(function.name));
}

double uncertainty_ns_of(const CpuHistogram& histogram) {
  return histogram.floor.uncertainty_ns +
         kNestedCostError * static_cast<double>(histogram.nested_cost_ns) /
             static_cast<double>(std::max<uint64_t>(histogram.raw.count(), 1));
}

std::string short_name(const Function& function) {
  return function.region ? function.name : parse_symbol(function.symbol).plain;
}

std::vector<Function> functions_called(Recording& recording, const std::string& name) {
  std::vector<Function> functions = recording.functions();
  std::vector<std::string> others;
  std::erase_if(functions, [&](const Function& function) {
    if (is_called(function, name)) return false;
    if (std::ranges::count(others, function.name) == 0) others.push_back(function.name);
    return true;
  });
  if (functions.empty() && others.empty()) fail("{} holds no functions", recording.path());
  if (functions.empty())
    fail("{} has no function '{}'; it has {}", recording.path(), name, join(others, ", "));
  return functions;
}

std::vector<FunctionSummary> summarize(Recording& recording, const std::string& name) {
  const ReadLock lock(recording.database());
  std::vector<FunctionSummary> summaries;
  for (Function& function : functions_called(recording, name))
    summaries.push_back(summarize_function(recording, std::move(function)));
  return summaries;
}

void summarize_each_run(Recording& recording, const std::string& name,
                        const std::function<void(std::vector<FunctionSummary>&)>& visit) {
  std::map<RowId, std::vector<Function>> by_run;
  for (Function& function : recording.functions()) {
    if (is_called(function, name)) by_run[function.run].push_back(std::move(function));
  }
  for (auto& [run, functions] : by_run) {
    std::vector<FunctionSummary> summaries;
    {
      const ReadLock lock(recording.database());
      for (Function& function : functions)
        summaries.push_back(summarize_function(recording, std::move(function)));
    }
    visit(summaries);
  }
}

}  // namespace microflow
