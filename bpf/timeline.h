/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* What BPF tells the recorder about the time inside a slow call. Both C and C++ include this. */
#pragma once

#include "collector.h"

/* These match Cause in userspace/model/tail.h. */
enum mf_cause {
  MF_ON_CPU,
  MF_BLOCKED,
  MF_PREEMPTED,
  MF_THROTTLED,
  MF_PAGE_FAULT,
  MF_SYSCALL,
  MF_INTERRUPT,
  MF_CAUSES,
};

/* Who took the CPU, or ended a wait: a kind and a number. */
enum mf_source_kind { MF_NOBODY, MF_TASK, MF_DEVICE, MF_VECTOR, MF_SOFTIRQ, MF_RECORDER };
#define MF_SOURCE_BITS 24
#define MF_SOURCE(kind, number) \
  ((__u32)(kind) << MF_SOURCE_BITS | ((__u32)(number) & ((1U << MF_SOURCE_BITS) - 1)))

struct mf_party {
  __u32 source;
  char name[16]; /* of a task or a device */
};

struct mf_span {
  __u64 start_ns;
  __u64 duration_ns;
  __u64 fault_address;
  struct mf_party party;
  __u32 stack;       /* the number of a copy of the thread's stack, or 0; see stacks.h */
  __u16 system_call; /* its number plus one; 0 outside a system call */
  __u16 cpu;
  __u16 next_cpu;
  __u16 cause;
};

/* Running totals, so a call's share is the difference over it. MF_ON_CPU has no total. */
struct mf_totals {
  __u64 spans;
  __u64 sampling_ns; /* what our timer and our copies of its stack have cost the thread */
  __u64 ns[MF_CAUSES];
  __u32 counts[MF_CAUSES];
};

#define MF_RECENT_SPANS 64

struct mf_timeline {
  struct mf_totals totals;
  struct mf_span longest[MF_CAUSES]; /* since the thread's outermost call began */
  struct mf_span recent[MF_RECENT_SPANS];
};

struct mf_timeline_event {
  struct mf_event header;
  __u64 threshold_ns;
  __u64 end_ns;
  __u64 return_address;
  __u64 is_followed; /* 0 if the call ended on another thread than it began on */
  struct mf_totals before;
  struct mf_timeline timeline;
};

/* Where a tracepoint's fields are, as a BPF cookie. */
#define MF_FIELDS(first, second) ((__u64)(first) | (__u64)(second) << 16)

#define MF_STACK_PAGES 4

/* What one kernel event is taken to cost a thread that is in a call. */
#define MF_EVENT_COST_NS 150
