#pragma once

#include <algorithm>
#include <string>

namespace microflow {

// How a library tells the user what it is doing, without knowing about terminals.
class Progress {
 public:
  virtual ~Progress() = default;

  // Replaces the previous status.
  virtual void status(const std::string& text) = 0;
  // A line that stays.
  virtual void note(const std::string& text) = 0;
  // A status with a bar that is filled to `fraction`.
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
