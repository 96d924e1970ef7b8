/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * Follows what the kernel does to threads that are in a probed call. At any moment a thread's time
 * has one cause: being off the CPU, else an interrupt, else a page fault, else a system call. Each
 * event ends the current span and changes the state.
 *
 * For any other thread, an event is the test of a flag.
 */
#pragma once

#include "long_waits.bpf.h"

struct watch {
  __u32 depth;      /* calls in flight */
  __u32 generation; /* the probes' generation; calls from any other are gone */
  __u32 busy;       /* an event that interrupts another is left out */
  __u32 off_cause;  /* MF_ON_CPU while it runs */
  __u32 system_call;
  __u32 cpu;
  __u32 in_fault;
  __u32 calls;     /* how many it has begun */
  __u32 stack;     /* at its system call or fault */
  __u32 off_stack; /* where it left the CPU */
  __u64 fault_address;
  __u64 since_ns;
  __u64 woken_ns;
  struct mf_party hard;
  struct mf_party soft;
  struct mf_party rival;
  struct mf_party waker;
  struct mf_timeline timeline;
};

/*
 * Keyed by thread ID, since a call can be given up by another thread than its own.
 */
HASH(watches, __u32, struct watch, 1);

static __always_inline int is_in_call(const struct watch* watch) {
  return watch->depth != 0 && watch->generation == control.generation;
}

static __always_inline struct watch* watch_in_call(__u32 thread) {
  struct watch* watch = bpf_map_lookup_elem(&watches, &thread);
  return watch && is_in_call(watch) ? watch : 0;
}

static __always_inline __u32 current_cause(const struct watch* watch) {
  /* Waiting for a page is part of the fault. */
  if (watch->off_cause == MF_BLOCKED && watch->in_fault) return MF_PAGE_FAULT;
  if (watch->off_cause != MF_ON_CPU) return watch->off_cause;
  if (watch->hard.source || watch->soft.source) return MF_INTERRUPT;
  if (watch->in_fault) return MF_PAGE_FAULT;
  return watch->system_call ? MF_SYSCALL : MF_ON_CPU;
}

__noinline int end_span(struct watch* watch, __u64 now_ns) {
  if (!watch || now_ns <= watch->since_ns) return 0;
  const __u64 start_ns = watch->since_ns;
  watch->since_ns = now_ns;
  __u64 cause = current_cause(watch);
  barrier_var(cause);
  if (cause == MF_ON_CPU || cause >= MF_CAUSES) return 0;
  /* Our timer's time is taken off the call's latency, unless a stub measures that. */
  if (cause == MF_INTERRUPT && !has_stubs && watch->hard.source == MF_SOURCE(MF_RECORDER, 0))
    return 0;

  struct mf_timeline* timeline = &watch->timeline;
  struct mf_span* span = &timeline->recent[timeline->totals.spans & (MF_RECENT_SPANS - 1)];
  const __u32 cpu = bpf_get_smp_processor_id();
  *span = (struct mf_span){.start_ns = start_ns,
                           .duration_ns = now_ns - start_ns,
                           .fault_address = watch->fault_address,
                           .stack = watch->off_cause != MF_ON_CPU           ? watch->off_stack
                                    : watch->system_call || watch->in_fault ? watch->stack
                                                                            : 0,
                           .system_call = watch->system_call,
                           .cpu = watch->off_cause == MF_ON_CPU ? cpu : watch->cpu,
                           .next_cpu = cpu,
                           .cause = cause};
  if (watch->off_cause == MF_BLOCKED) span->party = watch->waker;
  if (cause == MF_PREEMPTED) span->party = watch->rival;
  if (cause == MF_INTERRUPT) span->party = watch->hard.source ? watch->hard : watch->soft;
  if (span->duration_ns > timeline->longest[cause].duration_ns) timeline->longest[cause] = *span;
  timeline->totals.ns[cause] += span->duration_ns;
  ++timeline->totals.counts[cause];
  ++timeline->totals.spans;
  return 0;
}

