#include "explore/path_runner.h"

#include <csignal>

#include "base/clock.h"
#include "base/error.h"
#include "replay/vdso.h"
#include "replay/verification.h"

namespace microflow {
namespace {

// Past its end there is nothing, so a call that logs too much faults there.
constexpr AddressRange kValueLog{BlockCopier::kEnd,
                                 BlockCopier::kEnd + PathRunner::kMaxLogWords* kWord};
constexpr int64_t kTracedLimitNs = 100 * kMillisecond;
// Those that earlier inputs wrote are restored before each run.
constexpr size_t kMostPagesKept = 256;

}  // namespace

ByteView PathRunner::code_at(Address address) {
  const Address own = sandbox_->runner().vdso_address();
  if (address - own < own_vdso().size()) return own_vdso().subspan(address - own);
  const auto image = program_.code_at(address);
  ByteView bytes = image ? image->bytes : ByteView();
  if (image && image->is_vdso) {
    if (redirected_vdso_.empty()) redirected_vdso_ = redirect_vdso(bytes, own);
    bytes = redirected_vdso_;
  }
  if (!image || address - image->range.start >= bytes.size())
    fail("goes to {}, where there is no object's code", address.hex());
  return bytes.subspan(address - image->range.start);
}

const PageBytes* PathRunner::page_at(Address page) {
  if (const auto touched = trial_->pages().find(page); touched != trial_->pages().end())
    return touched->second.at_entry.get();
  // Constants may lie among the code.
  if (const auto image = program_.code_at(page);
      image && image->bytes.size() >= page - image->range.start + kPageSize)
    return reinterpret_cast<const PageBytes*>(&image->bytes[page - image->range.start]);
  const auto fetched = program_.page_at(page);
  return fetched ? untouched_pages_.emplace_back(with_buffers(*fetched, call_.buffers)).get()
                 : nullptr;
}

void PathRunner::prepare(const Seed& seed, const Input& input) {
  if (std::exchange(is_spoilt_, false) || !sandbox_ || !sandbox_->is_running()) {
    trial_.reset();
    redirected_vdso_.clear();
    RunnerProcess& runner = sandbox_.emplace().runner();
    copier_.emplace(
        runner, [this](Address address) { return code_at(address); }, detail_);
    runner.map(kValueLog);
  }
  if (!trial_ || seed_number_ != seed.number ||
      trial_->pages().size() > seed.call.pages.size() + kMostPagesKept) {
    trial_.reset();
    seed_number_ = seed.number;
    call_ = seed.call;
  }
  seed.apply(input, call_);
  trial_ ? trial_->lay_buffers_again() : void(trial_.emplace(*sandbox_, program_, call_));
  untouched_pages_.clear();
  sandbox_->runner().write(BlockCopier::kLogPointer, bytes_of(kValueLog.start));
  sandbox_->runner().write(BlockCopier::kCounter, bytes_of(uint64_t{0}));
}

bool PathRunner::serve(const runner::Trap& trap) {
  run_.is_cut = trap.is_page_fault != 0 && Address(trap.address).page() == kValueLog.end;
  return trap.signal == SIGTRAP && copier_->link(Address(trap.instruction));
}

void PathRunner::read_log() {
  RunnerProcess& runner = sandbox_->runner();
  if (!runner.has_room(3, 2 * kPageSize)) runner.flush();
  const auto pointer = runner.read({BlockCopier::kLogPointer, BlockCopier::kLogPointer + kWord});
  const auto counter = runner.read({BlockCopier::kCounter, BlockCopier::kCounter + kWord});
  // Most logs come whole with the first reply.
  RunnerProcess::Slot part = runner.read(page_range(kValueLog.start));
  runner.flush();
  run_.instruction_count = load<uint64_t>(runner.bytes(counter)).value();
  const uint64_t size =
      std::min(load<Address>(runner.bytes(pointer)).value() - kValueLog.start, kValueLog.size());
  run_.log.resize(size / kWord);
  for (uint64_t done = 0; done < run_.log.size();) {
    const uint64_t count = std::min(part.size / kWord, run_.log.size() - done);
    std::memcpy(&run_.log[done], runner.bytes(part).data(), count * kWord);
    done += count;
    if (done == run_.log.size()) break;
    const Address next = kValueLog.start + done * kWord;
    part = runner.read({next, std::min(next + 64 * kPageSize, kValueLog.start + size)});
    runner.flush();
  }
}

const NativeRun& PathRunner::run(const Seed& seed, const Input& input) {
  prepare(seed, input);
  run_ = {};
  try {
    runner::CallInput state = input_of(call_);
    state.entry = copier_->copy_of(call_.entry).value();
    const Outcome outcome = trial_->run(state, kTracedLimitNs,
                                        [this](const runner::Trap& trap) { return serve(trap); });
    if (!run_.is_cut) run_.failure = outcome.failure;
    run_.returned = {outcome.frame.output.rax, outcome.frame.output.rdx};
  } catch (const Error& error) {
    // The copier has begun a block that it cannot finish.
    is_spoilt_ = true;
    run_.failure = {Status::kFault, error.what()};
  }
  if (sandbox_->is_running()) read_log();
  return run_;
}

}  // namespace microflow
