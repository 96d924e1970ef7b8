// The interface through which long-running work reports progress and warnings.
#pragma once

#include <algorithm>
#include <string>

namespace microflow {

// Lets a library tell the user what it is doing without knowing about terminals. Implementations
// need not be thread-safe, so only one thread may use an instance at a time.
class Progress {
 public:
  virtual ~Progress() = default;

  // Shows a transient status line, which replaces the previous one.
  virtual void status(const std::string& text) = 0;
  // Prints a permanent line.
  virtual void note(const std::string& text) = 0;
  // Shows a status line with a progress bar that is filled to `fraction`.
  void bar(const std::string& text, double fraction) {
    constexpr size_t kWidth = 24;
    const auto filled = static_cast<size_t>(std::clamp(fraction, 0.0, 1.0) * kWidth);
    std::string line(kWidth + 3, ' ');
    line.replace(0, filled + 1, filled + 1, '#').front() = '[';
    line[kWidth + 1] = ']';
    status(line + text);
  }
  void warn(const std::string& text) { note("warning: " + text); }
};

}  // namespace microflow
