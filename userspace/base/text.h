#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace microflow {

// Text from a target or a file, made safe for a terminal: control characters, direction overrides
// and invalid UTF-8 become \xNN.
std::string printable(std::string_view text);

// printable(), but line breaks stay.
std::string printable_lines(std::string_view text);

// The number of code points, which is the width for everything we print in tables.
size_t display_width(std::string_view text);

std::string_view trim(std::string_view text);

// Keeps empty fields.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

// What follows the last slash.
std::string_view base_name(std::string_view path);

// The whole of `text` as a number, or nothing.
std::optional<uint64_t> parse_unsigned(std::string_view text, int base = 10);

// The value of "KEY: VALUE" in a file such as /proc/cpuinfo, from the first line that has the key.
std::string_view field_value(std::string_view text, std::string_view key);

// Insertions, deletions and replacements from one to the other, ignoring case.
size_t edit_distance(std::string_view a, std::string_view b);

}  // namespace microflow
