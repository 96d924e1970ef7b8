// Predicts the pages that a function's next call will touch, from those that earlier calls touched.
//
// A page that has to be fetched on a fault costs a held thread about four times as much as one that
// is read in a batch. And a constant page need not be read during the hold at all.
#pragma once

#include <map>
#include <vector>

#include "sandbox/verification.h"

namespace microflow {

class PagePredictor {
 public:
  void learn(const std::vector<NeededPage>& pages);
  // The pages that at least that share of recent calls touched, in ascending order.
  std::vector<Address> pages_with_share(double least) const;

 private:
  std::map<Address, double> shares_;
  int calls_ = 0;
};

}  // namespace microflow
