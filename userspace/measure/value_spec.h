// Values as the user writes them: 5   1,2,4   0..100   0..100:10   uniform(1,9)   normal(50,10)
// exponential(50)   lognormal(50,0.5)
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace microflow {

class ValueSpec {
 public:
  // Holds every 64-bit integer exactly.
  using Number = long double;

  // `names` are constants that may be used, such as an enum's. Fails, naming the bad part.
  explicit ValueSpec(std::string_view text,
                     const std::vector<std::pair<std::string, Number>>& names = {});

  // How many values it lists. Nothing for a distribution.
  std::optional<uint64_t> count() const;
  // The value for call `index` of `calls`. A list repeats. A range with more values than there are
  // calls is spread evenly over them.
  Number at(uint64_t index, uint64_t calls, std::mt19937_64& random) const;

 private:
  enum class Shape : uint8_t { kList, kRange, kUniform, kNormal, kExponential, kLogNormal };

  Shape shape_ = Shape::kList;
  std::vector<Number> numbers_;  // the values; first, last and step; or the parameters
};

}  // namespace microflow
