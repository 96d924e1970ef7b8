// Lets a search report that it may be incomplete.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace microflow {

// Collects the distinct reasons why a search may have missed paths.
class Gaps {
 public:
  void add(std::string reason) {
    constexpr size_t kMost = 50;
    if (list_.size() < kMost && std::ranges::find(list_, reason) == list_.end())
      list_.push_back(std::move(reason));
  }
  const std::vector<std::string>& list() const { return list_; }

 private:
  std::vector<std::string> list_;
};

}  // namespace microflow
