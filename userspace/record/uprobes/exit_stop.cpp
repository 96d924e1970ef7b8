#include "record/uprobes/exit_stop.h"

#include <algorithm>
#include <csignal>

#include "target/process_code.h"

namespace microflow {

ExitStop::ExitStop(BpfCollector& collector, const Process& command, const Objects& objects)
    : collector_(collector), pid_(command.pid()) {
  shared(collector_.control().exit_pid) = pid_;
  for (const auto& object : objects) {
    const auto symbol = std::ranges::find(object->symbols(), "_exit", &FunctionSymbol::name);
    // Skip the dynamic linker's private copy of _exit().
    if (symbol == object->symbols().end() || (symbol->is_local && object != objects.front()))
      continue;
    const auto first = decode(object->file().code_from(symbol->address), symbol->address);
    if (!first || first->probe_kind == ProbeKind::kUnprobeable) return;
    const auto bias = load_bias(object->file(), command);
    if (!bias ||
        !patched_bytes(command, object->file(), *bias, {first->address, first->next()}).empty())
      return;
    const uint32_t site = collector_.new_site();
    collector_.site(site) = {1, MF_TRAP_STEPPED, {{0, MF_EXITING, MF_ALWAYS, 0, 0}}};
    collector_.attach({object->file().fd(),
                       pid_,
                       {object->file().code_offset(symbol->address)},
                       {MF_COOKIE(MF_RECORDER_PROCESS, 0, site)}},
                      links_);
    return;
  }
}

ExitStop::~ExitStop() {
  // Close the links first. That waits for a BPF program which is about to stop the command.
  links_.clear();
  if (is_reached()) ::kill(pid_, SIGCONT);
}

}  // namespace microflow
