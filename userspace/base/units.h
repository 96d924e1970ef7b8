// Parsing and formatting of durations, sizes, percentages and counts.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace microflow {

// Parses a duration such as "500us", "1.5s" or "2m". A bare number is in seconds, as for sleep(1).
// Fails unless it is between a nanosecond and a year.
int64_t parse_duration_ns(std::string_view text);

// Parses a size in bytes. "500M" and "500MiB" count in powers of 1024, and "500MB" in those of
// 1000.
uint64_t parse_size(std::string_view text);

// Parses a percentage, so that "1%" gives 0.01. Fails unless it is above 0% and at most 100%.
double parse_percentage(std::string_view text);

// These format a value with three significant digits, in the unit that suits it.
std::string format_duration(double ns);
std::string format_bytes(uint64_t bytes);
std::string format_percentage(double fraction);

// 1234567 gives "1,234,567".
std::string format_count(uint64_t count);

// "1 call", "2,000 calls".
std::string count_of(uint64_t count, std::string_view noun, std::string_view plural_suffix = "s");

}  // namespace microflow
