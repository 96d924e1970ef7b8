// Which instructions may carry a uprobe on this host, and what the kernel then does with them.
//
// The rules follow arch/x86/kernel/uprobes.c. An instruction counts as unprobeable if any kernel
// refuses it or runs it wrongly, so that a plan does not depend on the kernel's version.
#pragma once

#include "binary/x86/instruction.h"

namespace microflow {

// Returns whether the CPU and the kernel offer shadow stacks to programs. If they do, any thread
// can enable one at any time, and glibc does so at start-up, so checking a process's current state
// is not enough.
//
// A `ret` kills a process whose shadow stack disagrees with its stack. Before Linux 7.2 a probed
// `call` makes the two disagree, and before 6.11 so does a uretprobe. Neither kind of probe is used
// on such a host.
bool host_offers_shadow_stacks();

namespace zydis {

struct Decoded;

// The caller must already have filled in the `flow`, `condition` and `enters_kernel` fields of
// `instruction`.
ProbeKind probe_kind_of(const Decoded& decoded, const Instruction& instruction);

}  // namespace zydis
}  // namespace microflow
