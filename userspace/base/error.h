// The one error model: anything that stops a command is thrown as an Error whose text gives the
// value found, the value needed and the fix. The command line prints it and exits with 2.
#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

namespace microflow {

class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, int error_number = 0)
      : std::runtime_error(message), error_number_(error_number) {}

  // The errno behind the failure, or 0.
  int error_number() const { return error_number_; }
  bool is_permission_denied() const { return error_number_ == EPERM || error_number_ == EACCES; }

 private:
  int error_number_;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

// Like fail(), followed by the meaning of errno.
template <typename... Args>
[[noreturn]] void fail_errno(fmt::format_string<Args...> format, Args&&... args) {
  const int number = errno;
  throw Error(fmt::format(format, std::forward<Args>(args)...) + ": " +
                  std::generic_category().message(number),
              number);
}

}  // namespace microflow
