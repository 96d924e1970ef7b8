/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Samples the target's threads while they run. Each CPU has a timer, whatever it is running. */
#pragma once

#include "kernel_events.bpf.h"

SEC("?perf_event")
int on_timer(struct bpf_perf_event_data* context) {
  const __u32 thread = bpf_get_current_pid_tgid();
  struct watch* watch = bpf_map_lookup_elem(&watches, &thread);
  if (thread == 0 || (!watch && !is_in_target(current_task()))) return 0;
  struct mf_cpu* cpu = this_cpu();
  if (cpu) __sync_fetch_and_add(&cpu->period_cost_ns, sampling.sample_cost_ns);
  follow_long_waits(thread);

  const int is_in_kernel = (context->regs.cs & 3) == 0;
  struct mf_thread_time time = {.header = {MF_THREAD_TIME, copy_stack(context, is_in_kernel)},
                                .start_ns = bpf_ktime_get_ns(),
                                .thread = visible_thread_id(current_task()),
                                .system_call = is_in_kernel ? current_system_call() : 0};
  time.cause = !is_in_kernel ? MF_ON_CPU : time.system_call ? MF_SYSCALL : MF_INTERRUPT;
  if (watch) time.calls = watch->calls;
  if (watch && is_in_call(watch)) {
    time.is_watched = control.admitting != 0;
    if (watch->hard.source) watch->hard.source = MF_SOURCE(MF_RECORDER, 0);
    watch->timeline.totals.sampling_ns += sampling.sample_cost_ns;
  }
  bpf_ringbuf_output(&stack_events, &time, sizeof time, BPF_RB_NO_WAKEUP);
  return 0;
}

/* The recorder runs this itself, before it samples. */
SEC("?raw_tracepoint")
int on_recorder_start(void* context) {
  (void)context;
  learn_pid_namespace();
  return 0;
}
