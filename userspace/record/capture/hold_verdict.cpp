#include "record/capture/hold_verdict.h"

#include <algorithm>

#include "base/units.h"
#include "os/system_call.h"
#include "runner/system_call_table.h"

namespace microflow {
namespace {

std::optional<std::string> why_inexact(const Sample& sample, const Verdict& verdict) {
  const HeldState& held = *sample.held;
  if (!sample.call.vector_registers) return "its thread did not stop at the entry";
  if (!held.interruption.empty()) return held.interruption;
  if (!held.was_in_time || (held.has_late_pages && sample.call.pause_ns >= held.max_pause_ns))
    return "it was let go at --max-pause " +
           format_duration(static_cast<double>(held.max_pause_ns));
  // The search can end early in many ways, so the test is whether the shadow run needed more.
  if (held.has_late_pages && verdict.status != Status::kNotCaptured)
    return "not all of its pages were found while its thread was held";
  return std::nullopt;
}

// A sign that another thread or process has had a hand in the call, in words.
std::optional<std::string> evidence_of_race(const HeldState& held, const CheckedCall& checked,
                                            const std::map<Address, LineMask>& contended) {
  if (!held.shares_memory) return std::nullopt;
  if (const auto extra = std::ranges::find_if(held.untaped_system_calls, runner::may_wait_for_lock);
      extra != held.untaped_system_calls.end())
    return fmt::format("in production it met another thread, and called {}",
                       system_call_name(*extra));
  if (held.unmade_system_call && runner::may_wait_for_lock(*held.unmade_system_call))
    return "another thread had a lock, or was waiting for one, when its memory was read";
  for (const NeededPage& page : checked.pages) {
    const auto known = contended.find(page.fetched.address);
    if (known == contended.end() || (known->second & page.touched) == 0 ||
        page.touched == ~LineMask{0})
      continue;
    return "it uses memory that another thread or process was seen to write while a call was held";
  }
  return std::nullopt;
}

}  // namespace

std::vector<int> add_kernel_times(Tape& tape, const std::vector<SeenSystemCall>& seen) {
  std::vector<int> others;
  auto taped = tape.system_calls.begin();
  for (const SeenSystemCall& each : seen) {
    if (taped != tape.system_calls.end() && taped->number == each.number) {
      (taped++)->kernel_ns = each.kernel_ns;
    } else if (!runner::reads_clock(each.number)) {
      others.push_back(each.number);
    }
  }
  return others;
}

Verdict judge_hold(const Sample& sample, const CheckedCall& checked,
                   const std::map<Address, LineMask>& contended) {
  const HeldState& held = *sample.held;
  if (held.obstacle && held.was_in_time) return *held.obstacle;
  Verdict verdict = checked.verdict;
  const bool has_other_system_calls =
      held.unmade_system_call && !held.was_let_go && held.interruption.empty();
  if (has_other_system_calls) {
    verdict = {Status::kDiverged,
               fmt::format("makes the system call {}, which production's call did not",
                           system_call_name(*held.unmade_system_call))};
  } else if (const auto reason = why_inexact(sample, verdict)) {
    return {Status::kNotCaptured, *reason};
  } else if (can_be_timed(verdict.status) && !held.untaped_system_calls.empty()) {
    verdict = {Status::kDiverged,
               fmt::format("does not make the system call {}, which production's call did",
                           system_call_name(held.untaped_system_calls.front()))};
  }
  if (can_be_timed(verdict.status) || verdict.status == Status::kNotCaptured) return verdict;
  if (verdict.status == Status::kSyscall) verdict.status = Status::kDiverged;
  const auto evidence = evidence_of_race(held, checked, contended);
  if (!evidence) return verdict;
  // A call can be timed only if its replay returns.
  const bool has_returned = checked.instruction_count && !has_other_system_calls;
  return {has_returned ? Status::kRaced : Status::kNotCaptured, *evidence};
}

}  // namespace microflow
