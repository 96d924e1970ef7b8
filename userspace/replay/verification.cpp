#include "replay/verification.h"

#include <algorithm>
#include <set>

#include "base/clock.h"
#include "base/error.h"

namespace microflow {
namespace {

// 123456.79 both as a double and as a float, with no zero byte.
constexpr uint64_t kOtherVectorValue = 0x40fe240c'47f12065;

// How much memory around rsp is taken for the thread's stack.
constexpr uint64_t kStackBelow = 256 << 10;
constexpr uint64_t kStackAbove = 64 << 10;

int64_t time_limit_ns(const Call& call) {
  const int64_t latency = std::clamp<int64_t>(call.raw_latency_ns.value_or(0), 0, kSecond);
  return std::max(100 * kMillisecond, 10 * latency);
}

runner::CallInput with_other_unknowns(runner::CallInput input, const Call& call) {
  input.registers[kRax] = ~input.registers[kRax];
  if (!call.vector_registers) input.xmm.fill({kOtherVectorValue, kOtherVectorValue});
  return input;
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

// The call's own frames and its return address, which are dead once it returns.
AddressRange scratch_stack(const Call& call) {
  const Address top = call.registers.stack_pointer();
  return {top - std::min(top.value(), kStackBelow), top + sizeof(uint64_t)};
}

AddressRange thread_stack(const Call& call) {
  return {scratch_stack(call).start, call.registers.stack_pointer() + kStackAbove};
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

bool same_results(const Outcome& a, const Outcome& b, const CheckedCall& checked,
                  const Call& call) {
  if (b.failure) return false;
  const runner::CallFrame& first = a.frame;
  const runner::CallFrame& second = b.frame;
  const uint64_t float_result = ~untouched_bytes(first.input.xmm[0][0], first.output.xmm[0][0],
                                                 second.input.xmm[0][0], second.output.xmm[0][0]);
  return ((first.output.rax ^ second.output.rax) & checked.return_mask[0]) == 0 &&
         ((first.output.rdx ^ second.output.rdx) & checked.return_mask[1]) == 0 &&
         ((first.output.xmm[0][0] ^ second.output.xmm[0][0]) & float_result) == 0 &&
         same_memory(a, b, scratch_stack(call));
}

bool writes_long_lived_memory(const Trial& trial, const Outcome& outcome, const Call& call) {
  const auto in_buffer = [&](AddressRange range) {
    return std::ranges::any_of(call.buffers,
                               [&](const Buffer& b) { return b.range().overlaps(range); });
  };
  for (const auto& [address, after] : outcome.written) {
    if (thread_stack(call).overlaps(page_range(address))) continue;
    if (!in_buffer(page_range(address))) return true;
    const PageBytes& before = *trial.pages().at(address).at_entry;
    for (uint64_t offset = 0; offset < kPageSize; ++offset) {
      const Address byte = address + offset;
      if (before[offset] != after[offset] && !in_buffer({byte, byte + 1})) return true;
    }
  }
  return false;
}

// Compares the bytes behind pointer arguments with what production left there.
class OutputCheck {
 public:
  OutputCheck(const Trial& trial, const Outcome& outcome, const Call& call)
      : trial_(trial), outcome_(outcome), call_(call) {}

  // Returns the first difference, in words.
  std::optional<std::string> compare(const Buffer& buffer, const Bytes& in_production) {
    ExpectedBytes expected;
    size_t expected_size = 0;
    for (size_t i = 0; i < std::min(buffer.at_entry.size(), in_production.size()); ++i) {
      const Address address = buffer.address + i;
      const uint8_t before = buffer.at_entry[i];
      const uint8_t after = byte_after(address).value_or(before);
      if (!expected.bytes.empty()) expected.bytes.push_back(after);
      if ((after == before && in_production[i] == before) || !is_ours(address)) {
        continue;
      }
      if (after != in_production[i] && !is_in_moved_pointer(address, buffer, in_production)) {
        return fmt::format("left {:#04x} at {} where production left {:#04x}", after, address.hex(),
                           in_production[i]);
      }
      if (expected.bytes.empty()) expected = {address, {after}};
      expected_size = expected.bytes.size();
      compared_.insert(address);
    }
    expected.bytes.resize(expected_size);
    if (expected_size > 0) outputs_.push_back(std::move(expected));
    return std::nullopt;
  }

  uint64_t compared_bytes() const { return compared_.size(); }
  const std::vector<ExpectedBytes>& outputs() const { return outputs_; }
  bool has_moved_pointers() const { return has_moved_pointers_; }

 private:
  std::optional<uint8_t> byte_after(Address address) const {
    const auto page = outcome_.written.find(address.page());
    if (page == outcome_.written.end()) return std::nullopt;
    return page->second[address.page_offset()];
  }

  bool is_in_moved_pointer(Address address, const Buffer& buffer, const Bytes& in_production) {
    const Address word(address.value() / kWord * kWord);
    const auto page = outcome_.written.find(word.page());
    const auto wanted = load<uint64_t>(in_production, word - buffer.address);
    const bool is_moved =
        page != outcome_.written.end() && wanted &&
        trial_.memory().is_same_constant(
            *wanted, load<uint64_t>(page->second, word.page_offset()).value_or(0));
    has_moved_pointers_ |= is_moved;
    return is_moved;
  }

  // Whether a changed byte is this call's business. A buffer's length is often a guess, and other
  // threads may change whatever lies next to the real object.
  bool is_ours(Address address) const {
    const auto page = trial_.pages().find(address.page());
    if (page == trial_.pages().end() || scratch_stack(call_).contains(address)) return false;
    if (call_.single_threaded) return true;
    const auto after = outcome_.written.find(address.page());
    if (after == outcome_.written.end()) return false;
    // A line that the call changed. Its own return address does not count, and neither does a
    // difference between two buffers that were copied a moment apart.
    const uint64_t line = address.page_offset() / kLineSize * kLineSize;
    for (uint64_t offset = line; offset < line + kLineSize; ++offset) {
      if ((*page->second.at_entry)[offset] != after->second[offset] &&
          !scratch_stack(call_).contains(address.page() + offset))
        return true;
    }
    return false;
  }

  const Trial& trial_;
  const Outcome& outcome_;
  const Call& call_;
  std::set<Address> compared_;
  std::vector<ExpectedBytes> outputs_;
  bool has_moved_pointers_ = false;
};

void compare_with_production(const Trial& trial, const Outcome& outcome, const Call& call,
                             CheckedCall& checked) {
  Verdict& verdict = checked.verdict;
  const ReturnRegisters& mask = checked.return_mask;
  verdict.compared_return = (mask[0] | mask[1]) != 0;
  verdict.wrote_long_lived = writes_long_lived_memory(trial, outcome, call);

  if (call.origin == Origin::kEdited) {
    // Timings still have to agree with this run.
    checked.returned = {outcome.frame.output.rax, outcome.frame.output.rdx};
    verdict = {Status::kUnchecked, "an argument was changed, so production's result says nothing"};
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
  OutputCheck outputs(trial, outcome, call);
  for (const Buffer& buffer : call.buffers) {
    if (!difference && buffer.at_exit) difference = outputs.compare(buffer, *buffer.at_exit);
  }
  verdict.compared_bytes = outputs.compared_bytes();
  checked.outputs = outputs.outputs();
  checked.has_moved_pointers |= outputs.has_moved_pointers();

  if (difference && verdict.wrote_long_lived && call.origin != Origin::kHeld) {
    verdict.status = Status::kNeedsHold;
    verdict.detail = "changes long-lived data, which was read after the call: " + *difference;
  } else if (difference) {
    verdict.status = Status::kDiverged;
    verdict.detail = *difference;
  } else if (verdict.compared_return || verdict.compared_bytes > 0) {
    verdict.status = Status::kVerified;
  } else {
    verdict.status = Status::kUnchecked;
    verdict.detail = "returns no integer and changes nothing behind its arguments";
  }
}

bool may_take_vectors(const Function& function) {
  if (!function.signature || function.signature->is_variadic) return true;
  return std::ranges::any_of(function.signature->parameters, [](const Parameter& parameter) {
    return parameter.pieces.empty() ||
           std::ranges::count(parameter.pieces, Place::kVector, &Piece::place) > 0;
  });
}

// Returns the first run.
Outcome run_and_judge(Trial& trial, Sandbox& sandbox, const Function& function, const Call& call,
                      CheckedCall& checked) {
  Outcome first = trial.run(checked.input, checked.limit_ns);
  if (first.failure) {
    checked.verdict = *first.failure;
    return first;
  }
  const RunnerProcess& runner = sandbox.runner();
  const runner::CallInput other_input = with_other_unknowns(checked.input, call);
  Outcome second = trial.run(other_input, checked.limit_ns);
  // The runner's copies of the inputs are not to be trusted.
  first.frame.input = checked.input;
  second.frame.input = other_input;
  // Even a declared result may be missing, from a clone whose callers do not use it.
  checked.return_mask = function.return_mask.value_or(ReturnRegisters{~uint64_t{0}, 0});
  checked.return_mask[0] &= ~untouched_bytes(checked.input.registers[kRax], first.frame.output.rax,
                                             other_input.registers[kRax], second.frame.output.rax);
  checked.emulates_system_calls = first.frame.emulated_system_calls > 0;

  // A call that reads a clock differs from run to run whatever its inputs, so ask a third time.
  if (!call.vector_registers && may_take_vectors(function) &&
      !same_results(first, second, checked, call) &&
      (!runner.alive() ||
       same_results(first, trial.run(checked.input, checked.limit_ns), checked, call))) {
    checked.verdict = {Status::kNeedsHold, "takes floating-point arguments, which BPF cannot read"};
  } else {
    compare_with_production(trial, first, call, checked);
  }
  return first;
}

}  // namespace

runner::CallInput input_of(const Call& call) {
  const VectorRegisters vectors = call.vector_registers.value_or(VectorRegisters{});
  return {call.registers.general, vectors.xmm,          vectors.mxcsr,
          call.entry.value(),     call.thread.tls_base, 0};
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
         ((output.rdx ^ returned[1]) & return_mask[1]) == 0;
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
  Trial trial(sandbox, memory, call);
  const Outcome outcome = run_and_judge(trial, sandbox, function, call, checked);
  for (const auto& [address, page] : trial.pages()) {
    const auto after = outcome.written.find(address);
    const LineMask changed =
        after == outcome.written.end() ? 0 : differing_lines(*page.at_entry, after->second);
    checked.pages.push_back({page.fetched, page.at_entry, changed});
  }
  return checked;
}

}  // namespace microflow
