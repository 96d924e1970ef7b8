#include "sandbox/verification.h"

#include <sys/mman.h>

#include <algorithm>
#include <unordered_set>

#include "base/clock.h"
#include "base/error.h"
#include "model/argument_places.h"
#include "os/tick_rate.h"
#include "sandbox/footprint.h"
#include "sandbox/region_check.h"
#include "sandbox/stale_memory.h"
#include "sandbox/tape_check.h"
#include "sandbox/trace/own_stack.h"

namespace microflow {
namespace {

// A stand-in for the SSE registers that BPF cannot see. It is about 123456.79 both as a double and
// as a float, and has no zero byte.
constexpr uint64_t kOtherVectorValue = 0x40fe240c'47f12065;

// A tape's clocks advance by about what one reading takes. The other clock changes the
// microseconds and the milliseconds of every time, and the microseconds of every duration.
constexpr int64_t kClockStepNs = 30;
constexpr int64_t kOtherClockStepNs = 3'333;
constexpr int64_t kOtherClockShiftNs = 1'234'567;

int64_t time_limit_ns(const Call& call) {
  const int64_t latency = std::clamp<int64_t>(call.raw_latency_ns.value_or(0), 0, kSecond);
  return std::max(100 * kMillisecond, 10 * latency);
}

std::shared_ptr<const RegionStart> region_start(const Call& call, const WideRegisters& wide) {
  constexpr uint64_t kArithmeticFlags = 0x8d5;
  const bool has_avx = __builtin_cpu_supports("avx");
  const bool has_upper_halves = has_avx && wide.upper_halves != WideRegisters().upper_halves;
  RegionStart start{
      call.pass->region,
      call.entry,
      {{}, wide.upper_halves, call.pass->flags & kArithmeticFlags, has_avx, has_upper_halves}};
  std::ranges::copy(bytes_of(wide.legacy), start.input.legacy.begin());
  return std::make_shared<const RegionStart>(std::move(start));
}

RegisterMask differing_registers(const std::array<uint64_t, kRegisterCount>& a,
                                 const std::array<uint64_t, kRegisterCount>& b) {
  RegisterMask differing = 0;
  for (size_t reg = 0; reg < a.size(); ++reg) differing |= a.at(reg) != b.at(reg) ? 1U << reg : 0;
  return differing;
}

CallStart with_other_unknowns(CallStart input, const Call& call) {
  if (!call.pass) input.registers[kRax] = ~input.registers[kRax];
  if (call.vector_registers) return input;
  input.xmm.fill({kOtherVectorValue, kOtherVectorValue});
  if (call.pass) {
    WideRegisters other;
    other.legacy.xmm.fill(input.xmm.front());
    other.upper_halves.fill(input.xmm.front());
    input.region = region_start(call, other);
  }
  return input;
}

// Returns the first difference from production, in words.
std::optional<std::string> compare_end_registers(const runner::CallOutput& output,
                                                 const CheckedCall& checked) {
  const RegisterMask differing =
      differing_registers(output.registers, checked.at_end.general) & checked.end_mask;
  if (differing == 0) return std::nullopt;
  if ((differing & mask_of(kRsp)) != 0)
    return "comes to its end inside a call that it makes, which the sandbox cannot tell apart";
  const int reg = std::countr_zero(differing);
  return fmt::format("left {:#x} in {} where production left {:#x}", output.registers.at(reg),
                     kRegisterNames.at(reg), checked.at_end.general.at(reg));
}

// The bytes of a register that came back unchanged from both runs.
uint64_t untouched_bytes(uint64_t in1, uint64_t out1, uint64_t in2, uint64_t out2) {
  const uint64_t changed = (in1 ^ out1) | (in2 ^ out2);
  uint64_t untouched = 0;
  for (uint64_t byte = 0xff; byte != 0; byte <<= 8) {
    if ((changed & byte) == 0) untouched |= byte;
  }
  return untouched;
}

bool same_memory(const Outcome& a, const Outcome& b, AddressRange ignored) {
  return std::ranges::equal(a.written, b.written, [&](const auto& first, const auto& second) {
    const auto& [address, bytes] = first;
    if (address != second.first) return false;
    if (bytes == second.second) return true;
    for (uint64_t offset = 0; offset < kPageSize; ++offset) {
      if (bytes[offset] != second.second[offset] && !ignored.contains(address + offset))
        return false;
    }
    return true;
  });
}

bool same_results(const Outcome& a, const Outcome& b, const CheckedCall& checked) {
  if (b.failure) return false;
  const runner::CallFrame& first = a.frame;
  const runner::CallFrame& second = b.frame;
  if (checked.input.region) {
    return (differing_registers(first.output.registers, second.output.registers) &
            checked.end_mask) == 0 &&
           same_memory(a, b, checked.own_stack);
  }
  const uint64_t float_result = ~untouched_bytes(first.input.xmm[0][0], first.output.xmm[0][0],
                                                 second.input.xmm[0][0], second.output.xmm[0][0]);
  return ((first.output.rax ^ second.output.rax) & checked.return_mask[0]) == 0 &&
         ((first.output.rdx ^ second.output.rdx) & checked.return_mask[1]) == 0 &&
         ((first.output.xmm[0][0] ^ second.output.xmm[0][0]) & float_result) == 0 &&
         same_memory(a, b, checked.own_stack);
}

// Whether the call writes memory that is neither its own stack nor in a buffer. Storing a value
// that was there already counts: in a live capture, it may be there only because production's call
// stored it.
bool writes_long_lived_memory(const TracedTrial& traced, const Outcome& outcome) {
  const auto is_long_lived = [&](Address byte) {
    return !traced.own_stack.contains(byte) && !traced.trial.is_in_buffer(byte) &&
           outcome.written.contains(byte.page());
  };
  for (const Access& access : traced.trace.accesses) {
    if (access.writes && (is_long_lived(access.range.start) || is_long_lived(access.range.end - 1)))
      return true;
  }
  if (traced.trace.is_whole) return false;
  for (const auto& [address, after] : outcome.written) {
    const PageBytes& before = *traced.trial.pages().at(address).at_entry;
    for (uint64_t offset = 0; offset < kPageSize; ++offset) {
      if (before[offset] != after[offset] && is_long_lived(address + offset)) return true;
    }
  }
  return false;
}

// Nothing for a call whose system calls are production's, or that has no tape.
std::optional<Verdict> other_system_calls(const Outcome& outcome, const Outcome& other,
                                          const Call& call) {
  if (!outcome.played || call.origin == Origin::kSolved) return std::nullopt;
  if (outcome.frame.emulated_system_calls > 0)
    return Verdict{Status::kSyscall, "makes a system call that production's call did not"};
  return compare_system_calls(*call.tape, *outcome.played, other.played ? &*other.played : nullptr);
}

// Whatever differs between `outcome` and `other`, which may be the same run, is not compared.
void compare_with_production(const Trial& trial, const Outcome& outcome, const Outcome& other,
                             const Call& call, CheckedCall& checked) {
  Verdict& verdict = checked.verdict;
  ReturnRegisters& mask = checked.return_mask;
  if (((outcome.frame.output.rax ^ other.frame.output.rax) & mask[0]) != 0) mask[0] = 0;
  if (((outcome.frame.output.rdx ^ other.frame.output.rdx) & mask[1]) != 0) mask[1] = 0;
  checked.end_mask &=
      ~differing_registers(outcome.frame.output.registers, other.frame.output.registers);
  verdict = {.compared_return = (mask[0] | mask[1] | (checked.end_mask & ~mask_of(kRsp))) != 0,
             .wrote_long_lived = verdict.wrote_long_lived};

  if (call.origin == Origin::kEdited || call.verdict.status == Status::kRaced) {
    // Production's result does not apply, but later timed runs must still agree with this one.
    checked.returned = {outcome.frame.output.rax, outcome.frame.output.rdx};
    checked.at_end.general = outcome.frame.output.registers;
    verdict = call.origin != Origin::kEdited
                  ? call.verdict
                  : Verdict{Status::kUnchecked,
                            "an argument was changed, so production's result says nothing"};
    return;
  }
  if (const auto mismatch = other_system_calls(outcome, other, call)) {
    verdict = *mismatch;
    return;
  }
  std::optional<std::string> difference;
  const ReturnRegisters got = {outcome.frame.output.rax, outcome.frame.output.rdx};
  for (size_t i = 0; i < got.size() && !difference; ++i) {
    if (((got[i] ^ call.returned[i]) & mask[i]) == 0) continue;
    if (trial.memory().is_same_constant(call.returned[i], got[i])) {
      checked.returned[i] = got[i];
      checked.has_moved_pointers = true;
      continue;
    }
    difference = fmt::format("returned {:#x} where production returned {:#x}", got[i] & mask[i],
                             call.returned[i] & mask[i]);
  }
  if (call.pass) difference = compare_end_registers(outcome.frame.output, checked);
  if (!difference) {
    OutputComparison outputs = compare_outputs(trial, outcome, other, call, checked.own_stack);
    difference = outputs.difference;
    verdict.compared_bytes = outputs.compared_bytes;
    checked.outputs = std::move(outputs.outputs);
    checked.has_moved_pointers |= outputs.has_moved_pointers;
  }
  verdict.compared_bytes += outcome.played ? bytes_sent(*outcome.played) : 0;

  if (difference && verdict.wrote_long_lived && call.is_live()) {
    verdict.status = Status::kNeedsHold;
    verdict.detail = "changes long-lived data, which was read after the call: " + *difference;
  } else if (difference) {
    verdict.status = Status::kDiverged;
    verdict.detail = *difference;
  } else if (verdict.compared_return || verdict.compared_bytes > 0 ||
             outcome.frame.played.system_calls > 0) {
    verdict.status = Status::kVerified;
  } else {
    verdict.status = Status::kUnchecked;
    verdict.detail = call.pass ? "sets no general register, and changes nothing behind one"
                               : "returns no integer and changes nothing behind its arguments";
  }
}

bool may_take_vectors(const Function& function) {
  if (!function.signature || function.signature->is_variadic) return true;
  return std::ranges::any_of(function.signature->parameters, [](const Parameter& parameter) {
    return parameter.pieces.empty() ||
           std::ranges::count(parameter.pieces, Place::kVector, &Piece::place) > 0;
  });
}

// The registers xmm0 to xmm7 that the call reads before it writes them.
VectorMask vector_inputs(const Trace& trace) {
  VectorMask read = 0;
  VectorMask written = 0;
  trace.for_each_step([&](const TraceStep& step) {
    read |= step.traced.instruction.vector_reads & ~written;
    written |= step.traced.instruction.vector_writes;
  });
  return read;
}

VectorMask declared_vector_arguments(const Function& function) {
  VectorMask declared = 0;
  if (!function.signature) return declared;
  for (const Piece& piece : argument_pieces(*function.signature, Place::kVector))
    declared |= 1U << piece.where;
  return declared;
}

// Whether the call met denormal numbers. If production's MXCSR flushes them to zero, they cost
// nothing and count as zeroes. Otherwise each can cost a hundred cycles.
bool meets_denormals(const runner::CallOutput& output) {
  constexpr uint64_t kDenormalOperand = 1 << 1;
  constexpr uint64_t kUnderflow = 1 << 4;
  return (output.mxcsr & (kDenormalOperand | kUnderflow)) != 0;
}

bool has_made_up_memory(const Trial& trial) {
  return std::ranges::any_of(trial.pages(), [](const auto& each) {
    return each.second.is_made_up || each.second.fetched.absent != 0;
  });
}

std::optional<Address> absent_line_used(const TracedTrial& traced, const Outcome& outcome) {
  std::map<Address, LineMask> absent;
  for (const auto& [address, page] : traced.trial.pages()) {
    if (page.fetched.absent != 0) absent[address] = page.fetched.absent;
  }
  if (absent.empty()) return std::nullopt;
  const auto is_absent = [&](AddressRange range) {
    if (traced.own_stack.intersect(range) == range) return false;
    for (auto page = absent.lower_bound(range.start.page());
         page != absent.end() && page->first < range.end; ++page) {
      if ((lines_of(range.intersect(page_range(page->first))) & page->second) != 0) return true;
    }
    return false;
  };
  for (const Access& access : traced.trace.accesses) {
    if (is_absent(access.range)) return access.range.start;
  }
  for (const auto& [address, size, writes] : outcome.kernel_accesses) {
    if (is_absent({Address(address), Address(address + size)})) return Address(address);
  }
  // It may have done so after the trace ended.
  const bool is_unknown =
      !traced.trace.is_whole && (!outcome.failure || outcome.failure->status == Status::kTimeout);
  return is_unknown ? std::optional(absent.begin()->first) : std::nullopt;
}

std::optional<Address> made_up_memory_used(const TracedTrial& traced, const Outcome& outcome) {
  if (const auto address = absent_line_used(traced, outcome)) return address;
  for (const auto& [address, page] : traced.trial.pages()) {
    if (!page.is_made_up || address >= traced.own_stack.start) continue;
    for (const Access& access : traced.trace.accesses) {
      if (page_range(address).contains(access.range.start) &&
          !traced.own_stack.contains(access.range.start))
        return access.range.start;
    }
  }
  return std::nullopt;
}

ReplayedWork work_of(const Trace& trace, const CheckedCall& checked, uint64_t warm_ticks) {
  // Generous costs of a load from DRAM, a page walk and a misprediction. They are added up as if
  // none overlapped another.
  constexpr double kLineNs = 120;
  constexpr double kPageNs = 150;
  constexpr double kBlockNs = 10;
  const Footprint footprint = footprint_of(trace, checked, {});
  const std::unordered_set<const Block*> blocks(trace.blocks.begin(), trace.blocks.end());
  return {trace.instruction_count, static_cast<double>(warm_ticks) * ns_per_tick(),
          kLineNs * static_cast<double>(footprint.lines.size() + 1) +
              kPageNs * static_cast<double>(footprint.tlb_lines.size() + 1) +
              kBlockNs * static_cast<double>(blocks.size())};
}

void note_pages(const Trial& trial, const Outcome& outcome, CheckedCall& checked) {
  for (const auto& [address, page] : trial.pages()) {
    const auto after = outcome.written.find(address);
    const LineMask changed =
        after == outcome.written.end() ? 0 : differing_lines(*page.at_entry, after->second);
    checked.pages.push_back({.fetched = page.fetched,
                             .at_entry = page.at_entry,
                             .changed = changed,
                             .is_written = page.written});
  }
}

void note_touched_lines(const Trace& trace, const Outcome& outcome, CheckedCall& checked) {
  if (!trace.is_whole || outcome.frame.played.access_count > outcome.kernel_accesses.size()) return;
  for (NeededPage& page : checked.pages) {
    if ((page.fetched.protection & PROT_EXEC) == 0) page.touched = page.changed;
  }
  const auto touch = [&](AddressRange range) {
    auto page =
        std::ranges::lower_bound(checked.pages, range.start.page(), {},
                                 [](const NeededPage& each) { return each.fetched.address; });
    for (; page != checked.pages.end() && page->fetched.address < range.end; ++page)
      page->touched |= lines_of(range.intersect(page_range(page->fetched.address)));
  };
  for (const Access& access : trace.accesses) touch(access.range);
  for (const runner::KernelAccess& access : outcome.kernel_accesses)
    touch({Address(access.address), Address(access.address + access.size)});
}

// One call on its way to a verdict.
class CallCheck {
 public:
  CallCheck(Sandbox& sandbox, MemorySource& memory, const Function& function, const Call& call,
            CheckedCall& checked)
      : sandbox_(sandbox),
        memory_(memory),
        function_(function),
        call_(call),
        checked_(checked),
        trial_(sandbox, memory, call) {}

