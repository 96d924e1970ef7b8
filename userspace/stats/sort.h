// A fast sort for large sets of latencies.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

namespace microflow {

// Divides the range of some non-negative values into cells of about equal relative width, for a
// bucket sort. It relies on such doubles having the same order as their bit patterns.
class CellScale {
 public:
  // About 2^bits cells at most. `values` must not be empty.
  CellScale(std::span<const double> values, int bits);

  size_t size() const { return size_; }
  bool has_one_value() const { return has_one_value_; }
  size_t cell_of(double value) const {
    const auto key = std::bit_cast<uint64_t>(value);
    return key == 0 ? 0 : ((key - least_) >> shift_) + 1;
  }
  double lowest_in(size_t cell) const {
    return cell == 0 ? 0 : std::bit_cast<double>(least_ + ((cell - 1) << shift_));
  }

 private:
  uint64_t least_ = 0;  // the bits of the smallest positive value; zero has cell 0 to itself
  int shift_ = 0;
  size_t size_ = 0;
  bool has_one_value_ = false;
};

// Sorts values that are +0 or greater. On millions of values it is several times as fast as
// std::sort.
std::vector<double> sorted_latencies(std::vector<double> values);

// Like reserve(), but asks for huge pages. Faulting in millions of values through small pages costs
// as much as sorting them.
void reserve_in_huge_pages(std::vector<double>& values, size_t count);

}  // namespace microflow