/* Null if the thread is in no call. Otherwise, follow with end_event(). */
static __always_inline struct watch* begin_event_of(__u32 thread) {
  struct watch* watch = watch_in_call(thread);
  if (!watch || watch->busy) return 0;
  *(volatile __u32*)&watch->busy = 1;
  return watch;
}

static __always_inline void note_running(int runs_call) {
  struct mf_cpu* cpu = this_cpu();
  if (cpu) cpu->runs_call = runs_call;
}

static __always_inline int may_be_in_call(void) {
  const struct mf_cpu* cpu = this_cpu();
  return cpu && cpu->runs_call;
}

static __always_inline struct watch* begin_event(void) {
  if (!may_be_in_call()) return 0;
  struct watch* watch = begin_event_of((__u32)bpf_get_current_pid_tgid());
  if (watch) end_span(watch, bpf_ktime_get_ns());
  return watch;
}

static __always_inline void end_event(struct watch* watch) {
  *(volatile __u32*)&watch->busy = 0;
  struct mf_cpu* cpu = this_cpu();
  if (cpu) check_cost(__sync_fetch_and_add(&cpu->period_cost_ns, MF_EVENT_COST_NS));
}

/* For the start of a system call or a fault. The time of a copy belongs to no span. */
static __always_inline void note_stack(void* context, struct watch* watch, __u32 cause) {
  __u64 cost_ns = 0;
  watch->stack = stack_at_place(context, cause, &cost_ns);
  watch->since_ns += cost_ns;
  watch->timeline.totals.sampling_ns += cost_ns;
}

/* ---- The scheduler ---- */

static __always_inline int is_throttled(const struct task_struct* task) {
  if (bpf_core_field_exists(task->throttled)) return BPF_CORE_READ(task, throttled);
  return bpf_core_field_exists(struct cfs_rq, throttle_count) &&
         BPF_CORE_READ(task, se.cfs_rq, throttle_count) > 0;
}

static __always_inline void switch_out(void* context, int is_preempted,
                                       const struct task_struct* next) {
  enum { STOPPED_OR_TRACED = 0xc, DEAD = 0x80 };
  struct watch* watch = begin_event();
  const __u32 following = sampling.follows_waits;
  const __u32 thread = bpf_get_current_pid_tgid();
  struct wait* wait = following == MF_ALL_WAITS ? wait_of_current(watch != 0) : 0;
  struct long_wait* long_wait = following == MF_LONG_WAITS ? long_wait_of(thread) : 0;
  if (!watch && !wait && !long_wait) return;
  const struct task_struct* task = current_task();
  const __u32 state = is_preempted ? 0 : BPF_CORE_READ(task, __state);
  const __u32 cause = state != 0 ? MF_BLOCKED : is_throttled(task) ? MF_THROTTLED : MF_PREEMPTED;
  if (long_wait && !(state & (STOPPED_OR_TRACED | DEAD)))
    begin_long_wait(context, long_wait, cause);
  if (!watch && !wait) return;
  __u64 cost_ns = 0;
  const __u32 stack = state & DEAD ? 0 : stack_at_place(context, cause, &cost_ns);
  if (state & DEAD) {
    bpf_map_delete_elem(&waits, &thread);
  } else if (wait && !(state & STOPPED_OR_TRACED)) {
    const struct watch* known = bpf_map_lookup_elem(&watches, &thread);
    wait->time.calls = known ? known->calls : 0;
    wait->time.is_watched = watch && control.admitting;
    begin_wait(wait, cause, stack, next);
  }
  if (!watch) return;
  watch->off_cause = cause;
  watch->off_stack = stack;
  watch->cpu = bpf_get_smp_processor_id();
  watch->hard.source = watch->soft.source = 0;
  name_task(&watch->rival, (__u64)next);
  end_event(watch);
}

