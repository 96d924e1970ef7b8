#include "replay/call_tracer.h"

#include <sys/mman.h>

#include <algorithm>
#include <csignal>

#include "base/clock.h"
#include "base/error.h"
#include "replay/trap.h"

namespace microflow {
namespace {

using Ending = RunnerProcess::Ending;

constexpr size_t kLongestInstruction = 15;
static_assert((BlockCopier::kEnd + TraceLimit::kMostWords * kWord).value() <
              runner::kSharedAddress);

}  // namespace

CallTracer::CallTracer(const Workload& workload, TraceDetail detail, TraceLimit limit)
    : workload_(workload),
      detail_(detail),
      most_instructions_(limit.instructions),
      log_range_{BlockCopier::kEnd, BlockCopier::kEnd + limit.words * kWord} {}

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
    copier_.emplace(
        memory_->runner(), [this](Address address) { return code_at(address); }, detail_);
    memory_->runner().map(log_range_);
  }
  memory_->restore(call, memory_->writes_before(call));
  trace_.blocks.clear();
  trace_.accesses.clear();
  trace_.instruction_count = 0;
}

void CallTracer::read_log(Address end) {
  RunnerProcess& runner = memory_->runner();
  if (end < log_range_.start || end > log_range_.end + kPageSize)
    fail("it overwrites the tracer's own memory");
  log_.resize((std::min(end, log_range_.end) - log_range_.start) / kWord);
  for (size_t done = 0; done < log_.size();) {
    // Small enough to stay in the caches.
    const size_t count = std::min<size_t>(log_.size() - done, 32 << 10);
    const RunnerProcess::Slot slot =
        runner.read({log_range_.start + done * kWord, log_range_.start + (done + count) * kWord});
    runner.flush();
    std::memcpy(&log_[done], runner.bytes(slot).data(), count * kWord);
    done += count;
  }
}

uint64_t CallTracer::take_count() {
  RunnerProcess& runner = memory_->runner();
  const RunnerProcess::Slot slot =
      runner.read({BlockCopier::kCounter, BlockCopier::kCounter + kWord});
  runner.flush();
  const uint64_t count = load<uint64_t>(runner.bytes(slot)).value();
  runner.write(BlockCopier::kCounter, bytes_of(uint64_t{0}));
  return count;
}

std::vector<uint64_t>& CallTracer::run(const CheckedCall& call, Address entry) {
  constexpr int64_t kLimitNs = 30 * kSecond;
  constexpr AddressRange kPointer{BlockCopier::kLogPointer, BlockCopier::kLogPointer + kWord};
  const AddressRange first_page{log_range_.start, log_range_.start + kPageSize};
  RunnerProcess& runner = memory_->runner();
  runner.write(kPointer.start, bytes_of(log_range_.start));
  runner::CallInput input = call.input;
  input.entry = entry.value();
  for (bool is_first = true;; is_first = false) {
    if (!runner.has_room(3, 2 * kPageSize)) runner.flush();
    const RunnerProcess::Slot slot = is_first ? runner.call(input) : runner.resume();
    const RunnerProcess::Slot end = runner.read(kPointer);
    const RunnerProcess::Slot start = runner.read(first_page);
    const auto result = runner.submit(std::min(kLimitNs, 100 * call.limit_ns));
    const runner::CallFrame frame = runner.frame(slot);
    if (result.ending == Ending::kDone) {
      if (!call.returned_rightly(frame.output)) fail("it gives another result when it is traced");
      const auto log_end = load<Address>(runner.bytes(end)).value();
      // Most logs have come with the reply.
      if (first_page.contains(log_end)) {
        log_.resize((log_end - log_range_.start) / kWord);
        std::memcpy(log_.data(), runner.bytes(start).data(), log_.size() * kWord);
      } else {
        read_log(log_end);
      }
      trace_.is_whole = is_clean_ = true;
      return log_;
    }
    if (result.ending != Ending::kTrapped)
      fail("it {}", describe_failed_batch(result, kLimitNs).detail);
    if (frame.trap.is_page_fault != 0 && Address(frame.trap.address).page() == log_range_.end) {
      read_log(log_range_.end);
      // It may have changed lines that it would later have changed back.
      memory_->forget(call);
      trace_.is_whole = false;
      is_clean_ = true;
      return log_;
    }
    if (frame.trap.signal != SIGTRAP || !copier_->link(Address(frame.trap.instruction))) {
      fail("{}", describe_trap(frame.trap, *workload_.memory).detail);
    }
  }
}

const Trace& CallTracer::trace(const CheckedCall& call) {
  start(call);
  std::span<const uint64_t> log = run(call, copier_->copy_of(Address(call.input.entry)));
  if (detail_ == TraceDetail::kCount) trace_.instruction_count = take_count();
  while (!log.empty()) {
    if (trace_.instruction_count >= most_instructions_) {
      trace_.is_whole = false;
      break;
    }
    const Block* block = copier_->block(log.front());
    if (block == nullptr) fail("it overwrites the tracer's own memory");
    log = log.subspan(1);
    auto step = static_cast<uint32_t>(trace_.instruction_count);
    for (const TracedInstruction& traced : *block) {
      if (!traced.operands.empty() && detail_ == TraceDetail::kAccesses) {
        const size_t words = traced.words_logged();
        if (words > log.size()) return trace_;
        trace_.add_accesses(traced, step, log.first(words), call.input.tls_base);
        log = log.subspan(words);
      }
      ++step;
    }
    trace_.blocks.push_back(block);
    trace_.instruction_count += block->size();
  }
  return trace_;
}

const Trace& CallTracer::step(const CheckedCall& call) {
  start(call);
  const std::vector<uint64_t>& log = run(call, copier_->stepper_for(Address(call.input.entry)));
  std::vector<runner::SteppedInstruction> steps(log.size() * kWord /
                                                sizeof(runner::SteppedInstruction));
  std::memcpy(steps.data(), log.data(), steps.size() * sizeof(runner::SteppedInstruction));
  // The last is the runner's own, and gives only the registers.
  for (size_t index = 0; index + 1 < steps.size(); ++index) {
    const runner::SteppedInstruction& before = steps[index];
    Block& block = single_steps_[before.address];
    if (block.empty()) block.emplace_back(code_at(Address(before.address)), before.address);
    const TracedInstruction& traced = block.front();
    // The flag traps after each repetition.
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
