// The one error model: anything that stops a command is thrown as an Error. Its cause gives the
// value found and the value needed, and its hint gives the fix. The command line prints both, and
// exits with 2.
#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

namespace microflow {

// The distinctions that some caller acts on.
enum class ErrorKind : uint8_t { kOther, kNotPermitted, kDamagedFile, kDiskFull };

class Error : public std::runtime_error {
 public:
  struct Parts {
    ErrorKind kind = ErrorKind::kOther;
    std::string action;  // what could not be done, if the cause does not say
    std::string cause;
    std::string hint;  // what the user can do about it; it may be empty
  };

  // what() is "ACTION: CAUSE", with the hint on a line of its own.
  explicit Error(Parts parts)
      : std::runtime_error((parts.action.empty() ? "" : parts.action + ": ") + parts.cause +
                           (parts.hint.empty() ? "" : "\n" + parts.hint)),
        parts_(std::move(parts)) {}

  ErrorKind kind() const { return parts_.kind; }
  const std::string& cause() const { return parts_.cause; }
  const std::string& hint() const { return parts_.hint; }
  // The same error, as the reason why `action` failed.
  Error during(std::string action) const {
    return Error({kind(), std::move(action), cause(), hint()});
  }

 private:
  Parts parts_;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error({.cause = fmt::format(format, std::forward<Args>(args)...)});
}

[[noreturn]] inline void fail_with_hint(std::string cause, std::string hint) {
  throw Error({.cause = std::move(cause), .hint = std::move(hint)});
}

// Like fail(), followed by the meaning of errno.
template <typename... Args>
[[noreturn]] void fail_errno(fmt::format_string<Args...> format, Args&&... args) {
  const int number = errno;
  throw Error({.kind = number == EPERM || number == EACCES ? ErrorKind::kNotPermitted
                       : number == ENOSPC                  ? ErrorKind::kDiskFull
                                                           : ErrorKind::kOther,
               .cause = fmt::format(format, std::forward<Args>(args)...) + ": " +
                        std::generic_category().message(number)});
}

}  // namespace microflow
