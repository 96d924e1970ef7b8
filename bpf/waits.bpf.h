/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * Samples the time that the target's threads spend off the CPU. It needs no probe, so it goes on
 * between the windows, and sees every long wait.
 */
#pragma once

#include "stacks.bpf.h"

struct wait {
  struct mf_thread_time time; /* its start is 0 while the thread runs */
  __u64 woken_ns;
};

/* By thread ID. Task storage would allocate memory, which the scheduler must not do. */
HASH(waits, __u32, struct wait, 1);

static const struct wait no_wait;

static __always_inline int is_in_target(const struct task_struct* task) {
  const __u32 process = visible_process_id(task);
  return bpf_map_lookup_elem(&watched, &process) != 0;
}

/* The recorder's helpers are its children, but so is a command that it has started. */
static __always_inline int is_recorders(const struct task_struct* task) {
  return BPF_CORE_READ(task, tgid) == control.recorder_tgid ||
         (BPF_CORE_READ(task, real_parent, tgid) == control.recorder_tgid && !is_in_target(task));
}

__noinline int name_task(struct mf_party* party, __u64 task_address) {
  const struct task_struct* task = (const struct task_struct*)task_address;
  if (!party) return 0;
  party->source = MF_SOURCE(is_recorders(task) ? MF_RECORDER : MF_TASK, visible_thread_id(task));
  bpf_core_read_str(party->name, sizeof party->name, &task->comm);
  return 0;
}

static __always_inline void charge_for_wait(__u64 events) {
  struct mf_cpu* cpu = this_cpu();
  struct mf_sampled_cpu* sampled = this_sampled_cpu();
  if (cpu) __sync_fetch_and_add(&cpu->period_cost_ns, events * MF_EVENT_COST_NS);
  if (sampled) sampled->wait_cost_ns += events * MF_EVENT_COST_NS;
}

/* Null unless the current thread is the target's. With -a, one is once it has been in a call. */
static __always_inline struct wait* wait_of_current(int has_been_in_call) {
  const __u32 thread = bpf_get_current_pid_tgid();
  if (thread == 0) return 0;
  struct wait* wait = bpf_map_lookup_elem(&waits, &thread);
  if (wait || (!has_been_in_call && !is_in_target(current_task()))) return wait;
  bpf_map_update_elem(&waits, &thread, &no_wait, BPF_NOEXIST);
  wait = bpf_map_lookup_elem(&waits, &thread);
  if (wait) wait->time.thread = visible_thread_id(current_task());
  return wait;
}

static __always_inline void begin_wait(struct wait* wait, __u32 cause, __u32 stack,
                                       const struct task_struct* next) {
  struct mf_thread_time* time = &wait->time;
  time->header = (struct mf_stack_event){MF_THREAD_TIME, stack};
  time->cause = cause;
  time->system_call = current_system_call();
  time->party.source = 0;
  if (cause == MF_PREEMPTED) name_task(&time->party, (__u64)next);
  wait->woken_ns = 0;
  time->start_ns = bpf_ktime_get_ns();
  charge_for_wait(1);
}

static __always_inline int is_wait_chosen(__u64 duration_ns) {
  const __u64 period_ns = sampling.period_ns;
  return period_ns != 0 && bpf_get_prandom_u32() % period_ns < duration_ns;
}

/* The thread is about to run again. As in switch_in(), it was preempted since its wake-up. */
__noinline int end_wait(__u32 thread) {
  struct wait* wait = bpf_map_lookup_elem(&waits, &thread);
  if (!wait || wait->time.start_ns == 0) return 0;
  struct mf_thread_time* time = &wait->time;
  const __u64 now_ns = bpf_ktime_get_ns();
  const int had_rival = (__u32)bpf_get_current_pid_tgid() != 0;
  if (time->cause == MF_BLOCKED && wait->woken_ns > time->start_ns && wait->woken_ns < now_ns &&
      had_rival) {
    time->duration_ns = wait->woken_ns - time->start_ns;
    if (is_wait_chosen(time->duration_ns))
      bpf_ringbuf_output(&stack_events, time, sizeof *time, BPF_RB_NO_WAKEUP);
    time->start_ns = wait->woken_ns;
    time->cause = MF_PREEMPTED;
    time->party.source = 0;
  }
  time->duration_ns = now_ns - time->start_ns;
  if (is_wait_chosen(time->duration_ns)) {
    if (time->cause == MF_PREEMPTED && (time->party.source == 0 || is_recorders(current_task())))
      name_task(&time->party, (__u64)current_task());
    bpf_ringbuf_output(&stack_events, time, sizeof *time, BPF_RB_NO_WAKEUP);
  }
  time->start_ns = 0;
  charge_for_wait(1);
  return 0;
}
