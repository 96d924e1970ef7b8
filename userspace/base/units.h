#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace microflow {

// "500us", "1.5s", "2m". A bare number is in seconds, as for sleep(1). Must be above zero.
int64_t parse_duration_ns(std::string_view text);

// "1%" gives 0.01. Must be above 0% and at most 100%.
double parse_percentage(std::string_view text);

// Three significant digits, in the unit that suits the value.
std::string format_duration(double ns);
std::string format_bytes(uint64_t bytes);
std::string format_percentage(double fraction);

// 1234567 gives "1,234,567".
std::string format_count(uint64_t count);

// "1 call", "2,000 calls".
std::string count_of(uint64_t count, std::string_view noun, std::string_view plural_suffix = "s");

}  // namespace microflow
