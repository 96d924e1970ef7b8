#include "sandbox/call_tracer.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "sandbox/process/call_loop.h"
#include "sandbox/process/region_stops.h"
#include "sandbox/process/trap.h"

namespace microflow {
namespace {

using Ending = RunnerProcess::Ending;

constexpr size_t kLongestInstruction = 15;

}  // namespace

CallTracer::CallTracer(const Workload& workload, TraceDetail detail, TraceLimit limit)
    : workload_(workload), detail_(detail), limit_(limit) {}

// Code is read from the runner, which has the vDSO too.
ByteView CallTracer::code_at(Address address) {
  const auto read_page = [&](Address page, Bytes& into) {
    RunnerProcess& runner = memory_->runner();
    const RunnerProcess::Slot slot = runner.read(page_range(page));
    if (runner.submit(kSecond).ending != Ending::kDone)
      fail("it goes to {}, where there is no code", address.hex());
    into.insert(into.end(), runner.bytes(slot).begin(), runner.bytes(slot).end());
  };
  Bytes& bytes = code_[address.page()];
  if (bytes.empty()) read_page(address.page(), bytes);
  const auto rest = [&] { return ByteView(bytes).subspan(address.page_offset()); };
  if (rest().size() < kLongestInstruction && !decode(rest(), address.value()))
    read_page(address.page() + kPageSize, bytes);
  return rest();
}

void CallTracer::start(const CheckedCall& call) {
  const auto is_code = [](const NeededPage& page) {
    return (page.fetched.protection & PROT_EXEC) != 0;
  };
  // Generated code may differ from one call to the next.
  const bool has_generated_code = std::ranges::any_of(call.pages, is_code);
  const bool is_new = !std::exchange(is_clean_, false);
  if (is_new) memory_.emplace(workload_);
  if (is_new || has_generated_code) {
    code_.clear();
    single_steps_.clear();
    log_.emplace(
        memory_->runner(), [this](Address address) { return code_at(address); }, detail_, limit_);
    log_->copier().stop_at(stop_addresses(call.input));
  }
  memory_->restore(call, memory_->writes_before(call));
  log_->clear();
}

bool CallTracer::run(const CheckedCall& call, Address entry) {
  constexpr int64_t kLimitNs = 30 * kSecond;
  RunnerProcess& runner = memory_->runner();
  CallStart input = call.input;
  input.entry = entry.value();
  bool is_cut = false;
  const CallEnd end = run_call(runner, input, std::min(kLimitNs, 100 * call.limit_ns),
                               [&](const runner::Trap& trap) -> std::optional<Verdict> {
                                 is_cut = log_->is_overflow(trap);
                                 if (is_cut) return Verdict();
                                 if (log_->serve(trap)) return std::nullopt;
                                 return describe_trap(trap, *workload_.memory);
                               });
  if (end.failure && !is_cut) fail("{}", end.failure->detail);
  if (!is_cut && !call.returned_rightly(end.frame.output))
    fail("it gives another result when it is traced");
  log_->fetch();
  // A call that was cut short may have changed lines that a whole run would have changed back.
  if (is_cut) memory_->forget(call);
  is_clean_ = true;
  return !is_cut;
}

uint64_t CallTracer::instruction_count(const CheckedCall& call) {
  if (trace_.is_whole) return trace_.instruction_count;
  return CallTracer(workload_, TraceDetail::kCount).trace(call).instruction_count;
}

const Trace& CallTracer::trace(const CheckedCall& call) {
  start(call);
  const bool is_whole = run(call, log_->copier().copy_of(Address(call.input.entry)));
  log_->decode(call.input.tls_base, is_whole, trace_);
  return trace_;
}

const Trace& CallTracer::step(const CheckedCall& call) {
  start(call);
  trace_.clear();
  trace_.is_whole = run(call, log_->copier().stepper_for(Address(call.input.entry)));
  const std::vector<uint64_t>& log = log_->words();
  std::vector<runner::SteppedInstruction> steps(log.size() * kWord /
                                                sizeof(runner::SteppedInstruction));
  std::memcpy(steps.data(), log.data(), steps.size() * sizeof(runner::SteppedInstruction));
  // The last instruction is the runner's own. It only supplies the registers after the call's last.
  for (size_t index = 0; index + 1 < steps.size(); ++index) {
    const runner::SteppedInstruction& before = steps[index];
    Block& block = single_steps_[before.address];
    if (block.empty()) block.emplace_back(code_at(Address(before.address)), before.address);
    const TracedInstruction& traced = block.front();
    // A `rep` instruction traps after each repetition.
    while (traced.is_repeated && index + 2 < steps.size() &&
           steps[index + 1].address == before.address)
      ++index;
    std::vector<uint64_t> logged;
    for (uint8_t reg = 0; reg < kRegisterCount; ++reg) {
      if ((traced.registers >> reg & 1) != 0) logged.push_back(before.registers.at(reg));
    }
    if (traced.is_repeated)
      logged.insert(logged.end(),
                    {steps[index + 1].registers[kRsi], steps[index + 1].registers[kRdi]});
    if (traced.wide_registers.empty())
      trace_.add_accesses(traced, trace_.instruction_count, logged, call.input.tls_base);
    trace_.blocks.push_back(&block);
    ++trace_.instruction_count;
  }
  return trace_;
}

}  // namespace microflow