static __always_inline void end_long_wait(const struct task_struct* task, __u32 thread) {
  struct long_wait* wait = long_wait_of(thread);
  if (!wait || wait->start_ns == 0) return;
  if (bpf_ktime_get_ns() - wait->start_ns >= sampling.period_ns) {
    const struct watch* known = bpf_map_lookup_elem(&watches, &thread);
    emit_long_wait(wait, (__u64)task, known ? known->calls : 0);
  }
  wait->start_ns = 0;
}

static __always_inline void switch_in(const struct task_struct* task) {
  const __u32 thread = BPF_CORE_READ(task, pid);
  if (sampling.follows_waits == MF_ALL_WAITS) end_wait(thread);
  if (sampling.follows_waits == MF_LONG_WAITS) end_long_wait(task, thread);
  struct watch* watch = watch_in_call(thread);
  note_running(watch != 0);
  if (!watch || !(watch = begin_event_of(thread))) return;
  const __u64 now_ns = bpf_ktime_get_ns();
  const int was_idle = (__u32)bpf_get_current_pid_tgid() == 0;
  /*
   * Since its wake-up the thread has been waiting for the CPU, which counts as preempted. If the
   * CPU was idle, that time counts as blocked.
   */
  if (watch->off_cause == MF_BLOCKED && watch->woken_ns != 0 && !was_idle) {
    end_span(watch, watch->woken_ns < now_ns ? watch->woken_ns : now_ns);
    watch->off_cause = MF_PREEMPTED;
    watch->rival.source = 0;
  }
  /* Several tasks may have run meanwhile. If we were the last, the wait is put down to us. */
  if (watch->off_cause == MF_PREEMPTED && (!watch->rival.source || is_recorders(current_task())))
    name_task(&watch->rival, (__u64)current_task());
  end_span(watch, now_ns);
  watch->off_cause = MF_ON_CPU;
  watch->woken_ns = 0;
  watch->waker.source = 0;
  end_event(watch);
}

SEC("?raw_tracepoint/sched_switch")
int on_switch(struct bpf_raw_tracepoint_args* context) {
  const struct task_struct* next = (const struct task_struct*)context->args[2];
  switch_out(context, (__u8)context->args[0], next);
  switch_in(next);
  return 0;
}

SEC("?raw_tracepoint/sched_waking")
int on_waking(struct bpf_raw_tracepoint_args* context) {
  const struct task_struct* task = (const struct task_struct*)context->args[0];
  const __u32 thread = BPF_CORE_READ(task, pid);
  struct watch* watch = watch_in_call(thread);
  struct wait* wait =
      sampling.follows_waits == MF_ALL_WAITS ? bpf_map_lookup_elem(&waits, &thread) : 0;
  const struct mf_cpu* cpu = watch || wait ? this_cpu() : 0;
  if (!cpu) return 0;
  struct mf_party waker = {cpu->hard_interrupt ? cpu->hard_interrupt : cpu->soft_interrupt};
  if (!waker.source) name_task(&waker, (__u64)current_task());
  const __u64 now_ns = bpf_ktime_get_ns();
  if (watch) {
    watch->waker = waker;
    watch->woken_ns = now_ns;
  }
  if (wait && wait->time.cause == MF_BLOCKED) {
    wait->time.party = waker;
    wait->woken_ns = now_ns;
    charge_for_wait(1);
  }
  return 0;
}

SEC("?raw_tracepoint/sched_process_exit")
int on_thread_exit(struct bpf_raw_tracepoint_args* context) {
  (void)context;
  const __u32 thread = bpf_get_current_pid_tgid();
  bpf_map_delete_elem(&watches, &thread);
  struct long_wait* wait = long_wait_of(thread);
  if (wait) wait->thread = 0;
  return 0;
}

/* ---- System calls ---- */

static __always_inline int set_system_call(void* context, __u32 number_plus_one) {
  struct watch* watch = begin_event();
  if (!watch) return 0;
  watch->system_call = number_plus_one;
  watch->in_fault = 0;
  if (number_plus_one) note_stack(context, watch, MF_SYSCALL);
  end_event(watch);
  return 0;
}

