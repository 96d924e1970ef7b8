#include "record/uprobes/link_closer.h"

#include <unistd.h>

namespace microflow {

void LinkCloser::close(Links links) {
  if (links.empty()) return;
  const std::scoped_lock lock(mutex_);
  size_t busy = links.size();
  for (const auto& [batch, count] : open_links_) busy += count;
  // Start the threads before queueing. If one cannot be started, the exception then closes the
  // links.
  while (threads_.size() < busy)
    threads_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
  open_links_[++last_batch_] = links.size();
  for (UniqueFd& link : links) {
    queue_.push_back({std::move(link), last_batch_});
    queued_.notify_one();
  }
}

void LinkCloser::wait(size_t batches) {
  std::unique_lock lock(mutex_);
  closed_.wait(lock, [&] { return open_links_.size() <= batches; });
}

void LinkCloser::set_cpus(const CpuSet& cpus) {
  std::unique_lock lock(mutex_);
  if (std::exchange(cpus_, cpus) == cpus) return;
  const std::vector<pid_t> threads = thread_ids_;
  // The caller has a lower priority, and must not keep the governor waiting for this lock.
  lock.unlock();
  for (const pid_t thread : threads) try_set_affinity(thread, cpus);
}

void LinkCloser::serve(const std::stop_token& stop) {
  // The target pays for every hit until this thread has run.
  try_run_at_real_time_priority();
  std::unique_lock lock(mutex_);
  thread_ids_.push_back(::gettid());
  while (queued_.wait(lock, stop, [&] { return !queue_.empty(); })) {
    QueuedLink next = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    next.link.reset();
    lock.lock();
    if (--open_links_[next.batch] == 0) open_links_.erase(next.batch);
    closed_.notify_all();
  }
}

}  // namespace microflow
