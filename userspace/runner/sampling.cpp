#include "runner/sampling.h"

#include <sys/time.h>

#include "runner/system.h"

namespace microflow::runner {

void ScopedSampling::set_timer(int64_t period_us) {
  const itimerval timer{{0, period_us}, {0, period_us}};
  system_call(SYS_setitimer, ITIMER_REAL, address_of(&timer));
}

void note_sample(uint64_t instruction) {
  Shared& shared = *pointer_to<Shared>(kSharedAddress);
  const bool is_ours = instruction - kBase < kEnd - kBase;
  if (!is_ours && shared.sample_count < shared.samples.size())
    shared.samples[shared.sample_count++] = instruction;
}

}  // namespace microflow::runner
