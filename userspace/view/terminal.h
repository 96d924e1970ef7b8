// Writes results to stdout and progress to stderr.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/progress.h"

namespace microflow {

// Reports progress on stderr. The status, of one line or several, is shown only on a terminal. Only
// one thread may use an instance at a time.
class TerminalProgress : public Progress {
 public:
  TerminalProgress();
  TerminalProgress(const TerminalProgress&) = delete;
  TerminalProgress& operator=(const TerminalProgress&) = delete;
  ~TerminalProgress() override { clear(); }

  void status(const std::string& text) override;
  void note(const std::string& text) override;
  void clear();

 private:
  bool is_terminal_;
  size_t lines_shown_ = 0;
  int64_t shown_ns_ = 0;
};

// Writes to stdout as it is.
void print(std::string_view text);
// Like print(), but breaks the lines that are wider than the terminal.
void print_fitted(std::string_view text);
// Like print_fitted(), through a pager if stdout is a terminal and the text is too long for it.
void print_paged(std::string_view text);

}  // namespace microflow
