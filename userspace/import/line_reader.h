// Text input for the importers, with errors that name the file and the line.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/file.h"

namespace microflow {

// Streams the lines of a text file or a pipe, whatever their endings, without a byte order mark.
class LineReader {
 public:
  explicit LineReader(const std::string& path);
  LineReader(std::string name, std::string_view text);

  const std::string& name() const { return name_; }
  // The size of the whole file in bytes, or 0 if that is unknown.
  uint64_t size() const { return size_; }
  uint64_t line_number() const { return line_number_; }

  // Returns up to 64 KiB of unread text. This view and those from next() are valid only until the
  // next read.
  std::string_view peek() const;
  std::optional<std::string_view> next();
  // Returns all the unread text. Fails if there are more than `limit` bytes.
  std::string rest(uint64_t limit);

  [[noreturn]] void fail_at(uint64_t line, std::string_view problem) const;
  [[noreturn]] void fail_here(std::string_view problem) const { fail_at(line_number_, problem); }

 private:
  bool read_more();
  void examine_start();

  std::string name_;
  UniqueFd fd_;  // closed once the end of the file is reached
  uint64_t size_ = 0;
  uint64_t bytes_read_ = 0;
  std::string buffer_;
  size_t position_ = 0;
  uint64_t line_number_ = 0;
  char terminator_ = '\n';
};

// Splits what peek() has returned, whichever its line endings are.
std::vector<std::string_view> lines_in(std::string_view start);

// Quotes text for an error message, and truncates it if it is long.
std::string quoted_excerpt(std::string_view text);

}  // namespace microflow
