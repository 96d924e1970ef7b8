#include "record/capture/sink.h"

#include <unistd.h>

#include "base/clock.h"

namespace microflow {
namespace {

constexpr size_t kMostPagesWaiting = 2048;
constexpr std::chrono::milliseconds kSinkPollPeriod(10);

}  // namespace

void Sink::start() {
  writer_.publish();
  writer_.database().on_locked([] { return false; });
  worker_.emplace([this](const std::stop_token& stop) { serve(stop); });
}

void Sink::stop() {
  if (!worker_) return;
  wait_for_jobs();
  worker_->stop();
  worker_.reset();
}

void Sink::post(Job job, size_t pages) {
  if (!worker_) return job(writer_);
  posted_.push_back(std::move(job));
  posted_pages_ += 1 + pages;
}

void Sink::flush() {
  if (posted_.empty()) return;
  const std::scoped_lock lock(mutex_);
  for (Job& job : std::exchange(posted_, {})) jobs_.push_back(std::move(job));
  queued_pages_ += std::exchange(posted_pages_, 0);
  changed_.notify_all();
}

bool Sink::is_full() {
  if (worker_) worker_->rethrow_failure();
  const std::scoped_lock lock(mutex_);
  return queued_pages_ >= kMostPagesWaiting;
}

void Sink::wait_for_jobs() {
  flush();
  std::unique_lock lock(mutex_);
  const auto is_idle = [&] { return jobs_.empty() && !is_busy_; };
  while (worker_ && !changed_.wait_for(lock, kSinkPollPeriod, is_idle)) worker_->rethrow_failure();
}

void Sink::commit_soon() {
  post([this](RecordingWriter&) { wants_commit_ = true; });
}

int64_t Sink::blocked_ns() {
  const std::scoped_lock lock(mutex_);
  return blocked_since_ns_ ? monotonic_ns() - *blocked_since_ns_ : 0;
}

void Sink::set_cpus(const CpuSet& cpus) {
  if (const pid_t thread = thread_id_; thread != 0) try_set_affinity(thread, cpus);
}

void Sink::serve(const std::stop_token& stop) {
  thread_id_ = ::gettid();
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    const auto has_jobs = [&] { return !jobs_.empty(); };
    wants_commit_ ? changed_.wait_for(lock, stop, kSinkPollPeriod, has_jobs)
                  : changed_.wait(lock, stop, has_jobs);
    if (jobs_.empty() && !wants_commit_) continue;
    std::deque<Job> jobs = std::exchange(jobs_, {});
    queued_pages_ = 0;
    is_busy_ = true;
    lock.unlock();
    spare_time_.run([&] {
      for (; !jobs.empty() && !stop.stop_requested(); jobs.pop_front()) jobs.front()(writer_);
      if (wants_commit_ && jobs.empty()) wants_commit_ = !writer_.try_commit();
    });
    lock.lock();
    is_busy_ = false;
    blocked_since_ns_ =
        wants_commit_ ? std::optional(blocked_since_ns_.value_or(monotonic_ns())) : std::nullopt;
    changed_.notify_all();
  }
  thread_id_ = 0;
}

}  // namespace microflow
