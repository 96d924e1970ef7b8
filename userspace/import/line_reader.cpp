#include "import/line_reader.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"

namespace microflow {
namespace {

constexpr uint64_t kLargestTextFile = 4'000'000'000;
constexpr size_t kLongestLine = 16'000'000;
constexpr size_t kReadSize = 1 << 16;

}  // namespace

LineReader::LineReader(const std::string& path) : name_(path), fd_(open_file(path)) {
  struct stat status {};
  if (::fstat(fd_.get(), &status) != 0) fail_errno("cannot examine {}", path);
  if (S_ISDIR(status.st_mode)) fail("{} is a directory, not a regular file", path);
  const bool is_regular = S_ISREG(status.st_mode);
  size_ = is_regular ? status.st_size : 0;
  if (size_ > kLargestTextFile)
    fail("{} is over the limit of {}", path, format_bytes(kLargestTextFile));
  // The file was opened non-blocking, so as not to wait for a pipe's writer. Reads should block.
  ::fcntl(fd_.get(), F_SETFL, O_RDONLY);
  while (buffer_.size() < kReadSize && read_more()) {
  }
  if (buffer_.empty())
    fail("{} is empty{}, so it has 0 values", path, is_regular ? "" : " and not a regular file");
  examine_start();
}

LineReader::LineReader(std::string name, std::string_view text)
    : name_(std::move(name)), size_(text.size()), buffer_(text) {
  examine_start();
}

void LineReader::examine_start() {
  const std::string_view start = peek();
  if (start.starts_with("\x1f\x8b") || start.starts_with("\x28\xb5\x2f\xfd"))
    fail("{} is compressed; unpack it first", name_);
  if (start.starts_with("PK\x03\x04"))
    fail("{} is a workbook or an archive; save it as CSV", name_);
  if (start.starts_with("SQLite format 3"))
    fail("{} is a recording or another database, where text is needed", name_);
  if (start.find('\0') != std::string_view::npos)
    fail("{} is not a recording, and is not text in UTF-8; it may be UTF-16 or binary", name_);
  if (start.starts_with("\xef\xbb\xbf")) position_ = 3;
  if (start.substr(0, start.size() - 1).find('\n') == std::string_view::npos &&
      start.find('\r') < start.size() - 2) {
    terminator_ = '\r';
  }
}

bool LineReader::read_more() {
  if (!fd_) return false;
  buffer_.erase(0, std::exchange(position_, 0));
  const size_t held = buffer_.size();
  buffer_.resize(held + kReadSize);
  const ssize_t count = ::read(fd_.get(), buffer_.data() + held, kReadSize);
  if (count < 0) fail_errno("cannot read {}", name_);
  buffer_.resize(held + count);
  if ((bytes_read_ += count) > kLargestTextFile)
    fail("{} is over the limit of {}", name_, format_bytes(kLargestTextFile));
  if (count == 0) fd_.reset();
  return count > 0;
}

std::string_view LineReader::peek() const {
  return std::string_view(buffer_).substr(position_, kReadSize);
}

std::optional<std::string_view> LineReader::next() {
  size_t end = std::string_view(buffer_).find(terminator_, position_);
  while (end == std::string::npos) {
    const size_t searched = buffer_.size() - position_;
    if (searched > kLongestLine)
      fail_at(line_number_ + 1, "it is over the limit of " + format_bytes(kLongestLine));
    if (read_more()) {
      end = buffer_.find(terminator_, searched);
    } else if (searched == 0) {
      return std::nullopt;
    } else {
      end = buffer_.size();
    }
  }
  std::string_view line(buffer_.data() + position_, end - position_);
  position_ = std::min(end + 1, buffer_.size());
  ++line_number_;
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

std::string LineReader::rest(uint64_t limit) {
  while (size_ <= limit && buffer_.size() <= limit && read_more()) {
  }
  if (size_ > limit || buffer_.size() > limit)
    fail("{} is over the limit of {} for its format", name_, format_bytes(limit));
  buffer_.erase(0, std::exchange(position_, 0));
  return std::exchange(buffer_, {});
}

void LineReader::fail_at(uint64_t line, std::string_view problem) const {
  fail("{}, line {}: {}", name_, line, problem);
}

std::vector<std::string_view> lines_in(std::string_view start) {
  std::vector<std::string_view> lines =
      split(start, start.find('\n') == std::string_view::npos ? '\r' : '\n');
  for (std::string_view& line : lines) line = trim(line);
  return lines;
}

std::string quoted_excerpt(std::string_view text) {
  constexpr size_t kMostShown = 40;
  // Escape control characters, since a NUL would end the message.
  return fmt::format("'{}{}'", printable(text.substr(0, kMostShown)),
                     text.size() > kMostShown ? "..." : "");
}

}  // namespace microflow
