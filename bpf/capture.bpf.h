/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Sampling: copies a call's entry and exit state into the ring buffer. */
#pragma once

#include "maps.bpf.h"
// Needs the helpers above.
#include <bpf/bpf_core_read.h>

#include "kernel_types.bpf.h"

#define PAGE_SIZE 4096
#define SMALL_BUFFER_SIZE 512

/*
 * Copies as much of the range as can be read, and returns that size, or -1 if the ring is full.
 * A read fails whole at an unreadable page, hence the split. `capacity` must be a constant.
 */
static __always_inline int emit_within(const struct mf_buffer_event* wanted, const __u32 capacity) {
  __u64 size = wanted->size;
  __u64 first = PAGE_SIZE - (wanted->address & (PAGE_SIZE - 1));
  if (size > capacity) size = capacity;
  if (first > size) first = size;
  __u64 second = size - first;
  barrier_var(first);
  barrier_var(second);
  if (first > capacity || second > capacity) return 0;

  /* Twice the room, because the verifier cannot tell that the two parts add up to `size`. */
  struct mf_buffer_event* event = bpf_ringbuf_reserve(&events, sizeof *event + 2 * capacity, 0);
  if (!event) return -1;
  __u8* bytes = (__u8*)(event + 1);
  if (bpf_probe_read_user(bytes, first, (void*)wanted->address) != 0) {
    bpf_ringbuf_discard(event, BPF_RB_NO_WAKEUP);
    return 0;
  }
  if (bpf_probe_read_user(bytes + first, second, (void*)(wanted->address + first)) != 0)
    size = first;
  *event = *wanted;
  event->size = size;
  bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
  return (int)size;
}

/* Not static, so that the verifier checks it once and not at every call. */
__noinline int emit_buffer(const struct mf_buffer_event* wanted) {
  if (!wanted || wanted->size == 0 || wanted->address < PAGE_SIZE) return 0;
  if (wanted->size <= SMALL_BUFFER_SIZE) return emit_within(wanted, SMALL_BUFFER_SIZE);
  return emit_within(wanted, MF_MAX_BUFFER_SIZE);
}

/* The thread's number as the recorder's PID namespace knows it. */
static __always_inline __u32 visible_thread_id(const struct task_struct* task) {
  const struct pid* pid = BPF_CORE_READ(task, thread_pid);
  const char* numbers = (const char*)pid + bpf_core_field_offset(struct pid, numbers);
  const __u64 offset = (__u64)control.pid_namespace_level * bpf_core_type_size(struct upid);
  return BPF_CORE_READ((const struct upid*)(numbers + offset), nr);
}

static __always_inline int emit_entry(const struct hit* hit, const struct mf_action* action,
                                      __u64 id) {
  struct mf_entry_event* event = bpf_ringbuf_reserve(&events, sizeof *event, 0);
  if (!event) return -1;
  const struct task_struct* task = (const struct task_struct*)bpf_get_current_task();
  event->header = (struct mf_event){MF_EVENT_ENTRY, action->function, id};
  __builtin_memcpy(event->registers, hit->registers, sizeof event->registers);
  event->registers[RSP] += action->stack_growth;
  event->entry = hit->ip - action->entry_distance;
  event->tls_base = BPF_CORE_READ(task, thread.fsbase);
  event->process = hit->process;
  event->thread = visible_thread_id(task);
  event->thread_count = BPF_CORE_READ(task, signal, nr_threads);
  bpf_get_current_comm(event->thread_name, sizeof event->thread_name);
  /* A wake-up is an interrupt, which must not land inside the call. */
  bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
  return 0;
}

__noinline int capture_buffer(const struct hit* hit, const struct mf_action* action, __u64 id,
                              __u64 index) {
  if (!hit || !action || index >= MF_MAX_BUFFERS) return 0;
  const __u32 function_index = action->function;
  const struct mf_function* function = bpf_map_lookup_elem(&functions, &function_index);
  struct mf_sample* sample = bpf_map_lookup_elem(&samples, &id);
  if (!function || !sample) return 0;

  const struct mf_buffer_plan* plan = &function->buffers[index];
  const __u64 pointer =
      hit->registers[plan->base & 15] + (plan->base == RSP ? action->stack_growth : 0);
  struct mf_buffer_event wanted = {
      .header = {MF_EVENT_BUFFER, function_index, id},
      .address = pointer - plan->lead,
      .size = plan->size,
      .index = index,
  };
  int size = emit_buffer(&wanted);
  if (size == 0 && plan->lead != 0) {
    /* The page before may be unreadable. */
    wanted.address = pointer & ~(PAGE_SIZE - 1ULL);
    if (pointer - wanted.address < plan->lead) size = emit_buffer(&wanted);
  }
  if (size < 0) sample->incomplete = 1;
  sample->addresses[index] = wanted.address;
  sample->sizes[index] = size > 0 && plan->at_exit ? size : 0;
  return 0;
}

static const struct mf_sample empty_sample;

/* Decides whether to sample this call. If so, copies its entry state and returns its number. */
static __always_inline __u64 maybe_sample(const struct hit* hit, const struct mf_action* action,
                                          struct mf_function* function) {
  __u64 threshold = function->sample_threshold;
  if (threshold == 0) return 0;
  const __u64 recent = COUNT(function->recent_entries) + 1;
  const __u64 burst_threshold = MF_SAMPLE_BURST * MF_KEY_RANGE / recent;
  if (burst_threshold < threshold) threshold = burst_threshold;
  const __u32 key = bpf_get_prandom_u32();
  if (key >= threshold) return 0;

  const __u64 id = COUNT(control.last_sample) + 1;
  bpf_map_update_elem(&samples, &id, &empty_sample, BPF_ANY);
  struct mf_sample* sample = bpf_map_lookup_elem(&samples, &id);
  if (!sample) return id;
  sample->threshold = threshold;
  sample->key = key;
  sample->incomplete = emit_entry(hit, action, id) != 0;
  for (__u32 i = 0; i < MF_MAX_BUFFERS && i < function->buffer_count; ++i) {
    capture_buffer(hit, action, id, i);
  }
  return id;
}

/* Returns whether the whole sample reached the ring buffer. */
__noinline int emit_exit(struct mf_exit_event* event) {
  if (!event) return 0;
  const __u64 id = event->header.sample;
  const struct mf_sample* sample = bpf_map_lookup_elem(&samples, &id);
  if (!sample || sample->incomplete) return 0;
  for (__u32 i = 0; i < MF_MAX_BUFFERS; ++i) {
    const struct mf_buffer_event wanted = {
        .header = {MF_EVENT_BUFFER, event->header.function, id},
        .address = sample->addresses[i],
        .size = sample->sizes[i],
        .index = i,
        .at_exit = 1,
    };
    if (emit_buffer(&wanted) < 0) return 0;
  }
  event->threshold = sample->threshold;
  event->key = sample->key;
  return bpf_ringbuf_output(&events, event, sizeof *event, BPF_RB_FORCE_WAKEUP) == 0;
}

static __always_inline void drop_sample(__u32 function, __u64 id) {
  if (id == 0) return;
  struct mf_event event = {MF_EVENT_ABANDONED, function, id};
  bpf_ringbuf_output(&events, &event, sizeof event, BPF_RB_NO_WAKEUP);
  bpf_map_delete_elem(&samples, &id);
}
