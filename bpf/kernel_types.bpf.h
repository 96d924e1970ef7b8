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

struct upid {
  int nr;
};

struct pid {
  unsigned int level;
  struct upid numbers[];
};

struct task_struct {
  struct pid* thread_pid;
  struct signal_struct* signal;
  struct thread_struct thread;
};

#pragma clang attribute pop
