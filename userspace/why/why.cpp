#include "why/why.h"

#include <algorithm>

#include "base/error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "base/units.h"
#include "paths/findings/findings.h"
#include "record/record.h"
#include "recording/summary.h"
#include "target/object_cache.h"
#include "target/process_selection.h"
#include "why/handler_search.h"

namespace microflow {
namespace {

// Shares of the duration.
constexpr double kForSearch = 0.1;
constexpr double kForCapture = 0.12;

int64_t part_of_duration(const RecordOptions& options, double share) {
  return static_cast<int64_t>(share * static_cast<double>(options.duration_ns.value()));
}

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char each) {
    return std::isalnum(each) != 0 || std::string_view("_-+./:").find(each) != std::string::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char each : text) word += each == '\'' ? "'\\''" : std::string(1, each);
  return word + "'";
}

void refuse_go_program(const Process& process) {
  const MemoryMap map = process.memory_map();
  const auto code = std::ranges::find_if(map, is_code_from_file);
  const auto file = code == map.end() ? nullptr : open_mapped_elf(process, *code);
  if (!file || file->find_section(".go.buildinfo") == nullptr) return;
  fail_with_hint(fmt::format("{} is a Go program. Its stacks move, so its calls cannot be timed",
                             process.name()),
                 "Use Go's own `runtime/trace` and `pprof`.");
}

void announce(const RecordOptions& options, const Process& process, Progress& progress) {
  const auto budget = options.limits.budget;
  std::string text = fmt::format(
      "Watching {} (PID {}) for {}, {}.\nOn a host with no idle CPU, its tracepoints and its own "
      "work take several percent more.\nCtrl-C gives the answer so far.",
      process.name(), process.pid(),
      format_duration(static_cast<double>(options.duration_ns.value())),
      budget ? fmt::format("with probes and a timer that take at most {} of a thread's time",
                           format_percentage(*budget))
             : "with no budget");
  if (options.capture >= CaptureMode::kHold) {
    text +=
        fmt::format(" At the end, --capture {} may hold a call for {}.", name_of(options.capture),
                    format_duration(static_cast<double>(options.max_pause_ns)));
  }
  progress.note(text);
}

void find_functions(RecordOptions& options, WhyResult& result, StopSignals& signals,
                    Progress& progress) {
  const HandlerSearch search =
      search_for_handlers(options, part_of_duration(options, kForSearch), signals, progress);
  options.functions = search.functions;
  // The target may be a wrapper, of which the server is a child.
  std::vector<pid_t> pids = all_processes(options.target);
  put_oldest_first(pids, search.process);
  options.target.other_pids.push_back(options.target.pid.value());
  options.target.pid = pids.front();
  if (search.generated_share > 0.05) {
    result.doubts.push_back(fmt::format(
        "{} of its time is in code that it has generated, as a JIT does. Functions there cannot be "
        "named or timed; the language's own profiler can.",
        format_percentage(search.generated_share)));
  }
}

std::vector<Handler> rank_handlers(const std::string& path) {
  Recording recording(path);
  std::vector<Handler> handlers;
  for (FunctionSummary& summary : summarize(recording)) {
    TailFindings tail = find_tail_causes(summary);
    handlers.push_back({std::move(summary), std::move(tail)});
  }
  std::ranges::stable_sort(handlers, std::greater(), [](const Handler& each) {
    return std::pair(each.tail.excess_share, each.calls_per_second());
  });
  return handlers;
}

// Whether it has added a run to the recording.
bool try_capture(RecordOptions options, const std::string& function, Progress& progress) {
  options.functions = {function};
  options.adds_to_output = true;
  options.tails = {};
  try {
    record(options, progress, [](uint64_t) {});
    return true;
  } catch (const Error& error) {
    progress.warn(fmt::format("{} could not be captured: {}", function, error.cause()));
    return false;
  }
}

void capture_culprit(const RecordOptions& options, WhyResult& result, Progress& progress) {
  const Handler& worst = result.handlers.front();
  const Function& handler = worst.summary.function;
  const std::vector<TailFinding>& findings = worst.tail.findings;
  const auto culprit = findings.empty() ? std::nullopt : findings.front().culprit;
  const std::string own_name =
      handler.region
          ? handler.copy_of
          : fmt::format("{}+{:#x}", base_name(worst.summary.object_path), handler.address);
  if (!(culprit && try_capture(options, culprit->probe_name, progress)) &&
      !try_capture(options, own_name, progress))
    return;
  Recording recording(options.output);
  std::vector<FunctionSummary> functions = summarize(recording);
  std::erase_if(functions, [&](const auto& each) { return each.run.id == worst.summary.run.id; });
  // An inlined function has several copies.
  result.captured = std::ranges::max(
      functions, {}, [](const FunctionSummary& each) { return each.captured.timeable(); });
}

void suggest_commands(WhyResult& result) {
  const std::string input = shell_word(result.file);
  const std::string handler = shell_word(short_name(result.handlers.front().summary.function));
  result.next = {fmt::format("perf microflow report -i {} -e {} --tails", input, handler)};
  if (!result.captured || result.captured->calls.empty()) return;
  const std::string culprit = shell_word(short_name(result.captured->function));
  result.next.push_back(fmt::format("perf microflow report -i {} -e {} --calls", input, culprit));
  if (result.captured->captured.timeable() > 0)
    result.next.push_back(fmt::format("perf microflow replay -i {} -e {}", input, culprit));
}

}  // namespace

RecordOptions default_why_options() {
  RecordOptions options;
  options.follows_children = options.is_best_effort = true;
  options.duration_ns = 60 * kSecond;
  options.capture = CaptureMode::kAuto;
  options.captures = 200;
  // A long call is seen only by the timer, which at 1% would be too slow for most.
  options.limits.budget = 0.03;
  options.tails = {parse_trigger("p99"), 2000, PtMode::kOff};
  options.tails.timer_share = 0.35;
  return options;
}

int why(RecordOptions options, Progress& progress,
        const std::function<void(const WhyResult&)>& on_answer) {
  // This fails now, and not after the search, if the file cannot be written.
  static_cast<void>(OutputFile(options.output));
  std::optional<LaunchedCommand> command;
  if (!options.target.command.empty())
    options.target.pid = command.emplace(std::exchange(options.target.command, {})).pid();
  const Process target(options.target.pid.value());
  refuse_go_program(target);
  announce(options, target, progress);
  StopSignals signals;
  if (command) command->release();

  const int64_t end_ns = monotonic_ns() + options.duration_ns.value();
  WhyResult result{parse_quantiles(options.tails.trigger.value().text).front()};
  result.file = options.output;
  if (options.functions.empty()) find_functions(options, result, signals, progress);
  const bool captures = options.capture != CaptureMode::kNone;
  const int64_t capture_ns = captures ? part_of_duration(options, kForCapture) : 0;

  // Holds would take most of the budget, so the handlers' calls keep only their arguments.
  RecordOptions timing = options;
  timing.capture = std::min(options.capture, CaptureMode::kArgs);
  timing.duration_ns = std::max(end_ns - capture_ns - monotonic_ns(), capture_ns + 1);
  const bool was_interrupted = record(timing, progress, [](uint64_t) {}).was_interrupted;
  result.handlers = rank_handlers(options.output);

  options.duration_ns = capture_ns;
  if (captures && !was_interrupted && !target.has_exited())
    capture_culprit(options, result, progress);
  suggest_commands(result);
  on_answer(result);
  return command ? await_command(*command, target, signals, was_interrupted, progress) : 0;
}

}  // namespace microflow
