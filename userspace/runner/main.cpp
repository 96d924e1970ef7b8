// The runner: a process with nothing in it but these few pages, so that recorded memory can go
// back to its original addresses. It carries out its parent's steps and decides nothing.
#include <elf.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <cerrno>

#include "runner/call.h"
#include "runner/condition.h"
#include "runner/core_width.h"
#include "runner/page_fetch.h"
#include "runner/protocol.h"
#include "runner/sampling.h"
#include "runner/seccomp.h"
#include "runner/system.h"
#include "runner/tape_player.h"

extern "C" void play_without_trap();

namespace microflow::runner {
namespace {

constexpr uint64_t kFsGsBaseCapability = 2;

uint64_t auxiliary_value(const uint64_t* initial_stack, uint64_t type) {
  const uint64_t* word = initial_stack + initial_stack[0] + 2;  // past argc and argv
  while (*word++ != 0) {                                        // and the environment
  }
  for (; word[0] != AT_NULL; word += 2) {
    if (word[0] == type) return word[1];
  }
  return 0;
}

// The kernel put the vDSO and our first stack where the recorded process had its libraries. This
// moves the vDSO away and unmaps the rest. Returns the vDSO's new address.
uint64_t clear_address_space(const Shared& shared, uint64_t vdso) {
  bool moved_any = false;
  for (const VdsoPart& part : shared.vdso_parts) {
    if (part.size == 0 || vdso == 0) continue;
    const int64_t result = system_call(SYS_mremap, vdso + part.offset, part.size, part.size,
                                       MREMAP_MAYMOVE | MREMAP_FIXED, kVdsoAddress + part.offset);
    // Some kernels seal the vDSO in place. We then rely on address randomisation to keep it clear
    // of recorded memory.
    if (result < 0 && !moved_any) return vdso;
    require(result);
    moved_any = true;
  }
  require(system_call(SYS_munmap, kEnd, kUserSpaceEnd - kEnd));
  return moved_any ? kVdsoAddress : 0;
}

// Word by word: `rep movsb` may write whole lines without caching them as ordinary stores do.
void copy(uint8_t* to, const uint8_t* from, uint64_t size) {
  constexpr uint64_t kWord = 16;
  uint64_t done = 0;
  for (; done + kWord <= size; done += kWord) __builtin_memcpy(to + done, from + done, kWord);
  for (; done < size; ++done) to[done] = from[done];
}

// Returns 0, minus errno, or 1 for a call that did not return.
int64_t carry_out(const Step& step, uint8_t* data) {
  switch (step.operation) {
    case Operation::kMap: {
      if (step.size == kPageSize && add_blank_page(step.address)) return 0;
      const int64_t result =
          system_call(SYS_mmap, step.address, step.size, PROT_READ | PROT_WRITE, kMapFlags, ~0ULL);
      return result < 0 ? result : 0;
    }
    case Operation::kProtect:
      return system_call(SYS_mprotect, step.address, step.size, step.protection);
    case Operation::kDiscard:
      if (discard_pages(step.address, step.size)) return 0;
      [[fallthrough]];
    case Operation::kUnmap: return system_call(SYS_munmap, step.address, step.size);
    case Operation::kWrite: copy(pointer_to<uint8_t>(step.address), data, step.size); return 0;
    case Operation::kRead: copy(data, pointer_to<uint8_t>(step.address), step.size); return 0;
    case Operation::kCall: return call(*reinterpret_cast<CallFrame*>(data), step.size) ? 0 : 1;
    case Operation::kExtendTape: extend_tape(data, step.size); return 0;
    case Operation::kCondition:
      condition(reinterpret_cast<const uint64_t*>(data), step.size / sizeof(uint64_t));
      return 0;
    case Operation::kResume: return resume(*reinterpret_cast<CallFrame*>(data)) ? 0 : 1;
    case Operation::kCount:
      // A failed read leaves zeroes, which the parent takes to mean that the counters were not
      // running.
      system_call(SYS_read, kCounterFd, address_of(data), step.size);
      return 0;
    case Operation::kGauge: *reinterpret_cast<uint64_t*>(data) = gauge_core_width(); return 0;
  }
  return -EINVAL;
}

void run_batch(Shared& shared) {
  const ScopedSampling sampling(shared);
  for (uint32_t index = 0; index < shared.step_count; ++index) {
    const Step step = shared.steps[index];
    const int64_t result = carry_out(step, shared.data.data() + step.data);
    if (result < 0) shared.error = static_cast<int32_t>(-result);
    if (result != 0) return;
    __atomic_store_n(&shared.steps_done, index + 1, __ATOMIC_RELAXED);
  }
}

}  // namespace

extern "C" [[noreturn]] void runner_main(const uint64_t* initial_stack) {
  require(system_call(SYS_mmap, kSharedAddress, sizeof(Shared), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_FIXED, kSharedFd));
  Shared& shared = *pointer_to<Shared>(kSharedAddress);
  system_call(SYS_prctl, PR_SET_NAME, address_of("microflow-run"));
  prepare_for_calls((auxiliary_value(initial_stack, AT_HWCAP2) & kFsGsBaseCapability) != 0);
  shared.vdso_address =
      clear_address_space(shared, auxiliary_value(initial_stack, AT_SYSINFO_EHDR));
  shared.tape_player = reinterpret_cast<uint64_t>(&play_without_trap);
  shared.region_exit = region_exit();
  // The reservation for fetched pages would replace a vDSO that could not be moved.
  enter_sandbox(shared.has_counters,
                shared.reads_target && shared.vdso_address - kBase < kEnd - kBase);

  char token = 0;
  while (system_call(SYS_write, kChannelFd, address_of(&token), 1) == 1 &&
         system_call(SYS_read, kChannelFd, address_of(&token), 1) == 1) {
    run_batch(shared);
  }
  exit_with(0);
}

}  // namespace microflow::runner
