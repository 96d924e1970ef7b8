#pragma once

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
  void warn(const std::string& text) { note("warning: " + text); }
};

}  // namespace microflow
