// String helpers: escaping, splitting, joining and parsing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace microflow {

// Makes untrusted text safe to print on a terminal. Control characters, bidirectional overrides and
// invalid UTF-8 become \xNN.
std::string printable(std::string_view text);

// Like printable(), but keeps line breaks.
std::string printable_lines(std::string_view text);

// Returns the number of code points, which tables use as the text's width in columns.
size_t display_width(std::string_view text);

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes);

std::string_view trim(std::string_view text);

// Splits `text` at each separator. Empty fields are kept.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

// A build ID or a container's ID is cut to its first 12 digits. Other text stays as it is.
std::string abbreviated_id(const std::string& text);

// Makes untrusted text a short file name that a shell need not quote, with _ for other characters.
std::string plain_file_name(std::string_view text);

// What follows the last slash.
std::string_view base_name(std::string_view path);
// Whether `tail` is the path, or its last components.
bool path_ends_with(std::string_view path, std::string_view tail);

// Parses all of `text` as a number. Returns nullopt if anything else is in it.
std::optional<uint64_t> parse_unsigned(std::string_view text, int base = 10);

// The value of "KEY: VALUE" in a file such as /proc/cpuinfo, from the first line that has the key.
std::string_view field_value(std::string_view text, std::string_view key);

// Returns the Levenshtein distance between the two strings, ignoring case.
size_t edit_distance(std::string_view a, std::string_view b);

}  // namespace microflow