  // False if it has to be done again, since it has met more instructions that read the machine.
  bool run() {
    first_ = trial_.run(checked_.input, checked_.limit_ns);
    if (first_.played) checked_.played_header = first_.played->start;
    if (first_.failure) {
      note_pages(trial_, first_, checked_);
      checked_.verdict = judge_failure(*first_.failure);
    } else {
      judge_return();
    }
    return !has_new_traps_;
  }

 private:
  TracedTrial trace(const CallStart& input) {
    const Trace& trace = trial_.trace(input, checked_.limit_ns);
    checked_.own_stack = own_stack(trace, function_, call_.registers.stack_pointer());
    if (call_.tape) checked_.tape_sites = tape_sites(trace, trial_, stop_addresses(input));
    for (const auto& [site, how] : checked_.tape_sites)
      has_new_traps_ |= !how.trap.empty() && sandbox_.add_trap(memory_, site, how.trap);
    return {trial_, trace, checked_.own_stack};
  }

  Verdict judge_failure(const Verdict& failure) {
    const bool may_be_misled = failure.status == Status::kSyscall && call_.is_live();
    if (!may_be_misled && !call_.tape && !has_made_up_memory(trial_)) return failure;
    const TracedTrial traced = trace(checked_.input);
    if (const auto address = made_up_memory_used(traced, first_))
      return memory_.explain_missing(*address);
    if (!may_be_misled || !is_led_by_late_memory(traced)) return failure;
    return {Status::kNeedsHold,
            fmt::format("its replay {}, but memory that was read after the call led it there",
                        failure.detail)};
  }

