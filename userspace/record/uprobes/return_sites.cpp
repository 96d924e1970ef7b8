#include "collect/return_sites.h"

#include <bpf/bpf.h>

#include "base/error.h"
#include "binary/function_exits.h"

namespace microflow {

bool add_return_site(const mf_return_site& site, const ProcessTable& processes,
                     ObjectCache& objects, ProbeSet& probes) {
  const auto process = processes.find(site.process);
  const MemoryMap map = process ? process->memory_map() : MemoryMap();
  const Address address(site.address);
  const MapEntry* entry = find_entry(map, address);
  try {
    const auto object = entry != nullptr ? objects.mapped_at(*process, *entry) : nullptr;
    if (!object) return false;
    const auto in_file =
        object->file().code_address(address - entry->range.start + entry->file_offset);
    const auto instruction = in_file ? instruction_after_call(*object, *in_file) : std::nullopt;
    if (!instruction || instruction->probe_kind == ProbeKind::kUnprobeable) return false;
    constexpr int32_t kReturnAddressPopped = -8;
    probes.add(object->shared_file(), {*instruction,
                                       {static_cast<uint16_t>(site.function), MF_RETURNED,
                                        MF_ALWAYS, kReturnAddressPopped, 0}});
    return true;
  } catch (const Error&) {
    // An odd object or a full table is no reason to end a recording: such calls count as unpaired.
    return false;
  }
}

void mark_return_site_probed(const mf_return_site& site, const BpfCollector& collector) {
  const uint32_t state = MF_RETURN_SITE_PROBED;
  bpf_map_update_elem(collector.return_sites_fd(), &site, &state, BPF_ANY);
}

}  // namespace microflow
