/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * Measures how long threads spend in system calls or preempted, since a replay times only user
 * code. These programs are attached while the probes are in, and only if some function's calls are
 * held.
 */
#pragma once

#include <asm/unistd_64.h>

#include "task.bpf.h"

/* Null for a thread that has never met a probe. */
static __always_inline struct thread_state* probed_thread(void) {
  return bpf_task_storage_get(&threads, bpf_get_current_task_btf(), 0, 0);
}

SEC("?raw_tracepoint/sys_enter")
int time_system_call_entry(struct bpf_raw_tracepoint_args* context) {
  struct thread_state* thread = probed_thread();
  const __u64 number = context->args[1];
  if (!thread || number == MF_URETPROBE_SYSTEM_CALL || number == MF_UPROBE_SYSTEM_CALL) return 0;
  thread->system_call = number;
  thread->system_call_generation = control.generation;
  thread->system_call_began_ns = bpf_ktime_get_ns();
  return 0;
}

SEC("?raw_tracepoint/sys_exit")
int time_system_call_exit(struct bpf_raw_tracepoint_args* context) {
  (void)context;
  struct thread_state* thread = probed_thread();
  if (!thread || thread->system_call_began_ns == 0) return 0;
  __u64 duration_ns = bpf_ktime_get_ns() - thread->system_call_began_ns;
  thread->system_call_began_ns = 0;
  /* Otherwise this is the exit of a later call, and that one's was missed between two windows. */
  if (thread->system_call_generation != control.generation) return 0;
  if (thread->pid == 0 && thread->system_call == __NR_getppid) control.getppid_ns = duration_ns;
  duration_ns += control.system_call_floor_ns;
  thread->hit.kernel_ns += duration_ns;

  struct mf_system_call_event event = {
      {MF_EVENT_SYSTEM_CALL, 0, thread->hit.held_sample}, duration_ns, thread->system_call};
  if (event.header.sample == 0) return 0;
  struct mf_sample* sample = bpf_map_lookup_elem(&samples, &event.header.sample);
  if (!sample || ++sample->system_calls > MF_MAX_SYSTEM_CALL_EVENTS) {
    thread->hit.held_sample = 0;
  } else if (bpf_ringbuf_output(&events, &event, sizeof event, BPF_RB_NO_WAKEUP) != 0) {
    sample->incomplete = 1;
  }
  return 0;
}

/* A system call that wakes another thread often loses its CPU to it just after its tracepoint. */
SEC("?tp_btf/sched_switch")
int time_preemption(__u64* arguments) {
  struct thread_state* previous = probed_thread();
  if (previous && previous->system_call_began_ns == 0) {
    previous->switched_out_ns = bpf_ktime_get_ns();
    previous->system_call_generation = control.generation;
  }
  struct thread_state* next =
      bpf_task_storage_get(&threads, (struct task_struct*)arguments[2], 0, 0);
  if (!next || next->switched_out_ns == 0) return 0;
  if (next->system_call_generation == control.generation)
    next->hit.kernel_ns += bpf_ktime_get_ns() - next->switched_out_ns;
  next->switched_out_ns = 0;
  return 0;
}
