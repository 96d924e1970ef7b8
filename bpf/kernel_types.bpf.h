/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The few kernel fields we read. CO-RE finds their offsets when the program loads. */
#pragma once

#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct thread_struct {
  unsigned long fsbase;
};

struct signal_struct {
  int nr_threads;
};

struct mm_struct {
  unsigned long start_code;
  unsigned long end_code;
  unsigned long start_stack;
};

struct upid {
  int nr;
  struct pid_namespace* ns;
};

struct pid {
  unsigned int level;
  struct upid numbers[];
};

struct sigaction {
  void* sa_handler;
};

struct k_sigaction {
  struct sigaction sa;
};

struct sighand_struct {
  struct k_sigaction action[64];
};

typedef struct {
  unsigned long sig[1];
} sigset_t;

struct cfs_rq {
  int throttle_count;
};

struct sched_entity {
  struct cfs_rq* cfs_rq;
  __u64 sum_exec_runtime;
};

struct task_struct {
  unsigned int __state;
  unsigned int ptrace;
  int pid;
  int tgid;
  char comm[16];
  unsigned long nvcsw;
  unsigned long nivcsw;
  unsigned long min_flt;
  unsigned long maj_flt;
  struct sched_entity se;
  _Bool throttled; /* since Linux 6.18 */
  struct mm_struct* mm;
  struct task_struct* group_leader;
  struct task_struct* real_parent;
  struct pid* thread_pid;
  struct signal_struct* signal;
  struct sighand_struct* sighand;
  sigset_t blocked;
  struct thread_struct thread;
};

#pragma clang attribute pop
