#include "view/wrap.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/text.h"

namespace microflow {
namespace {

// The number of bytes in the first `columns` of the text.
size_t bytes_in(std::string_view text, size_t columns) {
  size_t end = 0;
  for (size_t kept = 0; end < text.size() && ((text[end] & 0xc0) == 0x80 || kept++ < columns);)
    ++end;
  return end;
}

// A long name or path breaks best after its punctuation.
size_t break_in_word(std::string_view word, size_t width) {
  const size_t most = bytes_in(word, width);
  const size_t mark = word.substr(0, most).find_last_of("/:,<(_.=");
  return mark != std::string_view::npos && 2 * mark > most ? mark + 1 : most;
}

// A command's lines end in a backslash and break outside its quotes, so that it can be pasted.
std::string fit_command(std::string_view line, size_t indent, size_t width) {
  constexpr char kQuotedSpace = '\x01';
  std::string command(line.substr(indent));
  bool is_quoted = false;
  for (char& letter : command) {
    is_quoted ^= letter == '\'';
    if (is_quoted && letter == ' ') letter = kQuotedSpace;
  }
  const std::string margin(indent, ' ');
  std::string text =
      margin +
      join(wrap_words(command, width - indent - 2, width - indent - 4, true), " \\\n  " + margin);
  std::ranges::replace(text, kQuotedSpace, ' ');
  return text;
}

// The later lines start under the last of the line's columns, if it has some.
std::string fit_line(std::string_view line, size_t width) {
  const size_t indent = std::min(line.find_first_not_of(' '), width / 2);
  const size_t command = line.find("perf microflow ");
  if (command <= indent + 8 && line.find('`') == std::string_view::npos &&
      line.find(" -") != std::string_view::npos)
    return fit_command(line, indent, width);
  const size_t gap = line.substr(0, bytes_in(line, width / 2)).rfind("  ");
  const size_t start = gap != std::string_view::npos && gap > indent ? gap + 2 : indent;
  const size_t column = display_width(line.substr(0, start));
  const size_t hanging = start == indent ? indent + 2 : column;
  return std::string(line.substr(0, start)) +
         join(wrap_words(line.substr(start), width - column, width - hanging),
              '\n' + std::string(hanging, ' '));
}

}  // namespace

std::optional<size_t> terminal_width(int fd) {
  constexpr size_t kLeastWidth = 40;
  const char* variable = std::getenv("COLUMNS");
  size_t width = parse_unsigned(variable != nullptr ? variable : "").value_or(0);
  if (winsize size{}; width == 0 && ::ioctl(fd, TIOCGWINSZ, &size) == 0) width = size.ws_col;
  return width == 0 ? std::nullopt : std::optional(std::max(width, kLeastWidth));
}

std::vector<std::string> wrap_words(std::string_view text, size_t first_width, size_t width,
                                    bool keeps_words) {
  std::vector<std::string> lines(1);
  size_t room = first_width;
  bool is_first = true;
  for (std::string_view word : split(text, ' ')) {
    if (!std::exchange(is_first, false)) {
      const bool fits = display_width(word) < room;
      if (!fits && word.empty()) continue;
      if (fits) lines.back() += ' ';
      if (!fits) lines.emplace_back();
      room = fits ? room - 1 : width;
    }
    for (; !keeps_words && display_width(word) > room; room = width) {
      const size_t size = break_in_word(word, room);
      lines.back() += word.substr(0, size);
      lines.emplace_back();
      word.remove_prefix(size);
    }
    lines.back() += word;
    room -= std::min(room, display_width(word));
  }
  return lines;
}

std::string fit_lines(std::string_view text, int fd) {
  const auto width = terminal_width(fd);
  if (!width) return std::string(text);
  std::vector<std::string> lines;
  for (const std::string_view line : split(text, '\n'))
    lines.push_back(display_width(line) > *width ? fit_line(line, *width) : std::string(line));
  return join(lines, "\n");
}

std::string shortened(std::string_view text, size_t width) {
  if (display_width(text) <= width) return std::string(text);
  return std::string(text.substr(0, bytes_in(text, width - 1))) + "…";
}

std::string paragraph(std::string_view text, size_t first_indent, size_t indent) {
  constexpr size_t kUsualWidth = 100;
  constexpr size_t kMostWidth = 120;
  const auto terminal = terminal_width(STDOUT_FILENO);
  const size_t width = std::min(terminal.value_or(kUsualWidth), kMostWidth);
  return std::string(first_indent, ' ') +
         join(wrap_words(printable(text), width - first_indent, width - indent, !terminal),
              '\n' + std::string(indent, ' ')) +
         '\n';
}

}  // namespace microflow