  void judge_return() {
    const CallStart other_input = with_other_unknowns(checked_.input, call_);
    Outcome second = trial_.run(other_input, checked_.limit_ns);
    // The call could have overwritten the runner's copies of its inputs, so use our own.
    first_.frame.input = checked_.input;
    second.frame.input = other_input;
    // Even a declared result may be missing, if the compiler cloned the function for callers that
    // ignore it.
    checked_.return_mask =
        function_.return_mask.value_or(ReturnRegisters{call_.pass ? 0 : ~uint64_t{0}, 0});
    checked_.return_mask[0] &=
        ~untouched_bytes(checked_.input.registers[kRax], first_.frame.output.rax,
                         other_input.registers[kRax], second.frame.output.rax);
    checked_.emulates_system_calls = first_.frame.emulated_system_calls > 0;

    const TracedTrial traced = trace(checked_.input);
    note_pages(trial_, first_, checked_);
    Verdict& verdict = checked_.verdict;
    if (const auto address = made_up_memory_used(traced, first_)) {
      verdict = memory_.explain_missing(*address);
      return;
    }
    if (call_.pass) {
      region_use_ = use_of_registers(traced.trace);
      checked_.end_mask = region_use_.results | mask_of(kRsp);
    }
    if (region_use_.reads_avx512) {
      verdict = {Status::kNotCaptured, "starts with values in AVX-512 registers"};
      return;
    }
    verdict.wrote_long_lived = writes_long_lived_memory(traced, first_);
    checked_.instruction_count = traced.trace.instruction_count;
    note_touched_lines(traced.trace, first_, checked_);
    compare_with_production(trial_, first_, first_, call_, checked_);
    // A raced call's results are its own, but they too may vary.
    if (call_.tape && (!can_be_timed(verdict.status) || verdict.status == Status::kRaced))
      allow_for_clocks();
    if (call_.is_live() && can_be_timed(verdict.status)) judge_path(traced, second);
    if (call_.vector_registers) return;
    if (call_.is_live() && meets_denormals(first_.frame.output)) {
      verdict = {Status::kNeedsHold,
                 "computes with denormal numbers, whose cost and results depend on MXCSR, which "
                 "BPF cannot read"};
    } else if (may_take_vectors(function_) && takes_vectors(traced.trace, second)) {
      verdict = {Status::kNeedsHold, "takes floating-point arguments, which BPF cannot read"};
    }
  }

