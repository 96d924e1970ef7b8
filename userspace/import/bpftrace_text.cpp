// Reads what bpftrace's hist() and lhist() print: a map's name, then a line such as
// "[4K, 8K)  12 |@@@  |" for each bucket. Any other output of the script is ignored.
#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/text.h"
#include "import/bpftrace_maps.h"
#include "import/formats.h"

namespace microflow {
namespace {

std::optional<double> parse_edge(std::string_view text, double if_open) {
  text = trim(text);
  if (text == "...") return if_open;
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const std::string_view suffix = text.substr(end - text.data());
  const size_t power = suffix.empty() ? 0 : std::string_view(" KMGTPE").find(suffix);
  if (error != std::errc() || suffix.size() > 1 || power == std::string_view::npos)
    return std::nullopt;
  return std::ldexp(static_cast<double>(number), 10 * static_cast<int>(power));
}

std::optional<Bucket> parse_bucket_line(std::string_view line) {
  const size_t close = line.find_first_of(")]");
  const size_t bar = line.find('|');
  if (line.find_first_of("[(") != 0 || close >= bar || bar == std::string_view::npos)
    return std::nullopt;
  const std::vector<std::string_view> edges = split(line.substr(1, close - 1), ',');
  const auto low = parse_edge(edges.front(), -INFINITY);
  const auto high = parse_edge(edges.back(), INFINITY);
  const auto count = parse_unsigned(trim(line.substr(close + 1, bar - close - 1)));
  if (!low || !high || !count || edges.size() > 2) return std::nullopt;
  return Bucket{*low, line[close] == ')' ? *high - 1 : *high, static_cast<double>(*count)};
}

}  // namespace

bool looks_like_bpftrace_text(std::string_view start) {
  return std::ranges::any_of(
      lines_in(start), [](std::string_view line) { return parse_bucket_line(line).has_value(); });
}

void read_bpftrace_text(LineReader& lines, const ImportOptions& options, Imported& into) {
  BpftraceMaps maps;
  std::string name = "@";
  std::vector<Bucket> buckets;
  const auto end_print = [&] {
    try {
      if (!buckets.empty()) maps.add_print(name, std::exchange(buckets, {}));
    } catch (const Error& error) {
      lines.fail_here(error.what());
    }
  };
  bool has_lost_events = false;
  while (const auto next = lines.next()) {
    const std::string_view line = trim(*next);
    if (const auto bucket = parse_bucket_line(line)) {
      if (!buckets.empty() && bucket->low <= buckets.back().low) end_print();
      buckets.push_back(*bucket);
      if (buckets.size() > kMostPrintedBuckets)
        lines.fail_here("the histogram has too many buckets");
    } else if (line.starts_with('@') && line.ends_with(':')) {
      end_print();
      name = line.substr(0, line.size() - 1);
    } else if (line.ends_with("]:")) {
      lines.fail_here("a key of several lines, such as a stack, cannot be read; use -f json");
    } else if (!buckets.empty() && line.find_first_of("[(") == 0) {
      lines.fail_here(quoted_excerpt(line) + " is not a whole bucket of a histogram");
    }
    has_lost_events |= line.starts_with("Lost ") && line.ends_with(" events");
  }
  end_print();
  maps.finish(options, into);
  if (has_lost_events) into.add_note("bpftrace lost events, which may have included prints.");
}

}  // namespace microflow
