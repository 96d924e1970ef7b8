#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "os/cpu_set.h"
#include "record/uprobes/uprobe.h"

namespace microflow {

// Closes links in the background. Any thread may use it.
//
// The kernel takes a link's breakpoints out at once, but close() then waits for up to 100 ms. A
// link that queued behind another would leave its breakpoints in for that long, so there are as
// many threads as there have ever been links closing at once. They are kept for later windows.
class LinkCloser {
 public:
  LinkCloser() = default;
  LinkCloser(const LinkCloser&) = delete;
  LinkCloser& operator=(const LinkCloser&) = delete;
  ~LinkCloser() { wait(); }

  // Begins to close all of them, as one batch.
  void close(Links links);
  // Waits until no more than that many batches are still closing.
  void wait(size_t batches = 0);
  void set_cpus(const CpuSet& cpus);

 private:
  struct QueuedLink {
    UniqueFd link;
    uint64_t batch = 0;
  };

  void serve(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any queued_;
  std::condition_variable closed_;
  std::deque<QueuedLink> queue_;
  std::map<uint64_t, size_t> open_links_;  // by batch; they are queued or being closed
  uint64_t last_batch_ = 0;
  std::vector<pid_t> thread_ids_;
  CpuSet cpus_;
  std::vector<std::jthread> threads_;  // last, so that they are joined first
};

}  // namespace microflow
