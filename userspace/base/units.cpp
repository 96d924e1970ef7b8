#include "base/units.h"

#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/error.h"

namespace microflow {
namespace {

struct Unit {
  std::string_view name;
  double size;
};

struct Quantity {
  double number;
  std::string_view unit;
};

std::optional<Quantity> split_quantity(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || !std::isfinite(number)) return std::nullopt;
  std::string_view unit = text.substr(end - text.data());
  if (unit.starts_with(' ')) unit.remove_prefix(1);
  return Quantity{number, unit};
}

std::string three_digits(double value) {
  const double magnitude = std::abs(value);
  const int decimals = magnitude >= 99.95 ? 0 : magnitude >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f}", value, decimals);
}

// `units` must be in ascending order and start with a unit of size 1. Values in that first unit are
// printed without decimals.
template <size_t N>
std::string format_in_units(double value, const std::array<Unit, N>& units) {
  size_t index = 0;
  while (index + 1 < N && std::abs(value) >= 0.9995 * units[index + 1].size) ++index;
  if (index == 0) return fmt::format("{:.0f} {}", value, units[0].name);
  return fmt::format("{} {}", three_digits(value / units[index].size), units[index].name);
}

}  // namespace

int64_t parse_duration_ns(std::string_view text) {
  static constexpr std::array<Unit, 10> kUnits = {{{"ns", 1},
                                                   {"us", 1e3},
                                                   {"µs", 1e3},
                                                   {"ms", 1e6},
                                                   {"s", 1e9},
                                                   {"", 1e9},
                                                   {"m", 60e9},
                                                   {"min", 60e9},
                                                   {"h", 3600e9},
                                                   {"d", 86400e9}}};
  constexpr double kYear = 365 * 24 * 3600e9;
  if (const auto quantity = split_quantity(text)) {
    for (const Unit& unit : kUnits) {
      if (unit.name != quantity->unit) continue;
      const double ns = quantity->number * unit.size;
      if (ns < 1 || ns > kYear) fail("'{}' is out of range: give between 1ns and a year", text);
      return std::llround(ns);
    }
  }
  fail("'{}' is not a duration: write a number and one of ns, us, ms, s, m, h or d, as in 10s",
       text);
}

uint64_t parse_size(std::string_view text) {
  constexpr std::string_view kPrefixes = "KMGT";
  constexpr double kLargest = 0x1p50;
  const auto quantity = split_quantity(text);
  std::string_view unit = quantity ? quantity->unit : "";
  const size_t power = unit.empty() ? 0 : kPrefixes.find(std::toupper(unit.front())) + 1;
  unit.remove_prefix(power > 0 ? 1 : 0);
  if (!quantity || !(unit.empty() || unit == "B" || (power > 0 && unit == "iB")))
    fail("'{}' is not a size: write a number and one of K, M, G or T, as in 500M", text);
  const double bytes = quantity->number * std::pow(unit == "B" ? 1000 : 1024, power);
  if (bytes < 1 || bytes > kLargest) fail("'{}' is out of range: give 1 byte to 1024T", text);
  return std::llround(bytes);
}

double parse_percentage(std::string_view text) {
  const auto quantity = split_quantity(text);
  if (!quantity || quantity->unit != "%") fail("'{}' is not a percentage such as 1%", text);
  if (quantity->number <= 0 || quantity->number > 100) {
    fail("'{}' is out of range: give more than 0% and at most 100%", text);
  }
  return quantity->number / 100;
}

std::string format_duration(double ns) {
  return format_in_units(ns,
                         std::array<Unit, 4>{{{"ns", 1}, {"µs", 1e3}, {"ms", 1e6}, {"s", 1e9}}});
}

std::string format_bytes(uint64_t bytes) {
  return format_in_units(static_cast<double>(bytes),
                         std::array<Unit, 4>{{{"B", 1}, {"kB", 1e3}, {"MB", 1e6}, {"GB", 1e9}}});
}

std::string format_percentage(double fraction) {
  // Rounding must not turn "nearly all" into "all", or "a little" into "none".
  if (fraction >= 0.9995 && fraction < 1) return ">99.9%";
  if (fraction > 0 && fraction < 0.00005) return "<0.01%";
  return three_digits(fraction * 100) + "%";
}

std::string format_count(uint64_t count) {
  std::string digits = std::to_string(count);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string count_of(uint64_t count, std::string_view noun, std::string_view plural_suffix) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : plural_suffix);
}

}  // namespace microflow
