#include "view/export/export.h"

#include <map>

#include "base/units.h"
#include "view/table.h"

namespace microflow {

std::vector<std::string> distinct_names(const std::vector<FunctionSummary>& functions,
                                        std::string (*clean)(std::string_view)) {
  std::map<std::string, int> uses;
  for (const FunctionSummary& each : functions) ++uses[clean(each.function.name)];
  std::vector<std::string> names;
  std::map<std::string, int> given;
  for (const FunctionSummary& each : functions) {
    std::string name = clean(each.function.name);
    if (uses[name] > 1) name += '@' + clean(each.run.host.name);
    for (int number = 0; (number = ++given[name]) > 1;) name += fmt::format("#{}", number);
    names.push_back(name);
  }
  return names;
}

std::optional<double> estimated_total_ns(const Distribution& latency) {
  double total = 0;
  for (const auto& [ns, weight] : latency.weights()) total += ns * weight;
  if (total < latency.resolution() * latency.total_weight()) return std::nullopt;
  return total;
}

std::string merged_text(const MergedFile& file, const std::string& path) {
  const MemoryHeld& memory = file.memory;
  std::string holds;
  if (file.stripped != Strip::kNothing) {
    holds = fmt::format(
        "It holds no process memory{}. It still names hosts, labels, files, functions, threads and "
        "the tasks that slow calls waited for.",
        file.stripped == Strip::kArguments
            ? ", code, arguments or results"
            : " or code, but does hold the arguments and results that were in registers");
  } else if (memory.pages > 0 || memory.buffer_bytes > 0) {
    holds = fmt::format("It holds {} of process memory and {}: guard it like a core dump.",
                        format_bytes(memory.pages * kPageSize + memory.buffer_bytes),
                        count_of(memory.objects, "ELF file"));
  } else {
    holds = "Nothing was stripped.";
  }
  return paragraph(fmt::format("Wrote {} ({}), with {}. {}", path, format_bytes(file.size),
                               count_of(file.runs, "run"), holds),
                   0, 0);
}

}  // namespace microflow
