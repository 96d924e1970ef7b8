#include "view/ci_files.h"

#include <cmath>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "model/results/replay_result.h"
#include "view/diff_output.h"
#include "view/json_document.h"
#include "view/report_file.h"

namespace microflow {
namespace {

constexpr ReportKind kMarkdownKind{"--markdown", "summary", "<!-- perf microflow -->"};
// Other JSON may have a key "latency" too, so the mark includes the layout of bencher_json().
constexpr ReportKind kBencherKind{"--bencher", "file for Bencher",
                                  "\n  \"latency\": {\n   \"value\": ", false, true};

// It holds no arguments, since a job's summary is often public.
struct CiSummary {
  std::string a;
  std::string b;
  std::optional<GateResult> gate;
  std::vector<std::string> doubts;
  std::vector<Comparison> comparisons;
};

std::string as_markdown_text(std::string_view text) {
  constexpr std::string_view kMarkup = "\\`*_[]<>|~&#!$@:";
  std::string escaped;
  for (const char letter : printable(text)) {
    if (kMarkup.find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

std::string markdown_table(const Comparison& comparison) {
  const auto time = [](std::optional<double> ns) { return ns ? format_fine_duration(*ns) : "-"; };
  std::string text = "| | A | B | change | 95% interval | |\n|---|--:|--:|--:|--:|---|\n";
  for (const QuantileComparison& each : comparison.quantiles) {
    text +=
        fmt::format("| {} | {} | {} | {} | {} | {} |\n", each.quantile.name, time(each.a_ns),
                    time(each.b_ns), each.ratio ? format_ratio(*each.ratio) : "-",
                    each.interval ? format_interval(*each.interval) : "-",
                    each.obstacle.empty() ? name_of(each.change) : as_markdown_text(each.obstacle));
  }
  return text;
}

std::string markdown_of(const CiSummary& summary) {
  std::string text = fmt::format("{}\n## Latency", kMarkdownKind.mark);
  if (summary.gate) {
    text += fmt::format(" gate: {}\n\nReason: {}.", name_of(summary.gate->outcome),
                        as_markdown_text(summary.gate->reason));
  }
  text += "\n\n";
  for (const std::string& doubt : summary.doubts)
    text += fmt::format("> **Warning:** {}\n\n", as_markdown_text(doubt));
  for (const Comparison& each : summary.comparisons) {
    text +=
        fmt::format("### {}: {}\n\n{}\n\n{}\n", as_markdown_text(each.name), name_of(each.verdict),
                    as_markdown_text(each.summary), markdown_table(each));
  }
  return text + fmt::format("A is {}, and B is {}.\n", as_markdown_text(summary.a),
                            as_markdown_text(summary.b));
}

// Each quantile is a benchmark of its own, with B's latency in nanoseconds and its ratio to A's.
std::string bencher_json(const CiSummary& summary) {
  Json all = Json::object();
  for (const Comparison& comparison : summary.comparisons) {
    for (const QuantileComparison& each : comparison.quantiles) {
      if (!each.b_ns) continue;
      Json& measures = all[comparison.name + " " + each.quantile.name];
      measures["latency"] = {{"value", *each.b_ns}};
      if (!each.ratio || !std::isfinite(*each.ratio)) continue;
      Json& ratio = measures["latency-ratio"] = {{"value", *each.ratio}};
      if (each.interval && std::isfinite(each.interval->high))
        ratio.update({{"lower_value", each.interval->low}, {"upper_value", each.interval->high}});
    }
  }
  return all.empty() ? "" : all.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
}

void write_files(const CiFiles& files, const CiSummary& summary) {
  if (!files.markdown.empty()) write_report(kMarkdownKind, files.markdown, markdown_of(summary));
  if (!files.bencher.empty()) write_report(kBencherKind, files.bencher, bencher_json(summary));
}

}  // namespace

void CiFiles::check() const {
  const auto whole = [](const std::string& path) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
  };
  if (!markdown.empty() && !bencher.empty() && whole(markdown) == whole(bencher))
    fail("--markdown and --bencher both name {}", markdown);
  if (!markdown.empty()) check_report_path(kMarkdownKind, markdown);
  if (!bencher.empty()) check_report_path(kBencherKind, bencher);
}

void CiFiles::write(const DiffResult& result) const {
  CiSummary summary{result.a.name, result.b.name, result.gate, diff_warnings(result)};
  for (const DiffEntry& entry : result.entries) summary.comparisons.push_back(entry.comparison);
  write_files(*this, summary);
}

void CiFiles::write(const ReplayResult& result) const {
  CiSummary summary{result.baseline.empty() ? "the recorded build" : result.baseline, result.binary,
                    result.gate};
  for (const FunctionReplay& function : result.functions) {
    if (!function.build) continue;
    const BuildResult& build = *function.build;
    const std::string& name = function.production.function.name;
    const auto add = [&](const std::optional<Comparison>& comparison, const std::string& state) {
      if (comparison)
        summary.comparisons.emplace_back(*comparison).name = fmt::format("{} ({})", name, state);
    };
    if (build.prediction) add(build.prediction->comparison, "predicted for production");
    for (const ScenarioResult& scenario : function.scenarios)
      add(scenario.comparison, scenario.name);
    if (!build.incompatibility.empty()) summary.doubts.push_back(build.incompatibility);
    if (!build.wrong.empty())
      summary.doubts.push_back(fmt::format("{}: B does not do what A does in {}", name,
                                           count_of(build.wrong.size(), "call")));
    if (build.compared < function.replayed.total())
      summary.doubts.push_back(fmt::format("{}: only {} of {} verified in both builds", name,
                                           format_count(build.compared),
                                           count_of(function.replayed.total(), "call")));
    if (build.prediction && build.prediction->misses_production)
      summary.doubts.push_back(
          name + ": no replayed state is near production, so do not rely on the prediction");
  }
  write_files(*this, summary);
}

}  // namespace microflow
