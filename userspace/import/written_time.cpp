#include "import/written_time.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace microflow {
namespace {

struct UnitSpellings {
  TimeUnit unit;
  std::string_view spellings;
};

// The "µ" may be the micro sign, the Greek letter mu, or the Windows-1252 byte.
constexpr std::array<UnitSpellings, 5> kUnitSpellings = {{
    {{"nanoseconds", 1}, " ns nsec nsecs nano nanos nanosecond nanoseconds "},
    {{"microseconds", 1e3},
     " us µs μs \xb5s usec usecs µsec micro micros microsecond microseconds "},
    {{"milliseconds", 1e6}, " ms msec msecs milli millis millisecond milliseconds "},
    {{"seconds", 1e9}, " s sec secs second seconds "},
    {{"picoseconds", 1e-3}, " ps psec picosecond picoseconds "},
}};

constexpr std::array<std::string_view, 5> kWideSpaces = {"\u00a0", "\u202f", "\u2009", "\u2019",
                                                         "\xa0"};

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_capital(char letter) { return letter >= 'A' && letter <= 'Z'; }
char lowered(char letter) {
  return is_capital(letter) ? static_cast<char>(letter + 'a' - 'A') : letter;
}

std::string with_plain_spaces(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const auto* wide = std::ranges::find_if(
        kWideSpaces, [&](std::string_view space) { return text.starts_with(space); });
    plain += wide == kWideSpaces.end() ? text.front() : ' ';
    text.remove_prefix(wide == kWideSpaces.end() ? 1 : wide->size());
  }
  return plain;
}

size_t count_digits(std::string_view text) {
  return std::ranges::find_if_not(text, is_digit) - text.begin();
}

}  // namespace

std::optional<TimeUnit> find_time_unit(std::string_view word) {
  std::string key = " ";
  for (const char letter : word) key += lowered(letter);
  if (word.empty() || word.find(' ') != std::string_view::npos) return std::nullopt;
  key += ' ';
  for (const auto& [unit, spellings] : kUnitSpellings) {
    if (spellings.find(key) != std::string_view::npos) return unit;
  }
  return std::nullopt;
}

TimeUnit parse_time_unit(std::string_view text) {
  const auto unit = find_time_unit(text);
  if (!unit) fail("'{}' is not one of ns, us, ms and s", text);
  return *unit;
}

std::vector<std::string> words_of_title(std::string_view title) {
  std::vector<std::string> words(1);
  char previous = 0;
  for (const char letter : with_plain_spaces(title)) {
    const bool is_in_word = letter < 0 || letter == '\'' || is_digit(letter) ||
                            (lowered(letter) >= 'a' && lowered(letter) <= 'z');
    const bool starts_word = is_capital(letter) && !is_capital(previous) && words.back().size() > 2;
    if ((!is_in_word || starts_word) && !words.back().empty()) words.emplace_back();
    if (is_in_word) words.back() += lowered(letter);
    previous = letter;
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

std::optional<TimeUnit> unit_in_title(std::string_view title) {
  const std::vector<std::string> words = words_of_title(title);
  // Search from the end, since "us_east_latency_ms" is in milliseconds.
  for (size_t index = words.size(); index-- > 0;) {
    const auto unit = find_time_unit(words[index]);
    const bool is_last = index + 1 == words.size();
    const bool is_also_a_word = words[index] == "s" || words[index] == "second" ||
                                words[index] == "ps" || words[index].ends_with('o');
    if (unit && (is_last || !is_also_a_word)) return unit;
  }
  return std::nullopt;
}

std::string unit_note(const ImportOptions& options) {
  if (options.unit)
    return fmt::format("Numbers without a unit are taken as {}, as --unit says.",
                       options.unit->name);
  return "Numbers without a unit are taken as nanoseconds; --unit changes that.";
}

std::optional<WrittenTime> parse_written_time(std::string_view text, char decimal_mark) {
  const std::string plain = with_plain_spaces(text);
  text = trim(plain);
  // A spreadsheet marks a number that is kept as text with an apostrophe.
  if (text.starts_with('+') || text.starts_with('\'')) text.remove_prefix(1);
  std::string digits;
  if (text.starts_with('-')) digits = '-';
  text.remove_prefix(digits.size());
  const size_t leading = count_digits(text);
  const bool may_be_grouped = leading >= 1 && leading <= 3 && text.front() != '0';
  digits += text.substr(0, leading);
  text.remove_prefix(leading);
  while (may_be_grouped && !text.empty() && text.front() != decimal_mark &&
         std::string_view(",. '_").find(text.front()) != std::string_view::npos &&
         count_digits(text.substr(1)) == 3) {
    digits += text.substr(1, 3);
    text.remove_prefix(4);
  }
  if (text == ",") return std::nullopt;
  if (text.starts_with(decimal_mark)) {
    digits += '.';
    text.remove_prefix(1);
  } else if (text.starts_with('.')) {
    return std::nullopt;
  }
  digits += text;

  WrittenTime time;
  const auto [end, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), time.number);
  if (error != std::errc() || !std::isfinite(time.number)) return std::nullopt;
  const std::string_view rest = trim(std::string_view(digits).substr(end - digits.data()));
  if (!rest.empty() && !(time.unit = find_time_unit(rest))) return std::nullopt;
  return time;
}

}  // namespace microflow