  // Production's clocks showed other times than the tape's do, and its random numbers were others.
  // So bytes that change with those are not compared.
  void allow_for_clocks() {
    CallStart input = checked_.input;
    input.clock_shift_ns = kOtherClockShiftNs;
    for (const int64_t step_ns : {kOtherClockStepNs, kClockStepNs}) {
      if (!sandbox_.is_running()) return;
      input.clock_step_ns = step_ns;
      const Outcome other = trial_.run(input, checked_.limit_ns);
      if (other.failure) continue;
      compare_with_production(trial_, first_, other, call_, checked_);
      break;
    }
    // A replay has to make the same runs.
    std::vector<NeededPage>& pages = checked_.pages;
    // They are not traced, so it is no longer known which lines are needed.
    checked_.are_all_runs_traced = false;
    auto known = pages.begin();
    for (const auto& [address, page] : trial_.pages()) {
      if (known == pages.end() || known->fetched.address != address)
        known = pages.insert(
            known,
            {.fetched = page.fetched, .at_entry = page.at_entry, .is_for_other_clock = true});
      ++known;
    }
  }

  // A live capture can give the right result by another path than production's.
  void judge_path(const TracedTrial& traced, const Outcome& second) {
    Verdict& verdict = checked_.verdict;
    if (verdict.wrote_long_lived &&
        follows_what_it_changes(traced, first_,
                                sandbox_.allocators().calls_in(traced.trace, memory_))) {
      verdict.status = Status::kNeedsHold;
      verdict.detail =
          "its path depends on long-lived data that it changes, which was read after the call";
    } else if (call_.origin == Origin::kSampled && traced.trace.is_whole && !second.failure &&
               !checked_.emulates_system_calls) {
      checked_.work = work_of(traced.trace, checked_, warm_ticks(second));
    }
  }

