/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Counts events for sampled calls. The counters are the CPU's, so the call must keep its CPU. */
#pragma once

#include "task.bpf.h"

static __always_inline __u64 context_switches(void) {
  const struct task_struct* task = current_task();
  return BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw);
}

/*
 * Replaces each count by the counter's value minus that count, so a second call leaves the
 * difference. Returns how long the counters have been off the PMU, or -1.
 */
__noinline __s64 subtract_from_counters(struct mf_sample* sample) {
  if (!sample) return -1;
  __u64 uncounted_ns = 0;
  for (__u32 i = 0; i < MF_MAX_COUNTERS && i < counter_count; ++i) {
    struct bpf_perf_event_value value;
    const __u32 index = bpf_get_smp_processor_id() * counter_count + i;
    if (bpf_perf_event_read_value(&counters, index, &value, sizeof value) != 0) return -1;
    sample->exit.counts[i] = value.counter - sample->exit.counts[i];
    uncounted_ns += value.enabled - value.running;
  }
  return (__s64)uncounted_ns;
}

static __always_inline void start_counting(struct mf_sample* sample) {
  if (counter_count == 0) return;
  sample->switches = context_switches();
  sample->uncounted_ns = subtract_from_counters(sample);
}

static __always_inline void stop_counting(struct mf_sample* sample) {
  if (counter_count == 0) return;
  const __s64 uncounted_ns = subtract_from_counters(sample);
  sample->exit.has_counts = uncounted_ns >= 0 && (__u64)uncounted_ns == sample->uncounted_ns &&
                            context_switches() == sample->switches;
}
