// What wrong paths leave behind in the caches, and what that does to the right path.
//
// A call's Outcomes are those of its right path alone, since how far a wrong path gets depends on
// timing. So each timed run keeps its own L1 and first TLB, which both paths fill, and corrects the
// outcomes by them. A wrong path is taken to evict nothing from L2.
#pragma once

#include <span>
#include <unordered_map>

#include "explain/core/timeline.h"

namespace microflow {

class WrongPathRemains {
 public:
  explicit WrongPathRemains(const Outcomes& outcomes);

  // These are for the wrong path that is last in `uses`. The first two say where it finds its data
  // by now, and the next three note what it fetches.
  TlbResult translation_of(const WrongStep& step) const;
  Level level_of(const WrongStep& step) const;
  void touch_page(Address address, TlbResult found);
  void touch_line(Address address, Level found);
  // Returns when the line was first asked for, which is no later than `cycle`.
  Cycle fetch_code(Address address, Cycle cycle);

  // Gives the misses of a step of the right path. They are valid until the next call.
  std::span<const LineMiss> correct(std::span<const Access> accesses,
                                    std::span<const LineMiss> misses, StepEvents& events);
  std::optional<Cycle> take_code_request(Address line);

  std::vector<WrongPathUse> uses;

 private:
  std::optional<FirstLevel> first_;
  // These three hold what a wrong path has fetched and the right path has not yet wanted.
  std::unordered_map<uint64_t, size_t> lines_;  // with the index in `uses`
  std::unordered_map<uint64_t, size_t> pages_;
  std::unordered_map<uint64_t, Cycle> code_;
  std::vector<LineMiss> corrected_;
};

}  // namespace microflow