  // The call's time with all its pages mapped, as in the second run. If that run was interrupted,
  // another is made.
  uint64_t warm_ticks(const Outcome& second) {
    const auto ticks_of = [](const runner::CallOutput& output) {
      return output.end_ticks - output.start_ticks;
    };
    const uint64_t ticks = ticks_of(second.frame.output);
    if (second.frame.output.segment != 0 || !sandbox_.is_running()) return ticks;
    const Outcome again = trial_.run(checked_.input, checked_.limit_ns);
    return again.failure ? ticks : std::min(ticks, ticks_of(again.frame.output));
  }

  // Whether the call depends on SSE arguments. This may overwrite the trace.
  bool takes_vectors(const Trace& traced, const Outcome& second) {
    const VectorMask inputs = call_.is_live() ? vector_inputs(traced) : 0;
    if ((inputs & declared_vector_arguments(function_)) != 0) return true;
    if (!sandbox_.is_running()) return second.failure.has_value();
    // A call that reads a clock differs from run to run whatever its inputs. So blame the SSE
    // registers only if a repeat of the first run gives the first result.
    if (!same_results(first_, second, checked_))
      return same_results(first_, trial_.run(checked_.input, checked_.limit_ns), checked_);
    // Without types, a read of an SSE register may only be an instruction merging its result into
    // it. Count it as an argument only if another value changes the call's path or its accesses.
    if ((inputs == 0 && !region_use_.reads_vectors) || !traced.is_whole) return false;
    const std::vector<Access> accesses = traced.accesses;
    const uint64_t instruction_count = traced.instruction_count;
    const auto takes_same_path = [&](const CallStart& input) {
      const Trace& other = trial_.trace(input, checked_.limit_ns);
      return other.instruction_count == instruction_count && other.accesses == accesses;
    };
    return !takes_same_path(with_other_unknowns(checked_.input, call_)) &&
           takes_same_path(checked_.input);
  }

