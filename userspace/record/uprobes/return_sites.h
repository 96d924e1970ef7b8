// A function can end with a jump into code that we cannot follow. Its calls are then timed by a
// probe at the return site: the instruction in the caller that comes after the call.
#pragma once

#include "record/uprobes/probe_set.h"
#include "target/object_cache.h"

namespace microflow {

// Return addresses that need a probe before calls that return to them can be timed. The capture
// thread and the governor's add them, and the session's thread takes them.
class WantedReturnSites {
 public:
  void add(const mf_return_site& site) {
    const std::scoped_lock lock(mutex_);
    sites_.push_back(site);
  }

  std::vector<mf_return_site> take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(sites_, {});
  }

 private:
  std::mutex mutex_;
  std::vector<mf_return_site> sites_;
};

// Adds a probe where a function's caller resumes, for calls that return from code we cannot follow.
// False if that place cannot be probed safely, as in generated code.
bool add_return_site(const mf_return_site& site, const ProcessTable& processes,
                     ObjectCache& objects, ProbeSet& probes);

// Tells BPF that calls returning there are seen from now on.
void mark_return_site_probed(const mf_return_site& site, const BpfCollector& collector);

}  // namespace microflow
