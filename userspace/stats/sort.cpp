#include "stats/sort.h"

#include <sys/mman.h>

#include <algorithm>
#include <numeric>

namespace microflow {
namespace {

constexpr size_t kLongestInsertionSort = 32;
// Up to this many values fit in the cache with about one cell each. Larger inputs are first split
// into about 2^kDealingBits cells.
constexpr size_t kMostCachedValues = 1 << 15;
constexpr int kDealingBits = 10;

void insertion_sort(std::span<double> values) {
  for (size_t next = 1; next < values.size(); ++next) {
    const double value = values[next];
    size_t place = next;
    for (; place > 0 && values[place - 1] > value; --place) values[place] = values[place - 1];
    values[place] = value;
  }
}

// A recursive bucket sort, which overwrites `from`. Each level narrows the range by at least five
// bits.
void sort_into(std::span<double> from, std::span<double> into) {
  const bool is_cached = from.size() <= kMostCachedValues;
  const CellScale scale(from, is_cached ? std::bit_width(from.size()) + 1 : kDealingBits);
  if (scale.has_one_value()) {
    std::ranges::copy(from, into.begin());
    return;
  }
  std::vector<uint32_t> next(scale.size());
  for (const double value : from) ++next[scale.cell_of(value)];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), 0U);
  for (const double value : from) into[next[scale.cell_of(value)]++] = value;

  size_t start = 0;
  for (const size_t end : next) {
    const std::span<double> cell = into.subspan(start, end - start);
    if (cell.size() > kLongestInsertionSort) {
      // Reuse the start of `from` as scratch space for every cell, so that it stays in the cache.
      std::ranges::copy(cell, from.begin());
      sort_into(from.first(cell.size()), cell);
    } else if (!is_cached) {
      insertion_sort(cell);
    }
    start = end;
  }
  if (is_cached) insertion_sort(into);
}

}  // namespace

CellScale::CellScale(std::span<const double> values, int bits) {
  uint64_t below_least = UINT64_MAX;
  uint64_t most = 0;
  for (const double value : values) {
    // Subtracting 1 wraps zero round to the largest number, so the minimum ignores it.
    below_least = std::min(below_least, std::bit_cast<uint64_t>(value) - 1);
    most = std::max(most, std::bit_cast<uint64_t>(value));
  }
  least_ = below_least + 1;
  shift_ = std::max(0, static_cast<int>(std::bit_width(most - least_)) - bits);
  size_ = ((most - least_) >> shift_) + 2;
  has_one_value_ = least_ == most && (most == 0 || std::ranges::count(values, 0.0) == 0);
}

void reserve_in_huge_pages(std::vector<double>& values, size_t count) {
  constexpr uintptr_t kHugePage = 2 << 20;
  values.reserve(count);
  const auto start = reinterpret_cast<uintptr_t>(values.data());
  const uintptr_t first = (start + kHugePage - 1) / kHugePage * kHugePage;
  const uintptr_t last = (start + count * sizeof(double)) / kHugePage * kHugePage;
  if (first < last) ::madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
}

std::vector<double> sorted_latencies(std::vector<double> values) {
  if (values.size() <= kLongestInsertionSort) {
    insertion_sort(values);
    return values;
  }
  std::vector<double> sorted;
  reserve_in_huge_pages(sorted, values.size());
  sorted.resize(values.size());
  sort_into(values, sorted);
  return sorted;
}

}  // namespace microflow
