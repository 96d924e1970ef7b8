#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/file.h"

namespace microflow {

// Streams the lines of a text file or a pipe, whatever their endings, without a byte order mark.
class LineReader {
 public:
  explicit LineReader(const std::string& path);
  LineReader(std::string name, std::string_view text);

  const std::string& name() const { return name_; }
  // Of the whole file, or 0 if that is unknown.
  uint64_t size() const { return size_; }
  uint64_t line_number() const { return line_number_; }

  // Up to 64 KiB of what comes next. Like a line, it is valid until the next call of anything.
  std::string_view peek() const;
  std::optional<std::string_view> next();
  // Fails if there is more than `limit`.
  std::string rest(uint64_t limit);

  [[noreturn]] void fail_at(uint64_t line, std::string_view problem) const;
  [[noreturn]] void fail_here(std::string_view problem) const { fail_at(line_number_, problem); }

 private:
  bool read_more();
  void examine_start();

  std::string name_;
  UniqueFd fd_;  // closed at the end
  uint64_t size_ = 0;
  uint64_t bytes_read_ = 0;
  std::string buffer_;
  size_t position_ = 0;
  uint64_t line_number_ = 0;
  char terminator_ = '\n';
};

// In quotes, and cut short if it is long.
std::string quoted_excerpt(std::string_view text);

}  // namespace microflow
