#include "base/wall_time.h"

#include <array>
#include <ctime>
#include <optional>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace microflow {
namespace {

constexpr int64_t kLastSecond = INT64_MAX / kSecond - 1;

// Returns the zone's seconds east of UTC.
std::optional<int64_t> parse_zone(const std::string& text) {
  if (text == "UTC") return 0;
  tm zone{};
  const char* rest = ::strptime(text.c_str(), "%z", &zone);
  return rest != nullptr && *rest == '\0' ? std::optional(zone.tm_gmtoff) : std::nullopt;
}

// The fields that the pattern lacks are those of the midnight that began `day`.
std::optional<int64_t> parse_with(const std::string& text, const char* pattern, time_t day) {
  tm parts{};
  const char* after = ::strptime(text.c_str(), pattern, &parts);
  if (after == nullptr) return std::nullopt;
  std::string_view rest = after;
  int64_t fraction_ns = 0;
  if (rest.starts_with('.') && std::string_view(pattern).ends_with("%T")) {
    rest.remove_prefix(1);
    for (int64_t step = kSecond / 10; rest.find_first_of("0123456789") == 0; step /= 10) {
      fraction_ns += step * (rest.front() - '0');
      rest.remove_prefix(1);
    }
  }
  const std::optional<int64_t> zone = parse_zone(std::string(trim(rest)));
  if (!zone && !rest.empty()) return std::nullopt;
  if (parts.tm_mday == 0) {
    const time_t in_zone = day + zone.value_or(0);
    tm date{};
    zone ? ::gmtime_r(&in_zone, &date) : ::localtime_r(&day, &date);
    parts.tm_year = date.tm_year;
    parts.tm_mon = date.tm_mon;
    parts.tm_mday = date.tm_mday;
  }
  parts.tm_isdst = -1;
  const int month = parts.tm_mon;
  const int64_t seconds = zone ? ::timegm(&parts) - *zone : std::mktime(&parts);
  // Both functions would take 30 February for a day in March.
  if (parts.tm_mon != month || seconds < 0 || seconds > kLastSecond) return std::nullopt;
  return seconds * kSecond + fraction_ns;
}

}  // namespace

int64_t parse_wall_time_ns(std::string_view text, int64_t now_ns) {
  constexpr time_t kDay = 86400;
  // A bare number that is this large is no number of seconds ago.
  constexpr uint64_t kLeastUnixTime = 1'000'000'000;
  const std::string given(trim(text));
  const time_t now = now_ns / kSecond;
  if (given == "now") return now_ns;
  if (given == "today" || given == "yesterday")
    return parse_with("00:00", "%R", given == "today" ? now : now - kDay).value_or(0);
  const bool has_at = given.starts_with('@');
  const auto seconds = parse_unsigned(given.substr(has_at ? 1 : 0));
  if (seconds && *seconds <= kLastSecond && (has_at || *seconds >= kLeastUnixTime))
    return static_cast<int64_t>(*seconds) * kSecond;
  for (const char* pattern : {"%FT%T", "%F %T", "%FT%R", "%F %R", "%F", "%T", "%R"}) {
    if (const auto ns = parse_with(given, pattern, now))
      return *ns <= now_ns ? *ns : parse_with(given, pattern, now - kDay).value_or(*ns);
  }
  std::string_view duration = given;
  if (duration.ends_with(" ago")) duration.remove_suffix(sizeof " ago" - 1);
  if (duration.starts_with('-')) duration.remove_prefix(1);
  try {
    return now_ns - parse_duration_ns(duration);
  } catch (const Error&) {
    fail(
        "'{}' is not a time: write how long ago it was, as in 90m or 2d, or when, as in 03:15, "
        "'2030-01-31 03:15' or 2030-01-31T03:15:00Z",
        text);
  }
}

std::string format_utc(int64_t unix_ns, const char* pattern) {
  const time_t seconds = unix_ns / kSecond;
  tm parts{};
  ::gmtime_r(&seconds, &parts);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), pattern, &parts)};
}

}  // namespace microflow
