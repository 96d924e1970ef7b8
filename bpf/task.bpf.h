/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* What we ask the kernel about a thread. */
#pragma once

#include "maps.bpf.h"
// Needs the helpers above.
#include <bpf/bpf_core_read.h>

#include "kernel_types.bpf.h"

static __always_inline const struct task_struct* current_task(void) {
  return (const struct task_struct*)bpf_get_current_task();
}

static __always_inline const struct upid* number_at_level(const struct pid* pid, __u64 level) {
  return (const struct upid*)((const char*)pid + bpf_core_field_offset(struct pid, numbers) +
                              level * bpf_core_type_size(struct upid));
}

/* Learns the recorder's PID namespace. It must run in one of the recorder's threads. */
static __always_inline void learn_pid_namespace(void) {
  const struct pid* pid = BPF_CORE_READ(current_task(), group_leader, thread_pid);
  const __u32 level = BPF_CORE_READ(pid, level);
  const struct upid* number = number_at_level(pid, level);
  control.pid_namespace_level = level;
  control.pid_namespace = (__u64)BPF_CORE_READ(number, ns);
  control.recorder_pid = BPF_CORE_READ(number, nr);
  control.recorder_tgid = BPF_CORE_READ(current_task(), tgid);
}

/* The thread's number as the recorder's PID namespace knows it, or 0 if it does not. */
static __always_inline __u32 visible_thread_id(const struct task_struct* task) {
  const struct pid* pid = BPF_CORE_READ(task, thread_pid);
  if (BPF_CORE_READ(pid, level) < control.pid_namespace_level) return 0;
  const struct upid* number = number_at_level(pid, control.pid_namespace_level);
  return (__u64)BPF_CORE_READ(number, ns) == control.pid_namespace ? BPF_CORE_READ(number, nr) : 0;
}

static __always_inline __u32 visible_process_id(const struct task_struct* task) {
  return visible_thread_id(BPF_CORE_READ(task, group_leader));
}

/* Whether this signal would stop the thread for its tracer, and do nothing else. */
static __always_inline int can_be_held_with(const struct task_struct* task, __u32 signal) {
  const __u64 index = (signal - 1) & 63;
  const char* actions = (const char*)BPF_CORE_READ(task, sighand) +
                        bpf_core_field_offset(struct sighand_struct, action);
  const struct k_sigaction* action =
      (const struct k_sigaction*)(actions + index * bpf_core_type_size(struct k_sigaction));
  const __u64 ignore = 1;           /* SIG_IGN, which comes after SIG_DFL */
  const __u32 continue_signal = 18; /* it stops a seized thread even while it is blocked */
  const int is_blocked = (int)(BPF_CORE_READ(task, blocked.sig[0]) >> index & 1);
  return BPF_CORE_READ(task, ptrace) != 0 && (!is_blocked || signal == continue_signal) &&
         (__u64)BPF_CORE_READ(action, sa.sa_handler) <= ignore;
}
