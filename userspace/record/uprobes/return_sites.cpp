#include "record/uprobes/return_sites.h"

#include <bpf/bpf.h>

#include "base/error.h"
#include "binary/functions/function_exits.h"
#include "target/process_code.h"

namespace microflow {

bool add_return_site(const mf_return_site& site, const ProcessTable& processes,
                     ObjectCache& objects, ProbeSet& probes) {
  const auto process = processes.find(site.process);
  try {
    const auto code = process ? objects.code_at(*process, Address(site.address)) : std::nullopt;
    if (!code) return false;
    const auto& object = code->object;
    const auto instruction = instruction_after_call(*object, code->address);
    if (!instruction || instruction->probe_kind == ProbeKind::kUnprobeable) return false;
    const uint64_t bias = site.address - instruction->address;
    const CodeRange range{instruction->address, instruction->next()};
    if (!patched_bytes(*process, object->file(), bias, range).empty()) return false;
    probes.add(object->shared_file(), {*instruction, static_cast<uint16_t>(site.function),
                                       ProbeRole::kReturned, kReturnAddressPopped});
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
