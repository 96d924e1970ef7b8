// Recorded code calls into the vDSO at production's address, but that vDSO reads clock pages which
// only production's kernel kept current. So its entry points are made to lead to the runner's own.
#pragma once

#include <array>

#include "base/address.h"
#include "runner/protocol.h"

namespace microflow {

// This kernel's vDSO. It is the same in every process.
ByteView own_vdso();

// The vDSO and its data pages, relative to the vDSO.
std::array<runner::VdsoPart, 4> own_vdso_parts();

// A copy of `recorded` whose functions jump to those of this kernel's vDSO, loaded at `ours`.
// With `plays_clocks`, those that read a clock make the system call instead, which a tape serves.
Bytes redirect_vdso(ByteView recorded, Address ours, bool plays_clocks);

}  // namespace microflow
