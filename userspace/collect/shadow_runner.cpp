#include "collect/shadow_runner.h"

#include <sched.h>

#include <atomic>

#include "base/clock.h"
#include "base/cpu_set.h"
#include "replay/verification.h"

namespace microflow {
namespace {

uint64_t next_space_number() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

// Each fault is a round trip, which is several times cheaper within one CPU.
class SharedCpu {
 public:
  explicit SharedCpu(Sandbox& sandbox) { sandbox.runner().move_to_cpu(cpu_); }

 private:
  int cpu_ = ::sched_getcpu();
  ScopedPin pin_{cpu_};
};

}  // namespace

ShadowRunner::ShadowRunner(std::shared_ptr<const Process> process) : process_(std::move(process)) {
  start_new_space();
}

void ShadowRunner::start_new_space() {
  space_ = {next_space_number(), process_->pid(), process_->executable()};
  memory_ = std::make_unique<LiveMemory>(process_);
  rest();
}

bool ShadowRunner::begin_call() {
  if (memory_->begin_call()) return true;
  if (process_->has_exited() || !ProgramImage(*process_).is_current()) return false;
  if (!memory_->is_same_program()) program_began_ns_ = monotonic_ns();
  start_new_space();
  return memory_->begin_call();
}

void ShadowRunner::fetch_constants(Sample& sample) {
  for (Buffer& buffer : sample.call.buffers) {
    const Address end = buffer.address + sample.wishes.at(buffer.slot).size;
    for (Address next = buffer.range().end; next < end; next = buffer.range().end) {
      Bytes bytes(std::min(end - next, kPageSize - next.page_offset()));
      if (!memory_->is_constant(next) || !process_->read(next, bytes)) break;
      buffer.at_entry.insert(buffer.at_entry.end(), bytes.begin(), bytes.end());
    }
  }
}

void ShadowRunner::prepare(Address entry) {
  if (!begin_call()) return;
  RunnerProcess& runner = sandbox_->runner();
  const auto code = memory_->code_at(entry);
  if (code && sandbox_->load_code_at(*code, entry)) runner.flush();
}

void ShadowRunner::fetch_pages(Call& call) {
  const SharedCpu cpu(*sandbox_);
  memory_->allow_new_mappings();
  call.pages = find_pages(*sandbox_, *memory_, call);
}

void ShadowRunner::run(const Function& function, Call& call) {
  // A held call has its pages already.
  if ((!begin_call() || call.start_ns < program_began_ns_) && call.pages.empty()) {
    call.verdict = {Status::kNotCaptured, kProgramEnded};
    return;
  }
  const SharedCpu cpu(*sandbox_);
  const CheckedCall checked = check_call(*sandbox_, *memory_, function, call);
  call.verdict = checked.verdict;
  call.pages.clear();
  for (const NeededPage& page : checked.pages) call.pages.push_back(page.fetched);
}

}  // namespace microflow
