#include "record/capture/page_predictor.h"

#include <algorithm>

namespace microflow {
namespace {

constexpr int kCallsRemembered = 32;
constexpr double kForgottenShare = 0.002;

}  // namespace

void PagePredictor::learn(const std::vector<NeededPage>& pages) {
  const double rate = 1.0 / std::min(++calls_, kCallsRemembered);
  for (auto& [address, share] : shares_) share *= 1 - rate;
  for (const NeededPage& page : pages) shares_[page.fetched.address] += rate;
  std::erase_if(shares_, [](const auto& each) { return each.second < kForgottenShare; });
}

std::vector<Address> PagePredictor::pages_with_share(double least) const {
  std::vector<Address> pages;
  for (const auto& [address, share] : shares_) {
    if (share >= least) pages.push_back(address);
  }
  return pages;
}

}  // namespace microflow