  Sandbox& sandbox_;
  MemorySource& memory_;
  const Function& function_;
  const Call& call_;
  CheckedCall& checked_;
  Trial trial_;
  Outcome first_;
  RegionUse region_use_;
  bool has_new_traps_ = false;
};

}  // namespace

CallStart input_of(const Call& call) {
  const VectorRegisters vectors = call.vector_registers.value_or(VectorRegisters{});
  return {{.registers = call.registers.general,
           .xmm = vectors.xmm,
           .mxcsr = vectors.mxcsr,
           .entry = call.entry.value(),
           .tls_base = call.thread.tls_base,
           .clock_step_ns = kClockStepNs},
          call.tape ? std::make_shared<const Bytes>(encode_tape(*call.tape)) : nullptr,
          call.pass ? region_start(call, call.pass->wide.value_or(WideRegisters())) : nullptr};
}

LineMask differing_lines(const PageBytes& a, const PageBytes& b) {
  LineMask lines = 0;
  for (uint64_t line = 0; line < kPageSize / kLineSize; ++line) {
    if (std::memcmp(&a[line * kLineSize], &b[line * kLineSize], kLineSize) != 0) {
      lines |= LineMask{1} << line;
    }
  }
  return lines;
}

bool CheckedCall::returned_rightly(const runner::CallOutput& output) const {
  return ((output.rax ^ returned[0]) & return_mask[0]) == 0 &&
         ((output.rdx ^ returned[1]) & return_mask[1]) == 0 &&
         (differing_registers(output.registers, at_end.general) & end_mask) == 0;
}

CheckedCall check_call(Sandbox& sandbox, MemorySource& memory, const Function& function,
                       const Call& call) {
  CheckedCall checked;
  checked.input = input_of(call);
  checked.returned = call.returned;
  checked.limit_ns = time_limit_ns(call);
  if (!RunnerProcess::can_map(page_range(call.entry.page())) ||
      call.thread.tls_base > runner::kUserSpaceEnd || checked.input.mxcsr > 0xffff) {
    checked.verdict = {Status::kFault, "its entry state is impossible"};
    return checked;
  }
  if (call.pass) checked.at_end = call.pass->at_end;
  if (auto obstacle = sandbox.set_stops(memory, checked.input)) {
    checked.verdict = std::move(*obstacle);
    return checked;
  }
  const CheckedCall unchecked = checked;
  if (!CallCheck(sandbox, memory, function, call, checked).run())
    CallCheck(sandbox, memory, function, call, checked = unchecked).run();
  return checked;
}

}  // namespace microflow
