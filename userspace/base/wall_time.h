// Dates and times of day, as nanoseconds since 1970.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace microflow {

// From `since_ns` up to, but not including, `until_ns`.
struct TimeRange {
  int64_t since_ns = INT64_MIN;
  int64_t until_ns = INT64_MAX;

  bool is_all_time() const { return since_ns == INT64_MIN && until_ns == INT64_MAX; }
};

// Takes "2h" or "2h ago", "now", "today", "yesterday", "03:15" (the latest such time), a date with
// or without a time, or "@1700000000". A time is local unless it ends in "Z", "UTC" or an offset.
int64_t parse_wall_time_ns(std::string_view text, int64_t now_ns);

// `pattern` is as for strftime().
std::string format_utc(int64_t unix_ns, const char* pattern = "%F %T UTC");
// "2024-01-31 23:59 UTC"
inline std::string utc_date(int64_t unix_ns) { return format_utc(unix_ns, "%F %R UTC"); }

}  // namespace microflow
