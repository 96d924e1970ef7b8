/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* What BPF tells the recorder about where threads spend their time. C and C++ both include this. */
#pragma once

#include "timeline.h"

#define MF_MOST_STACK_PAGES 8
#define MF_MOST_KERNEL_FRAMES 32

/* See long_waits.bpf.h and waits.bpf.h. */
enum mf_wait_following { MF_NO_WAITS, MF_LONG_WAITS, MF_ALL_WAITS };

/* The recorder sets all but `last_stack`. */
struct mf_sampling {
  __u64 period_ns;      /* of the timer, and of the sampling of waits; 0 to take no stacks */
  __u64 sample_cost_ns; /* what one interrupt of the timer costs the thread */
  __u64 copy_gap_ns;    /* the mean time between a CPU's copies of stacks, apart from the timer's */
  __u32 follows_waits;  /* an mf_wait_following */
  __u32 last_stack;
};

/* Per-CPU state. Each takes one cache line. */
struct mf_sampled_cpu {
  __u64 next_copy_ns;
  __u64 wait_cost_ns; /* a running total of what following waits has cost */
  __u64 unused[6];
};

enum mf_stack_event_type { MF_STACK_PAGE, MF_STACK_COPY, MF_THREAD_TIME, MF_SLOW_CALL };

struct mf_stack_event {
  __u32 type;
  __u32 stack; /* the number of a copy, or 0 for none */
};

/* The pages of a copy come before its mf_stack_copy. */
struct mf_stack_page {
  struct mf_stack_event header;
  __u64 address;
  __u8 bytes[4096];
};

struct mf_stack_copy {
  struct mf_stack_event header;
  __u32 process;
  __s32 kernel_bytes;
  __u64 ip;
  __u64 sp;
  __u64 bp;
  __u64 kernel[MF_MOST_KERNEL_FRAMES];
};

/* A timer sample, or a time off the CPU. A short wait is sent by chance, and stands for a period.
 */
struct mf_thread_time {
  struct mf_stack_event header;
  __u64 start_ns;
  __u64 duration_ns; /* 0 for a timer sample */
  __u32 thread;
  __u32 calls; /* how many probed calls the thread has begun */
  struct mf_party party;
  __u16 system_call; /* its number plus one; 0 outside a system call */
  __u8 cause;
  __u8 is_watched; /* had its call been slow, an mf_slow_call would say so */
};

struct mf_slow_call {
  struct mf_stack_event header;
  __u32 thread;
  __u32 function;
  __u64 start_ns;
  __u64 end_ns;
};