SEC("?raw_tracepoint/sys_enter")
int on_syscall_entry(struct bpf_raw_tracepoint_args* context) {
  const __u64 number = context->args[1];
  return number == MF_URETPROBE_SYSTEM_CALL || number == MF_UPROBE_SYSTEM_CALL
             ? 0
             : set_system_call(context, (__u16)number + 1);
}

SEC("?raw_tracepoint/sys_exit")
int on_syscall_exit(struct bpf_raw_tracepoint_args* context) { return set_system_call(context, 0); }

/* ---- Page faults ---- */

SEC("?raw_tracepoint/page_fault_user")
int on_fault(struct bpf_raw_tracepoint_args* context) {
  struct watch* watch = begin_event();
  if (!watch) return 0;
  watch->in_fault = 1;
  watch->fault_address = context->args[0];
  note_stack(context, watch, MF_PAGE_FAULT);
  end_event(watch);
  return 0;
}

static __always_inline int end_fault(void) {
  struct watch* watch = may_be_in_call() ? watch_in_call((__u32)bpf_get_current_pid_tgid()) : 0;
  if (!watch || !watch->in_fault || !(watch = begin_event())) return 0;
  watch->in_fault = 0;
  end_event(watch);
  return 0;
}

/* No tracepoint ends a fault, but the kernel counts it as minor or major once it is served. */
SEC("?perf_event")
int on_fault_served(void* context) {
  (void)context;
  return end_fault();
}

SEC("?raw_tracepoint/signal_deliver")
int on_signal(struct bpf_raw_tracepoint_args* context) {
  (void)context;
  return end_fault();
}

/* ---- Interrupts ---- */

/* Notes the start of an interrupt, or its end if `source` is 0. `name` may be null. */
static __always_inline void set_interrupt(int is_hard, __u32 source, const char* name) {
  struct mf_cpu* cpu = this_cpu();
  if (cpu) *(is_hard ? &cpu->hard_interrupt : &cpu->soft_interrupt) = source;
  struct watch* watch = begin_event();
  if (!watch) return;
  struct mf_party* party = is_hard ? &watch->hard : &watch->soft;
  *party = (struct mf_party){source};
  if (name) bpf_probe_read_kernel_str(party->name, sizeof party->name, name);
  end_event(watch);
}

/* Reads a field of a tracepoint. The BPF cookie holds the fields' offsets: see MF_FIELDS. */
static __always_inline __u32 read_field(void* context, __u32 index) {
  __u32 value = 0;
  const __u16 offset = bpf_get_attach_cookie(context) >> 16 * index;
  bpf_probe_read_kernel(&value, sizeof value, (char*)context + offset);
  return value;
}

/* A program on a tracepoint's perf event that returns 0 hides the event from all other tracers. */
enum { PASS_ON = 1 };

SEC("?tracepoint")
int on_device_interrupt(void* context) {
  /* The low half of a __data_loc field is the string's offset. */
  const __u16 name = read_field(context, 1);
  set_interrupt(1, MF_SOURCE(MF_DEVICE, read_field(context, 0)), (char*)context + name);
  return PASS_ON;
}

SEC("?raw_tracepoint")
int on_vector(struct bpf_raw_tracepoint_args* context) {
  set_interrupt(1, MF_SOURCE(MF_VECTOR, context->args[0]), 0);
  return 0;
}

SEC("?raw_tracepoint/softirq_entry")
int on_softirq(struct bpf_raw_tracepoint_args* context) {
  set_interrupt(0, MF_SOURCE(MF_SOFTIRQ, context->args[0]), 0);
  return 0;
}

/* Ends are raw tracepoints, which the kernel does not skip while another program runs. */
SEC("?raw_tracepoint")
int on_interrupt_end(struct bpf_raw_tracepoint_args* context) {
  (void)context;
  set_interrupt(1, 0, 0);
  return 0;
}

SEC("?raw_tracepoint/softirq_exit")
int on_softirq_end(struct bpf_raw_tracepoint_args* context) {
  (void)context;
  set_interrupt(0, 0, 0);
  return 0;
}
