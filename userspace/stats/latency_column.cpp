#include "stats/latency_column.h"

#include <unistd.h>

#include <array>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

namespace microflow {
namespace {

constexpr uint64_t kMaxFileSize = 256 << 20;
constexpr size_t kMostShown = 40;

std::optional<double> unit_size(std::string_view name) {
  static constexpr std::array<std::pair<std::string_view, double>, 6> kUnits = {
      {{"ns", 1}, {"us", 1e3}, {"µs", 1e3}, {"μs", 1e3}, {"ms", 1e6}, {"s", 1e9}}};
  for (const auto& [known, size] : kUnits) {
    if (known == name) return size;
  }
  return std::nullopt;
}

// As in "latency_us" or "time (ms)".
std::optional<double> unit_in_title(std::string_view title) {
  title = title.substr(0, title.find_last_not_of(")]\"") + 1);
  return unit_size(title.substr(title.find_last_of(" _([/\"") + 1));
}

std::optional<double> parse_latency(std::string_view text, double default_unit) {
  if (text.size() >= 2 && text.front() == '"' && text.back() == '"')
    text = text.substr(1, text.size() - 2);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const std::string_view rest = trim(text.substr(end - text.data()));
  const auto unit = rest.empty() ? default_unit : unit_size(rest);
  if (error != std::errc() || !unit || !(number >= 0 && number * *unit < 1e15)) return std::nullopt;
  return number * *unit;
}

std::string read_file(const std::string& path) {
  const UniqueFd fd = open_file(path);
  std::string text;
  std::array<char, 65536> chunk{};
  const bool is_huge = file_size(fd.get()) > kMaxFileSize;
  for (ssize_t size = 0; !is_huge && text.size() <= kMaxFileSize &&
                         (size = ::read(fd.get(), chunk.data(), chunk.size())) != 0;) {
    if (size < 0) fail_errno("cannot read {}", path);
    text.append(chunk.data(), size);
  }
  if (is_huge || text.size() > kMaxFileSize)
    fail("{} is over the limit of {}", path, format_bytes(kMaxFileSize));
  if (text.find('\0') != std::string::npos)
    fail("{} is not text in UTF-8; it may be UTF-16 or binary", path);
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  return text;
}

}  // namespace

Distribution read_latency_column(const std::string& path) {
  const std::string text = read_file(path);
  Distribution latencies;
  double unit = 1;
  bool is_first = true;
  size_t number = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    const std::string_view line = trim(rest.substr(0, end));
    rest.remove_prefix(std::min(end + (rest.substr(end, 2) == "\r\n" ? 2 : 1), rest.size()));
    ++number;
    // Not every line with a hash is a comment: spreadsheets write their errors so.
    if (line.empty() || line == "\"\"" || line == "#" || line.starts_with("# ")) continue;
    if (const auto ns = parse_latency(line, unit)) {
      latencies.add(std::round(*ns * 10) / 10);
    } else if (is_first && line.find_first_of("-+.0123456789") != 0) {
      unit = unit_in_title(line).value_or(1);
    } else {
      fail("{}, line {}: '{}' is not a latency, such as 310 or 1.5us", path, number,
           line.substr(0, kMostShown));
    }
    is_first = false;
  }
  if (!latencies.has_samples_for(0.9)) {
    fail("{} has {}, and a fit takes {}", path, count_of(latencies.count(), "value"),
         samples_needed(0.9));
  }
  if (latencies.unchecked_quantile(0.5) <= 0)
    fail("most values in {} are under a nanosecond; give them a unit", path);
  return latencies;
}

}  // namespace microflow
