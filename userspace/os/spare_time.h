// Runs the recorder's heavy work only when a CPU has nothing else to do.
//
// A thread at idle priority can starve, perhaps while it holds a lock that the target needs. So a
// watchdog restores its normal priority if it makes no progress, and idle priority is then not used
// again for a while.
//
// Several threads may call run() at once.
#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>

#include "base/worker.h"

namespace microflow {

class SpareTime {
 public:
  // If `is_wanted` is false, work keeps its normal priority, and only avoids preempting other
  // threads.
  explicit SpareTime(bool is_wanted);

  // Runs `work` on the calling thread, at the lowered priority. `partner` is a process that does
  // part of the work, or 0.
  void run(const std::function<void()>& work, pid_t partner = 0);

 private:
  struct IdleThread {
    pid_t partner = 0;
    clockid_t clock = 0;
    int64_t used_ns = 0;
    int64_t since_ns = 0;
  };

  void watch(const std::stop_token& stop);

  bool may_yield_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::map<pid_t, IdleThread> idle_threads_;
  int64_t starved_ns_ = 0;
  Worker watchdog_;
};

}  // namespace microflow
