#pragma once

#include "collect/object_cache.h"
#include "collect/probe_set.h"

namespace microflow {

// Adds a probe where a function's caller resumes, for calls that return from code we cannot follow.
// False if that place cannot be probed safely, as in generated code.
bool add_return_site(const mf_return_site& site, const ProcessTable& processes,
                     ObjectCache& objects, ProbeSet& probes);

// Tells BPF that calls returning there are seen from now on.
void mark_return_site_probed(const mf_return_site& site, const BpfCollector& collector);

}  // namespace microflow
