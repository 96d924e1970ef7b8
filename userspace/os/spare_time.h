// Lets the recorder's heavy work run only when a CPU has nothing else to do.
//
// A thread at idle priority can starve, perhaps holding a lock that the target needs. So a watchdog
// gives it back its normal priority if it makes no progress, and it keeps that for a while.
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
  // Unless it `is_wanted`, work only avoids preempting others.
  explicit SpareTime(bool is_wanted);

  // On the calling thread.
  void run(const std::function<void()>& work);

 private:
  struct Yielding {
    clockid_t clock = 0;
    int64_t used_ns = 0;
    int64_t since_ns = 0;
  };

  void watch(const std::stop_token& stop);

  bool may_yield_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::map<pid_t, Yielding> yielding_;
  int64_t starved_ns_ = 0;
  Worker watchdog_;
};

}  // namespace microflow
