// A background thread that passes its exceptions on to its owner.
#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <stop_token>
#include <thread>

namespace microflow {

// Runs `body` on a new thread. An exception that escapes from it is stored, and is rethrown by
// rethrow_failure() or stop(). Any thread may call rethrow_failure(), but only the owner may call
// stop().
class Worker {
 public:
  explicit Worker(std::function<void(const std::stop_token&)> body)
      : thread_([this, body = std::move(body)](const std::stop_token& stop) {
          try {
            body(stop);
          } catch (...) {
            failure_ = std::current_exception();
            failed_ = true;
          }
        }) {}

  void rethrow_failure() const {
    if (failed_) std::rethrow_exception(failure_);
  }

  void stop() {
    thread_.request_stop();
    if (thread_.joinable()) thread_.join();
    rethrow_failure();
  }

 private:
  std::exception_ptr failure_;
  std::atomic<bool> failed_ = false;
  std::jthread thread_;  // last, so that it is joined before the rest is destroyed
};

}  // namespace microflow
