/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * Copies the current thread's stack, for the recorder to unwind.
 *
 * A copy takes microseconds, which is too much for every wait and system call. But a thread makes
 * those from few places, and a place is known well enough by its instruction and stack pointers.
 * So each place's copy is used again for a while. Two paths that reach one instruction with the
 * same depth of stack are taken for one until the next copy.
 */
#pragma once

#include "stacks.h"
#include "task.bpf.h"

struct mf_sampling sampling;

MAPPED_ARRAY(sampled_cpus, struct mf_sampled_cpu, 1);

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4096);
} stack_events SEC(".maps");

/* For how long a copy is used again. */
#define STACK_FRESH_NS 500000000

struct known_place {
  __u64 key;
  __u64 copied_ns;
  __u64 stack;
};

/* A cache with one entry for each hash value. It needs no lock, so the scheduler may use it. */
#define KNOWN_PLACES 16384
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, KNOWN_PLACES);
  __type(key, __u32);
  __type(value, struct known_place);
} known_places SEC(".maps");

static __always_inline struct mf_sampled_cpu* this_sampled_cpu(void) {
  const __u32 index = bpf_get_smp_processor_id();
  return bpf_map_lookup_elem(&sampled_cpus, &index);
}

/* The current thread's. The verifier knows this pointer's type, so it can be read directly. */
static __always_inline const struct pt_regs* user_registers(void) {
  return (const struct pt_regs*)bpf_task_pt_regs(bpf_get_current_task_btf());
}

/* The number of the system call that the thread is in, plus one. */
static __always_inline __u16 current_system_call(void) {
  const __u64 number = user_registers()->orig_rax;
  return number < 0xffff ? number + 1 : 0;
}

/* A page that is not resident is skipped. It may be part of a large buffer that was never used. */
__noinline int copy_stack_pages(__u32 stack, __u64 stack_pointer) {
  const struct task_struct* task = current_task();
  /* The main thread's stack ends at the first of these, and any other's at the second. */
  const __u64 main_size = BPF_CORE_READ(task, mm, start_stack) - stack_pointer;
  const __u64 other_size = BPF_CORE_READ(task, thread.fsbase) - stack_pointer;
  const __u64 size = main_size < other_size ? main_size : other_size;
  __u64 page = stack_pointer & ~(PAGE_SIZE - 1UL);
  for (int i = 0; i < MF_MOST_STACK_PAGES; ++i, page += PAGE_SIZE) {
    if (i > 0 && page - stack_pointer > size) break;
    struct mf_stack_page* event = bpf_ringbuf_reserve(&stack_events, sizeof *event, 0);
    if (!event) return 0;
    event->header = (struct mf_stack_event){MF_STACK_PAGE, stack};
    event->address = page;
    if (bpf_probe_read_user(event->bytes, PAGE_SIZE, (void*)page) == 0) {
      bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
    } else {
      bpf_ringbuf_discard(event, BPF_RB_NO_WAKEUP);
    }
  }
  return 1;
}

/* Returns the copy's number, or 0 if the ring buffer is full. */
static __always_inline __u32 copy_stack(void* context, int with_kernel) {
  const __u32 stack = COUNT(sampling.last_stack) + 1;
  const __u64 stack_pointer = user_registers()->rsp;
  if (!copy_stack_pages(stack, stack_pointer)) return 0;
  struct mf_stack_copy* event = bpf_ringbuf_reserve(&stack_events, sizeof *event, 0);
  if (!event) return 0;
  event->header = (struct mf_stack_event){MF_STACK_COPY, stack};
  event->process = visible_process_id(current_task());
  event->ip = user_registers()->rip;
  event->sp = stack_pointer;
  event->bp = user_registers()->rbp;
  event->kernel_bytes =
      with_kernel ? (__s32)bpf_get_stack(context, event->kernel, sizeof event->kernel, 0) : 0;
  bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
  return stack;
}

/* Limits the rate of copies. One that can wait leaves room for those of new places. */
__noinline int may_copy_stack(__u64 now_ns, int can_wait) {
  struct mf_sampled_cpu* cpu = this_sampled_cpu();
  if (!cpu || cpu->next_copy_ns > now_ns + (can_wait ? 8 : 32) * sampling.copy_gap_ns) return 0;
  cpu->next_copy_ns =
      (cpu->next_copy_ns > now_ns ? cpu->next_copy_ns : now_ns) + sampling.copy_gap_ns;
  return 1;
}

/*
 * Returns the number of a copy of the stack at this place, or 0. A thread can be preempted or fault
 * anywhere, so those places are seldom met again. Sets `*cost_ns` if it has made a copy.
 */
static __always_inline __u32 stack_at_place(void* context, __u32 cause, __u64* cost_ns) {
  if (sampling.period_ns == 0) return 0;
  const __u64 odd = 0x9e3779b97f4a7c15;
  const __u64 owner = bpf_get_current_pid_tgid() >> 32 << 8 | cause;
  const __u64 key = ((user_registers()->rip * odd ^ user_registers()->rsp) * odd ^ owner) * odd;
  const __u32 index = (key >> 40) % KNOWN_PLACES;
  struct known_place* place = bpf_map_lookup_elem(&known_places, &index);
  if (!place) return 0;
  const __u64 now_ns = bpf_ktime_get_ns();
  const __u32 known = place->key == key ? place->stack : 0;
  if (known && now_ns - place->copied_ns < STACK_FRESH_NS) return known;
  if (!may_copy_stack(now_ns, known || (cause != MF_BLOCKED && cause != MF_SYSCALL))) return known;
  const __u32 stack = copy_stack(context, cause == MF_BLOCKED);
  *place = (struct known_place){key, now_ns, stack};
  *cost_ns = bpf_ktime_get_ns() - now_ns;
  struct mf_cpu* cpu = this_cpu();
  if (cpu) __sync_fetch_and_add(&cpu->period_cost_ns, *cost_ns);
  return stack;
}

static __always_inline void emit_slow_call(__u32 function, __u64 start_ns, __u64 end_ns) {
  if (sampling.period_ns == 0) return;
  struct mf_slow_call* event = bpf_ringbuf_reserve(&stack_events, sizeof *event, 0);
  if (!event) return;
  event->header = (struct mf_stack_event){MF_SLOW_CALL, 0};
  event->thread = visible_thread_id(current_task());
  event->function = function;
  event->start_ns = start_ns;
  event->end_ns = end_ns;
  bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
}
