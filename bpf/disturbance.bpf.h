/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * Tells whether the operating system has disturbed a call, from four of its thread's counters. That
 * needs no tracepoint, so it costs the rest of the host nothing.
 */
#pragma once

#include "task.bpf.h"

/* The counters' low bits, in the order of mf_disturbance. */
static __always_inline __u64 disturbance_counts(void) {
  const struct task_struct* task = bpf_get_current_task_btf();
  /* The scheduler adds to the run time only when it is entered, as it is at each tick. */
  return (__u64)(__u16)task->nvcsw | (__u64)(__u16)task->nivcsw << 16 |
         (__u64)(__u16)(task->min_flt + task->maj_flt) << 32 |
         (__u64)(__u16)task->se.sum_exec_runtime << 48;
}

/*
 * Returns MF_DISTURBANCES if there was none. A long call meets ticks and faults because it is long,
 * so those count only if they could be a tenth of it.
 */
static __always_inline __u32 disturbance_since(__u64 before, __u64 latency_ns) {
  const __u64 most_ns_each = 10000;
  const __u64 now = disturbance_counts();
  const __u64 faults = (__u16)((now >> 32) - (before >> 32));
  if ((__u16)(now ^ before) != 0) return MF_WAS_BLOCKED;
  if ((__u16)((now ^ before) >> 16) != 0) return MF_WAS_PREEMPTED;
  if (10 * most_ns_each * faults > latency_ns) return MF_HAD_FAULTS;
  return (now ^ before) >> 48 != 0 && 10 * most_ns_each > latency_ns ? MF_WAS_INTERRUPTED
                                                                     : MF_DISTURBANCES;
}
