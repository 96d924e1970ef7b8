#include "view/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "view/wrap.h"

namespace microflow {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";
constexpr int64_t kRefreshNs = 100 * kMillisecond;

winsize window_size(int fd) {
  winsize size{};
  if (::ioctl(fd, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return {24, 80, 0, 0};
  return size;
}

// Write errors are ignored, because a lost progress message should not fail the command.
void write_to_stderr(std::string_view text) {
  [[maybe_unused]] const size_t written = std::fwrite(text.data(), 1, text.size(), stderr);
}

std::string pager_command() {
  for (const char* variable : {"PERF_PAGER", "PAGER"}) {
    if (const char* command = std::getenv(variable)) return command;
  }
  return ::access("/usr/bin/less", X_OK) == 0 ? "less -FRSX" : "";
}

}  // namespace

TerminalProgress::TerminalProgress() {
  const char* type = std::getenv("TERM");
  is_terminal_ =
      ::isatty(STDERR_FILENO) != 0 && (type == nullptr || std::string_view(type) != "dumb");
}

void TerminalProgress::status(const std::string& text) {
  if (!is_terminal_ || monotonic_ns() - shown_ns_ < kRefreshNs) return;
  shown_ns_ = monotonic_ns();
  // In a background job, writing could raise SIGTTOU or overwrite the user's prompt.
  if (::tcgetpgrp(STDERR_FILENO) != ::getpgrp()) return;
  const winsize window = window_size(STDERR_FILENO);
  std::vector<std::string> lines;
  for (const std::string_view whole : split(text, '\n')) {
    // A line that wraps or scrolls away cannot be erased.
    if (!lines.empty() && lines.size() + 1 >= window.ws_row) break;
    std::string& line = lines.emplace_back(printable(whole));
    while (display_width(line) >= window.ws_col) line.pop_back();
  }
  clear();
  write_to_stderr(std::string(kEraseLine) + join(lines, "\n"));
  lines_shown_ = lines.size();
}

void TerminalProgress::note(const std::string& text) {
  clear();
  write_to_stderr(fit_lines(printable_lines(text), STDERR_FILENO) + '\n');
}

void TerminalProgress::clear() {
  constexpr std::string_view kLineUp = "\x1b[A";
  for (; lines_shown_ > 0; --lines_shown_)
    write_to_stderr(fmt::format("{}{}", kEraseLine, lines_shown_ > 1 ? kLineUp : ""));
}

void print(std::string_view text) {
  // A reader such as `head` may close the pipe early. That is not an error, but perf would report
  // our death by SIGPIPE as one.
  std::signal(SIGPIPE, SIG_IGN);
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    if (errno != EPIPE) fail_errno("cannot write the output");
  }
}

void print_fitted(std::string_view text) { print(fit_lines(text, STDOUT_FILENO)); }

void print_paged(std::string_view whole) {
  const std::string text = fit_lines(whole, STDOUT_FILENO);
  const std::string command = pager_command();
  const bool fits = std::ranges::count(text, '\n') < window_size(STDOUT_FILENO).ws_row;
  FILE* pager = ::isatty(STDOUT_FILENO) == 0 || fits || command.empty()
                    ? nullptr
                    : ::popen(command.c_str(), "w");
  if (pager == nullptr) return print(text);
  // Quitting the pager early is no error.
  std::signal(SIGPIPE, SIG_IGN);
  [[maybe_unused]] const size_t written = std::fwrite(text.data(), 1, text.size(), pager);
  ::pclose(pager);
}

}  // namespace microflow
