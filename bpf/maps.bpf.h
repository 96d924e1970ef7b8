/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The maps and global variables of the BPF programs, with a few helpers that use them. */
#pragma once

#include <linux/bpf.h>
// Needs the types above.
#include <bpf/bpf_helpers.h>

#include "collector.h"

const volatile __u32 function_count = 1;
const volatile __u32 cpu_count = 1;
const volatile __u32 counter_count = 0;
const volatile __u32 watches_tails = 0;
const volatile __u32 stash_count = 1;
const volatile __u32 has_stubs = 0;
/* If calls may be held, each function has a second histogram, of its time outside system calls. */
const volatile __u32 histogram_rows = 1;

struct mf_control control;

#define MAPPED_ARRAY(name, value_type, entries) \
  struct {                                      \
    __uint(type, BPF_MAP_TYPE_ARRAY);           \
    __uint(map_flags, BPF_F_MMAPABLE);          \
    __uint(max_entries, entries);               \
    __type(key, __u32);                         \
    __type(value, value_type);                  \
  } name SEC(".maps")

#define HASH(name, key_type, value_type, entries) \
  struct {                                        \
    __uint(type, BPF_MAP_TYPE_HASH);              \
    __uint(max_entries, entries);                 \
    __type(key, key_type);                        \
    __type(value, value_type);                    \
  } name SEC(".maps")

/* Where a map is declared with one entry, the recorder sets its real size before loading. */
MAPPED_ARRAY(sites, struct mf_site, MF_MAX_SITES);
MAPPED_ARRAY(functions, struct mf_function, 1);
MAPPED_ARRAY(histograms, struct mf_histogram, 1);
MAPPED_ARRAY(cpus, struct mf_cpu, 1);

/* Keyed by stack address and not by thread, so a fiber may finish its call on another thread. */
HASH(frames, struct mf_frame_key, struct mf_frame, MF_MAX_FRAMES);
HASH(samples, __u64, struct mf_sample, 8192);
HASH(return_sites, struct mf_return_site, __u32, 4096);
/* The PIDs whose forks the governor hears of. */
HASH(watched, __u32, __u32, 8192);

/* What every action needs to know about the probe that fired. */
struct hit {
  __u64 now_ns;
  __u64 registers[16];
  __u64 ip;
  __u64 flags;
  __u64 probe_cost; /* the thread's total, up to this hit */
  __u32 process;
  __u32 thread;
  __u32 holds;        /* how often the thread has been held */
  __u32 is_admitting; /* a call may begin */
  __u32 is_attached;  /* all of this process's probes are in */
  __u32 is_held;      /* the call that this hit has sampled is to be held */
  /* These three are for a hit on the doorbell. Otherwise the reason is MF_STUB_NONE. */
  struct mf_stub_news stub;
  struct mf_action stub_action;
  __u32 was_thread_watched;
  /* These two last from hit to hit. */
  __u64 kernel_ns;   /* the thread's total time in system calls, while that was measured */
  __u64 held_sample; /* of the held call that it is in, or was in last */
};

/* The time that probes have cost a thread. */
struct thread_cost {
  __u64 total_ns;
  __u64 before_period_ns;
  __u32 period;
  __u32 holds;
};

struct thread_state {
  struct thread_cost cost;
  __u64 system_call_began_ns; /* 0 unless it is in one */
  __u64 switched_out_ns;      /* 0 unless it has lost its CPU outside a system call */
  __u32 system_call;
  __u32 system_call_generation;
  __u32 pid; /* of its process, as the recorder sees it; 0 until it is needed */
  /* Kept here because a chain of BPF calls has only 512 bytes of stack. Probes do not nest. */
  struct hit hit;
};

struct {
  __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, int);
  __type(value, struct thread_state);
} threads SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 8 << 20);
} events SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 64 << 10);
} alarms SEC(".maps");

/* The perf events that are counted: all of CPU 0's, then all of CPU 1's, and so on. */
struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u32);
} counters SEC(".maps");

#define COUNT(counter) __sync_fetch_and_add(&(counter), 1)

enum { RSP = 4, RBP = 5, RSI = 6, RDI = 7 };

static __always_inline __u32 stub_reason(const struct hit* hit) {
  return has_stubs ? hit->stub.reason : MF_STUB_NONE;
}

static __always_inline struct mf_cpu* this_cpu(void) {
  const __u32 index = bpf_get_smp_processor_id();
  return bpf_map_lookup_elem(&cpus, &index);
}

/* Wakes the governor, once, if a thread or CPU has paid more than this period allows. */
static __always_inline void check_cost(__u64 cost_ns) {
  const __u64 limit_ns = control.cost_limit_ns;
  if (limit_ns == 0 || cost_ns <= limit_ns) return;
  control.cost_limit_ns = 0;
  struct mf_alarm alarm = {0};
  bpf_ringbuf_output(&alarms, &alarm, sizeof alarm, BPF_RB_FORCE_WAKEUP);
}

static __always_inline struct mf_frame_key key_of(const struct hit* hit,
                                                  const struct mf_action* action) {
  const __u64 base = action->frame_base == MF_HOST_RBP ? hit->registers[RBP] : hit->registers[RSP];
  return (struct mf_frame_key){hit->process, action->function, base + action->stack_growth};
}

/* A register as it was when the call began. A region begins right at its probe. */
static __always_inline __u64 entry_register(const struct hit* hit, const struct mf_action* action,
                                            __u64 number) {
  const int has_grown = number == RSP && action->frame_base == MF_OWN_RSP;
  return hit->registers[number & 15] + (has_grown ? action->stack_growth : 0);
}
