// Copies the pages that a call needs while its thread is held, so all that counts is speed.
//
// A fault costs about ten times as much as refreshing a page that is mapped already. So the pages
// that calls often touch stay mapped, and are copied whether or not this call needs them.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "replay/sandbox.h"

namespace microflow {

class PageFinder {
 public:
  struct Found {
    std::vector<Page> pages;
    bool is_out_of_time = false;  // so the call may touch others
  };

  // Does whatever can be done ahead of a hold. `code` has addresses that calls have run.
  void prepare(MemorySource& memory, const std::set<Address>& code);
  // All that the call touches before it returns or fails, and perhaps more.
  Found find(MemorySource& memory, const Call& call, int64_t limit_ns);
  // Tells which pages a call has turned out to need.
  void learn(const std::vector<Page>& pages);

  Sandbox& sandbox() { return sandbox_; }

 private:
  void open(Address page);
  std::vector<Address> guess_next_pages(const MemorySource& memory, const Page& page,
                                        Address touched) const;

  Sandbox sandbox_;
  std::set<Address> mapped_;
  std::set<Address> parked_;  // inaccessible, but quicker to bring back than a new mapping
  std::map<Address, double> popularity_;  // about the share of recent calls that touched it
};

}  // namespace microflow
