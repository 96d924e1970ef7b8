#include "explore/inputs/path_runner.h"

#include "base/clock.h"
#include "sandbox/verification.h"

namespace microflow {
namespace {

constexpr int64_t kTracedLimitNs = 100 * kMillisecond;
// Pages that earlier inputs wrote are restored before each run, so start afresh when this many
// extra pages have accumulated.
constexpr size_t kMostPagesKept = 256;

}  // namespace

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
  if (!trial_ || !sandbox_.is_running() || seed_number_ != seed.number ||
      trial_->pages().size() > seed.call.pages.size() + kMostPagesKept) {
    trial_.reset();
    seed_number_ = seed.number;
    call_ = seed.call;
  }
  seed.apply(input, call_);
  trial_ ? trial_->lay_buffers_again() : void(trial_.emplace(sandbox_, program_, call_));
  untouched_pages_.clear();
}

const NativeRun& PathRunner::run(const Seed& seed, const Input& input) {
  prepare(seed, input);
  const Outcome outcome = trial_->run_traced(input_of(call_), kTracedLimitNs);
  run_ = {outcome.failure,
          outcome.is_cut,
          {outcome.frame.output.rax, outcome.frame.output.rdx},
          sandbox_.log().words(),
          sandbox_.log().instruction_count()};
  return run_;
}

}  // namespace microflow
