#include "view/explain_answer.h"

#include <algorithm>
#include <cmath>

#include "base/units.h"

namespace microflow {
namespace {

constexpr double kLeastGainToMention = 0.05;
// A predicted and a measured gain that differ by more than this are said to disagree.
constexpr double kMostDisagreement = 0.15;

std::string time_sentence(const ExplainResult& result) {
  const std::string subject = result.chosen_call ? "The call"
                              : result.shift     ? "On average a call of the new build"
                                                 : "On average a call";
  const std::string model = format_mean(result.cycles.total());
  if (!result.measured_cycles) {
    return fmt::format("{} takes {} cycles in the model, and is too short to time (under {}).",
                       subject, model, format_duration(result.resolution_ns));
  }
  const std::string measured = fmt::format(
      "{} takes {} cycles ({}) as measured", subject, format_mean(*result.measured_cycles),
      format_duration(*result.measured_cycles * result.ns_per_cycle));
  if (!result.model_error)
    return fmt::format("{}; the part that is modelled takes {}.", measured, model);
  return fmt::format("{}, and {} in the model ({:+}%).", measured, model,
                     std::lround(100 * *result.model_error));
}

// Gives the chosen call's latency in production, where it may have been slow for reasons that a
// replay does not reproduce.
std::string production_sentence(const ExplainResult& result) {
  constexpr double kMostRatio = 2;
  const auto call =
      std::ranges::find(result.calls, result.chosen_call.value_or(0), &ExplainedCall::id);
  if (call == result.calls.end() || !call->production_ns) return "";
  const bool is_reproduced =
      *call->production_ns < kMostRatio * call->measured_cycles * result.ns_per_cycle;
  return fmt::format("In production it took {}{}.", format_duration(*call->production_ns),
                     is_reproduced ? "" : ", most of which this state does not bring back");
}

// What was measured comes first.
std::string cause_sentences(const RankedCause& cause, const char* lead) {
  const std::string opening = fmt::format("{} is {}", lead, cause.what);
  const std::string predicted = format_gain(cause.predicted_gain);
  if (cause.measured_gain) {
    const bool disagrees =
        std::abs(cause.measured_gain->value - cause.predicted_gain) > kMostDisagreement;
    return fmt::format("{}: on the real CPU, {} saves {}, {} the model predicts {}.", opening,
                       cause.experiment, format_gain(cause.measured_gain->value),
                       disagrees ? "although" : "and", predicted);
  }
  return fmt::format("{}: if {}, the model would save {}{}.", opening, cause.remedy, predicted,
                     cause.measured_bound
                         ? fmt::format(", but an experiment on the real CPU allows no more than {}",
                                       format_gain(*cause.measured_bound))
                         : "");
}

std::string shift_sentences(const BuildShift& shift) {
  const auto [before, after] = shift.model_cycles;
  const auto change = [](double share) {
    return fmt::format("{} {}", format_gain(std::abs(share)), share < 0 ? "less" : "more");
  };
  std::string text = fmt::format("In the model, {} takes {} time than the baseline", shift.binary,
                                 change(after / before - 1));
  if (const auto& gain = shift.measured_gain; gain && gain->interval) {
    const auto [low, high] = *gain->interval;
    text = fmt::format(
        "On the real CPU, {} takes {} time than the baseline (±{:.1f} points{}), and in the model "
        "{}",
        shift.binary, change(-gain->value), 100 * (high - gain->value),
        low < 0 && high > 0 ? ", so there may be no change" : "", change(after / before - 1));
  }
  const BuildShift::Line& line = shift.lines.front();
  if (std::abs(line.change()) < kLeastGainToMention / 2 * before)
    return text + ". No line's cycles move by much.";
  return fmt::format(
      "{}. The cycles move most at {}, from {} to {}, mostly of the kind `{}`; its code {}.", text,
      shifted_place(line), format_mean(line.cycles[0]), format_mean(line.cycles[1]),
      line.kinds.front().kind, line.has_other_code ? "has changed" : "is much the same");
}

// Says so if production spends far more on some line than the model does.
std::string sample_sentence(const ExplainResult& result) {
  constexpr double kLeastGap = 0.15;
  if (!result.samples) return "";
  const auto count = static_cast<double>(result.samples->count);
  const auto gap = [&](const ExplainedLine& line) {
    return line.samples / count - line.cycles.total() / result.cycles.total();
  };
  const ExplainedLine& line = *std::ranges::max_element(result.lines, {}, gap);
  if (gap(line) < kLeastGap + 1 / std::sqrt(count)) return "";
  return fmt::format(
      "Production's timer puts {} of the time at {}, and the model only {}, so this state is "
      "unlike production's there.",
      format_gain(line.samples / count), line.place,
      format_gain(line.cycles.total() / result.cycles.total()));
}

std::string iterations_text(std::optional<int64_t> count, const char* direction) {
  return count > 0 ? fmt::format(", {} {}", count_of(*count, "iteration"), direction) : "";
}

// Describes the first large cause that involves two instructions: one that delays another by
// holding a port, or a mispredicted branch that waits for a miss.
std::string root_sentence(const ExplainResult& result) {
  for (const RankedCause& cause : result.causes) {
    if (cause.gain() < kLeastGainToMention) break;
    const std::string& place = result.lines[cause.line].place;
    const ExplainedInstruction& own = result.instructions[cause.instruction];
    if (cause.delayed && result.place_of(cause.delayed->instruction) != place) {
      const ExplainedInstruction& waiter = result.instructions[cause.delayed->instruction];
      return fmt::format("By holding its port, the {} at {} delays the {} at {}{}.", own.mnemonic(),
                         place, waiter.mnemonic(), result.place_of(cause.delayed->instruction),
                         iterations_text(cause.delayed->iterations_later, "later"));
    }
    const auto stall =
        std::ranges::find(result.stalls, cause.instruction, &RootedStall::instruction);
    if (cause.kind == "mispredict" && stall != result.stalls.end() &&
        stall->kind.ends_with("-miss")) {
      return fmt::format(
          "The misprediction at {} is found out late, since its branch waits for {}.", place,
          root_text(result, *stall));
    }
  }
  return "";
}

// Reports an experiment on the whole call that saves clearly more than the largest single cause.
// That happens when a cost is spread over many lines.
std::string experiment_sentence(const ExplainResult& result) {
  const auto best = std::ranges::max_element(
      result.experiments, {},
      [](const NativeExperiment& each) { return each.measured_gain.value; });
  if (best == result.experiments.end() || !best->measured_gain.interval) return "";
  const double known = result.causes.empty() ? 0 : result.causes.front().gain();
  if (best->measured_gain.interval->first < known + kLeastGainToMention) return "";
  return fmt::format(
      "On the real CPU, {} saves {}, and the model predicts {}. That is spread over several lines.",
      best->change, format_gain(best->measured_gain.value), format_gain(best->predicted_gain));
}

std::string difference_reason(const CallContrast::Difference& line) {
  using Side = CallContrast::LineSide;
  const auto has_more = [&](double Side::*count) {
    return line.slow.*count > kLeastSlowRatio * line.typical.*count + 0.5;
  };
  for (const auto& [count, what] : {std::pair(&Side::instructions, "instructions"),
                                    {&Side::cache_misses, "cache misses"},
                                    {&Side::mispredictions, "mispredictions"},
                                    {&Side::tlb_misses, "TLB misses"}}) {
    if (has_more(count)) {
      return fmt::format(", with {} {} against {}", format_mean(line.slow.*count), what,
                         format_mean(line.typical.*count));
    }
  }
  return "";
}

std::string contrast_sentence(const ExplainResult& result) {
  if (!result.contrast || !result.measured_cycles) return "";
  const auto& [slow, typical, lines] = *result.contrast;
  const char* subject = result.chosen_call ? "It takes" : "The slowest tenth take";
  if (typical.measured_cycles * result.ns_per_cycle < result.resolution_ns) return "";
  const double ratio = slow.measured_cycles / typical.measured_cycles;
  if (ratio < kLeastSlowRatio)
    return result.chosen_call ? "In this state it is no slower than a typical call." : "";
  const std::string lead = fmt::format("{} {:.1f} times as long as a typical call", subject, ratio);
  const double modelled_gap = slow.model_cycles - typical.model_cycles;
  if (lines.empty() || modelled_gap < (slow.measured_cycles - typical.measured_cycles) / 2)
    return lead + ", for reasons that the model mostly does not show.";
  return fmt::format("{}, and {} most at {}{}.", lead, result.chosen_call ? "loses" : "lose",
                     result.lines[lines.front().line].place, difference_reason(lines.front()));
}

}  // namespace

std::string format_mean(double value) {
  if (value < 0) return '-' + format_mean(-value);
  if (value >= 99.95 || std::abs(value - std::round(value)) < 0.005)
    return format_count(std::llround(value));
  return value >= 0.995 ? fmt::format("{:.1f}", value) : fmt::format("{:.2f}", value);
}

std::string format_gain(double gain) {
  // Adding zero drops the sign of -0.
  return std::abs(gain) < 0.0995 ? fmt::format("{:.1f}%", std::round(1000 * gain) / 10 + 0.0)
                                 : fmt::format("{:.0f}%", 100 * gain);
}

std::string format_measured_gain(const MeasuredGain& gain) {
  if (!gain.interval) return format_gain(gain.value);
  return fmt::format("{} ±{:.1f}", format_gain(gain.value),
                     100 * (gain.interval->second - gain.value));
}

std::string format_change(double cycles) { return (cycles < 0 ? "" : "+") + format_mean(cycles); }

std::string shifted_place(const BuildShift::Line& line) {
  const auto& [before, after] = line.places;
  if (before.empty() || after.empty())
    return before + after + (before.empty() ? " (new)" : " (gone)");
  return before == after ? after
                         : fmt::format("{} (was {})", after, before.substr(before.rfind(':') + 1));
}

std::string root_text(const ExplainResult& result, const RootedStall& stall) {
  const ExplainedInstruction& root = result.instructions[stall.root];
  const std::string on_variable =
      root.variable.empty() || root.is_library ? "" : " on " + root.variable;
  std::string text;
  if (!stall.resource.empty()) {
    const bool is_divider = stall.resource.find("Div") != std::string::npos;
    text = fmt::format("{}, held by the {}",
                       stall.kind != "port" ? "a " + stall.resource + " entry"
                       : is_divider         ? "the divider"
                                            : "a port",
                       root.mnemonic());
  } else if (stall.kind == "cache-miss" || stall.kind == "tlb-miss") {
    text = (stall.kind == "cache-miss" ? "a cache miss" : "a TLB miss") + on_variable;
  } else if (stall.kind == "mispredict") {
    text = "the misprediction";
  } else if (stall.kind == "dependency") {
    text = fmt::format("the result of the {}{}", root.mnemonic(), on_variable);
  } else {
    text = fmt::format("the {} ({})", stall.kind == "window" ? "window" : "front end", stall.wait);
  }
  return text + " at " + result.place_of(stall.root) +
         iterations_text(stall.iterations_earlier, "earlier");
}

std::string explained_calls_text(const ExplainResult& result) {
  const auto explained = std::ranges::count_if(
      result.calls, [](const ExplainedCall& call) { return call.weight > 0; });
  return fmt::format("{} in {}: {}",
                     result.chosen_call ? fmt::format("call {}", *result.chosen_call)
                                        : count_of(explained, "call"),
                     result.scenario, result.state);
}

std::vector<std::string> answer_sentences(const ExplainResult& result) {
  std::vector<std::string> sentences = {result.shift ? shift_sentences(*result.shift) : "",
                                        time_sentence(result), production_sentence(result),
                                        experiment_sentence(result)};
  const std::vector<RankedCause>& causes = result.causes;
  sentences.push_back(causes.empty() ? "No one cause accounts for 1% of the time."
                                     : cause_sentences(causes[0], "The largest cause"));
  if (causes.size() > 1 && causes[1].gain() >= kLeastGainToMention)
    sentences.push_back(cause_sentences(causes[1], "The next"));
  sentences.push_back(root_sentence(result));
  sentences.push_back(sample_sentence(result));
  sentences.push_back(contrast_sentence(result));
  std::erase(sentences, "");
  return sentences;
}

Distribution explained_latency(const ExplainResult& result, double ExplainedCall::*cycles) {
  Distribution latency;
  for (const ExplainedCall& call : result.calls) {
    if (call.weight > 0) latency.add(call.*cycles * result.ns_per_cycle, call.weight);
  }
  if (cycles == &ExplainedCall::measured_cycles) latency.set_resolution(result.resolution_ns);
  return latency;
}

}  // namespace microflow
