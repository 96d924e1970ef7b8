// Learns to recognise a function's slow calls at their entry, so that they can be held.
//
// A call is known to be slow only when it returns, which is too late to copy the memory that it has
// changed. But slow calls recur. So this looks for one word that has the same value in several slow
// calls and in no typical one: an argument, a word that an argument points to, or the return
// address. It finds nothing if slowness goes with a range of values; `--when` can state that.
#pragma once

#include <deque>
#include <map>

#include "record/backend/sample_source.h"
#include "record/plan/probe_plan.h"

namespace microflow {

class SlowCallPredictor {
 public:
  // The sample's buffers must not have been trimmed yet.
  void add(const Sample& sample, const FunctionPlan& plan, bool is_slow);
  // Empty until there is a telling word.
  Condition resemblance() const;

 private:
  struct Feature {
    Register source = kRdi;
    std::optional<int32_t> offset;  // nothing for the register itself
    uint64_t value = 0;

    bool operator<(const Feature& other) const {
      return std::tie(source, offset, value) < std::tie(other.source, other.offset, other.value);
    }
  };

  // The features of the latest calls of one kind, and how many of those calls have each.
  struct Recent {
    std::deque<std::vector<Feature>> calls;
    std::map<Feature, size_t> counts;

    void add(std::vector<Feature> features, size_t most_calls);
  };

  Recent slow_;
  Recent typical_;
};

}  // namespace microflow
