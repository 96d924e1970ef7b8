/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * Finds only the long waits of the target's threads, where they switch so often that waits.bpf.h
 * costs too much. A short wait then costs little more than two readings of the clock. It is not
 * known who ended a wait, and the time from the wake-up until the thread runs counts as part of it.
 */
#pragma once

#include "waits.bpf.h"

struct long_wait {
  __u32 thread; /* 0 if the slot is free */
  __u32 stack;
  __u64 place; /* where that stack was copied */
  __u64 place_ns;
  __u64 start_ns; /* 0 while the thread runs */
  __u16 system_call;
  __u16 cause;
};

/* An array is quicker than a hash table. Threads that share a slot take turns. */
#define LONG_WAIT_SLOTS 16384
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, LONG_WAIT_SLOTS);
  __type(key, __u32);
  __type(value, struct long_wait);
} long_waits SEC(".maps");

static __always_inline struct long_wait* long_wait_slot(__u32 thread) {
  const __u32 index = thread % LONG_WAIT_SLOTS;
  return bpf_map_lookup_elem(&long_waits, &index);
}

/* Null unless the thread is followed. */
static __always_inline struct long_wait* long_wait_of(__u32 thread) {
  struct long_wait* wait = long_wait_slot(thread);
  return wait && thread != 0 && wait->thread == thread ? wait : 0;
}

/* The timer calls this for the target's threads, so a switch need not ask whose thread it is. */
static __always_inline void follow_long_waits(__u32 thread) {
  struct long_wait* wait = long_wait_slot(thread);
  if (wait && wait->thread != thread) *wait = (struct long_wait){thread};
}

static __always_inline void begin_long_wait(void* context, struct long_wait* wait, __u32 cause) {
  const struct pt_regs* registers = user_registers();
  const __u64 place = registers->rip ^ registers->rsp << 16 ^ cause;
  const __u64 now_ns = bpf_ktime_get_ns();
  if (place != wait->place || wait->stack == 0 || now_ns - wait->place_ns > STACK_FRESH_NS) {
    __u64 cost_ns = 0;
    wait->stack = stack_at_place(context, cause, &cost_ns);
    wait->place = place;
    wait->place_ns = now_ns;
  }
  wait->system_call = current_system_call();
  wait->cause = cause;
  wait->start_ns = now_ns;
  charge_for_wait(2); /* for its end too */
}

/* The task is about to run again. `calls` is as in mf_thread_time. */
__noinline int emit_long_wait(const struct long_wait* wait, __u64 task_address, __u32 calls) {
  if (!wait) return 0;
  struct mf_thread_time time = {.header = {MF_THREAD_TIME, wait->stack},
                                .start_ns = wait->start_ns,
                                .duration_ns = bpf_ktime_get_ns() - wait->start_ns,
                                .thread = visible_thread_id((const void*)task_address),
                                .calls = calls,
                                .system_call = wait->system_call,
                                .cause = wait->cause};
  if (wait->cause == MF_PREEMPTED) name_task(&time.party, (__u64)current_task());
  bpf_ringbuf_output(&stack_events, &time, sizeof time, BPF_RB_NO_WAKEUP);
  return 0;
}
