/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Sampling: copies a call's entry and exit state into the ring buffer. */
#pragma once

#include "condition.bpf.h"
#include "counters.bpf.h"

#define PAGE_SIZE 4096
#define SMALL_BUFFER_SIZE 640

static __always_inline __u64 read_word(__u64 address) {
  __u64 value = 0;
  bpf_probe_read_user(&value, sizeof value, (void*)address);
  return value;
}

/* The bounds are checked right at the call: Linux 6.1 forgets those of a value on the stack. */
static __always_inline long read_part(__u8* bytes, __u64 offset, __u64 size, __u64 address,
                                      const __u32 capacity) {
  barrier_var(offset);
  barrier_var(size);
  if (offset > capacity || size > capacity) return -1;
  return bpf_probe_read_user(bytes + offset, size, (void*)(address + offset));
}

/*
 * Copies as much of the range as can be read, and returns that size. A read fails whole at an
 * unreadable page, hence the split. `capacity` must be a constant, and there must be twice that
 * room, because the verifier cannot tell that the two parts add up to it.
 */
static __always_inline __u32 copy_buffer(struct mf_buffer_event* event,
                                         const struct mf_buffer_event* wanted,
                                         const __u32 capacity) {
  const __u64 address = wanted->pointer - wanted->lead;
  __u64 size = wanted->wanted;
  __u64 first = PAGE_SIZE - (address & (PAGE_SIZE - 1));
  if (size > capacity) size = capacity;
  if (first > size) first = size;
  __u8* bytes = (__u8*)(event + 1);
  if (read_part(bytes, 0, first, address, capacity) != 0) {
    size = 0;
  } else if (size > first && read_part(bytes, first, size - first, address, capacity) != 0) {
    size = first;
  }
  *event = *wanted;
  event->size = size;
  return size;
}

/* Returns the size, or -1 if the ring is full. */
static __always_inline int emit_within(const struct mf_buffer_event* wanted, const __u32 capacity) {
  struct mf_buffer_event* event = bpf_ringbuf_reserve(&events, sizeof *event + 2UL * capacity, 0);
  if (!event) return -1;
  const __u32 size = copy_buffer(event, wanted, capacity);
  bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
  return (int)size;
}

static __always_inline int is_worth_copying(const struct mf_buffer_event* wanted) {
  return wanted->wanted != 0 && wanted->pointer >= PAGE_SIZE;
}

/* A global function, so that the verifier checks it once and not at every call. */
__noinline int emit_buffer(const struct mf_buffer_event* wanted) {
  if (!wanted || !is_worth_copying(wanted)) return 0;
  if (wanted->wanted <= SMALL_BUFFER_SIZE) return emit_within(wanted, SMALL_BUFFER_SIZE);
  return emit_within(wanted, MF_MAX_BUFFER_SIZE);
}

/* Notes the parts of the entry event that must be read as the call begins. */
static __always_inline void note_entry(struct mf_entry_event* event, const struct hit* hit,
                                       const struct mf_action* action) {
  __builtin_memcpy(event->registers, hit->registers, sizeof event->registers);
  event->registers[RSP] = entry_register(hit, action, RSP);
  event->flags = hit->flags;
  event->entry = hit->ip - action->entry_distance;
  event->time_ns = hit->now_ns;
  event->process = hit->process;
}

/* Notes the parts of the entry event that can be read later. */
static __always_inline void note_thread(struct mf_entry_event* event) {
  const struct task_struct* task = current_task();
  event->tls_base = BPF_CORE_READ(task, thread.fsbase);
  const struct mm_struct* memory = BPF_CORE_READ(task, mm);
  BPF_CORE_READ_INTO(&event->code_start, memory, start_code);
  BPF_CORE_READ_INTO(&event->code_end, memory, end_code);
  BPF_CORE_READ_INTO(&event->stack_start, memory, start_stack);
  event->thread = visible_thread_id(task);
  event->thread_count = BPF_CORE_READ(task, signal, nr_threads);
  bpf_get_current_comm(event->thread_name, sizeof event->thread_name);
}

static __always_inline int emit_entry(const struct hit* hit, const struct mf_action* action,
                                      __u64 id, int is_held) {
  struct mf_entry_event* event = bpf_ringbuf_reserve(&events, sizeof *event, 0);
  if (!event) return -1;
  event->header = (struct mf_event){MF_EVENT_ENTRY, action->function, id};
  note_entry(event, hit, action);
  note_thread(event);
  event->is_held = is_held;
  event->cpu = bpf_get_smp_processor_id();
  /* A wake-up is an interrupt, which must not land inside the call. */
  bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
  return 0;
}

static __always_inline __u64 value_of(const struct mf_operand* operand, const struct hit* hit,
                                      const struct mf_action* action,
                                      const struct mf_sample* sample) {
  __u64 source = operand->source;
  barrier_var(source);
  if (source < MF_FROM_BUFFER) return entry_register(hit, action, source);
  source -= MF_FROM_BUFFER;
  barrier_var(source);
  if (source >= MF_MAX_BUFFERS || sample->pointers[source] < PAGE_SIZE) return 0;
  return read_word(sample->pointers[source] + operand->offset);
}

/* Only the length of what is copied here matters, so all threads can share it. */
static char string_scratch[MF_MAX_BUFFER_SIZE];

static __always_inline __u64 size_of(const struct mf_buffer_plan* plan, __u64 pointer,
                                     __u64 length) {
  if (plan->extent == MF_BOUNDED) return length - pointer;
  if (plan->extent == MF_COUNTED) return length > MF_MAX_BUFFER_SIZE ? length : length * plan->size;
  if (plan->extent == MF_FIXED || pointer < PAGE_SIZE) return plan->size;
  /* A negative error becomes a huge size, so that whatever can be read is copied. */
  const __u64 size = bpf_probe_read_user_str(string_scratch, sizeof string_scratch, (void*)pointer);
  return size > plan->size ? size : plan->size;
}

/* Fills in the range that the function's plan names at `wanted->index`. */
__noinline int locate_buffer(const struct hit* hit, const struct mf_action* action,
                             const struct mf_sample* sample, struct mf_buffer_event* wanted) {
  if (!hit || !action || !sample || !wanted) return 0;
  const __u32 function_index = wanted->header.function;
  const struct mf_function* function = bpf_map_lookup_elem(&functions, &function_index);
  __u64 index = wanted->index;
  barrier_var(index);
  if (!function || index >= MF_MAX_BUFFERS) return 0;

  const struct mf_buffer_plan* plan = &function->buffers[index];
  wanted->pointer = value_of(&plan->pointer, hit, action, sample);
  __u64 size = size_of(plan, wanted->pointer, value_of(&plan->length, hit, action, sample));
  if (size > MF_MAX_BUFFER_SIZE) size = MF_MAX_BUFFER_SIZE;
  /* The bytes after the pointer take priority over the lead, whose page may also be unreadable. */
  __u64 lead = size + plan->lead <= MF_MAX_BUFFER_SIZE ? plan->lead : 0;
  const __u64 page_offset = wanted->pointer & (PAGE_SIZE - 1);
  __u8 byte = 0;
  if (lead > page_offset && bpf_probe_read_user(&byte, 1, (void*)(wanted->pointer - lead)) != 0) {
    lead = page_offset;
  }
  wanted->lead = lead;
  wanted->wanted = size + lead;
  return plan->at_exit;
}

static __always_inline void note_buffer(struct mf_sample* sample,
                                        const struct mf_buffer_event* wanted, __u64 index,
                                        __u32 exit_size) {
  sample->pointers[index] = wanted->pointer;
  sample->leads[index] = wanted->lead;
  sample->exit_sizes[index] = exit_size;
}

__noinline int capture_buffer(const struct hit* hit, const struct mf_action* action, __u64 id,
                              __u64 index) {
  if (!hit || !action || index >= MF_MAX_BUFFERS) return 0;
  struct mf_buffer_event wanted = {.header = {MF_EVENT_BUFFER, action->function, id},
                                   .index = index};
  struct mf_sample* sample = bpf_map_lookup_elem(&samples, &wanted.header.sample);
  if (!sample) return 0;
  const int at_exit = locate_buffer(hit, action, sample, &wanted);
  const int copied = emit_buffer(&wanted);
  if (copied < 0) sample->incomplete = 1;
  note_buffer(sample, &wanted, index, copied > 0 && at_exit ? copied : 0);
  return 0;
}

static const struct mf_sample empty_sample;

/* Copies a call's entry state and returns the sample's number. */
static __always_inline __u64 begin_sample(const struct hit* hit, const struct mf_action* action,
                                          const struct mf_function* function, __u64 threshold,
                                          __u32 key) {
  const __u64 id = COUNT(control.last_sample) + 1;
  bpf_map_update_elem(&samples, &id, &empty_sample, BPF_ANY);
  struct mf_sample* sample = bpf_map_lookup_elem(&samples, &id);
  if (!sample) return id;
  sample->exit.threshold = threshold;
  sample->exit.key = key;
  sample->incomplete = emit_entry(hit, action, id, hit->is_held) != 0;
  for (__u32 i = 0; i < MF_MAX_BUFFERS && i < function->buffer_count; ++i) {
    capture_buffer(hit, action, id, i);
  }
  start_counting(sample);
  return id;
}

__noinline int emit_ticket(const struct hit* hit, const struct mf_action* action, __u64 threshold,
                           __u32 key) {
  if (!hit || !action || !control.may_hold || !control.wants_ticket ||
      !__sync_val_compare_and_swap(&control.wants_ticket, 1, 0))
    return 0;
  struct mf_ticket_event* event = bpf_ringbuf_reserve(&events, sizeof *event, 0);
  if (!event) return 0;
  event->header = (struct mf_event){MF_EVENT_TICKET, action->function, 0};
  event->threshold = threshold;
  event->entry = hit->ip - action->entry_distance;
  event->key = key;
  event->process = hit->process;
  event->thread = visible_thread_id(current_task());
  control.is_hold_pending = 1;
  bpf_ringbuf_submit(event, BPF_RB_FORCE_WAKEUP);
  return 0;
}

/* Whether this is the call that the recorder is waiting to hold. That is true only once. */
__noinline int claim_hold(const struct hit* hit, const struct mf_action* action) {
  if (!action) return 0;
  const __u64 thread = control.hold.thread;
  const struct task_struct* task = current_task();
  if (thread == 0 || control.hold.function != action->function ||
      visible_thread_id(task) != thread) {
    return 0;
  }
  if (control.hold.resemblance.term_count != 0 &&
      !holds_condition(hit, action, &control.hold.resemblance))
    return 0;
  if (control.hold.skip > 0) {
    --control.hold.skip;
    return 0;
  }
  return can_be_held_with(task, control.hold.signal) &&
         __sync_val_compare_and_swap(&control.hold.thread, thread, 0) == thread;
}

/* Decides whether to sample this call. If so, returns the sample's number. */
static __always_inline __u64 maybe_sample(struct hit* hit, const struct mf_action* action,
                                          struct mf_function* function) {
  __u64 threshold = function->sample_threshold;
  const int holds = (function->flags & MF_HOLDS) != 0;
  __u32 key = 0;
  const __u64 range = stub_reason(hit) ? hit->stub.key_range : MF_KEY_RANGE;
  hit->is_held = range != 0 && holds && control.hold.thread != 0 && claim_hold(hit, action);
  if (hit->is_held) {
    threshold = control.hold.threshold;
    key = control.hold.key;
  } else {
    if (threshold == 0 || range == 0 || !hit->is_admitting) return 0;
    if (threshold > range) threshold = range;
    const __u64 calls = MF_KEY_RANGE / range; /* that this one stands for */
    const __u64 recent = __sync_fetch_and_add(&function->recent_entries, calls) + calls;
    const __u64 burst_threshold = function->sample_burst * MF_KEY_RANGE / recent;
    if (burst_threshold < threshold) threshold = burst_threshold;
    key = bpf_get_prandom_u32() * range >> 32;
    if (key >= threshold) return 0;
    if (holds) {
      emit_ticket(hit, action, threshold, key);
      return 0;
    }
  }
  const __u64 id = begin_sample(hit, action, function, threshold, key);
  if (hit->is_held) {
    control.is_hold_pending = 1;
    hit->held_sample = id;
    control.hold.sample = id;
    bpf_send_signal_thread(control.hold.signal);
  }
  return id;
}

/*
 * The ring buffer flag for a sample's last event. It wakes the reader only if that is asleep,
 * because a wake-up can cost the target as much as its probes.
 */
static __always_inline __u64 wake_up_once(void) {
  if (control.reader_is_awake) return BPF_RB_NO_WAKEUP;
  control.reader_is_awake = 1;
  return BPF_RB_FORCE_WAKEUP;
}

static __always_inline void note_exit(struct mf_exit_event* event, const struct hit* hit,
                                      __u64 start_ns, __u64 latency_ns) {
  __builtin_memcpy(event->registers, hit->registers, sizeof event->registers);
  event->start_ns = start_ns;
  event->latency_ns = latency_ns;
  const __u64 end_ns = start_ns + latency_ns;
  event->nested_ns = !stub_reason(hit) && hit->now_ns > end_ns ? hit->now_ns - end_ns : 0;
  event->cpu = bpf_get_smp_processor_id();
}

/* Returns whether the whole sample reached the ring buffer. */
__noinline int emit_exit(struct mf_sample* sample) {
  if (!sample || sample->incomplete) return 0;
  struct mf_exit_event* event = &sample->exit;
  struct mf_buffer_event wanted = {
      .header = {MF_EVENT_BUFFER, event->header.function, event->header.sample}, .at_exit = 1};
  for (__u32 i = 0; i < MF_MAX_BUFFERS; ++i) {
    wanted.pointer = sample->pointers[i];
    wanted.lead = sample->leads[i];
    wanted.wanted = sample->exit_sizes[i];
    wanted.index = i;
    if (wanted.wanted != 0 && emit_buffer(&wanted) < 0) return 0;
  }
  return bpf_ringbuf_output(&events, event, sizeof *event, wake_up_once()) == 0;
}

__noinline int drop_sample(__u32 function, __u64 id) {
  if (id == 0) return 0;
  struct mf_event event = {MF_EVENT_ABANDONED, function, id};
  bpf_ringbuf_output(&events, &event, sizeof event, BPF_RB_NO_WAKEUP);
  bpf_map_delete_elem(&samples, &event.sample);
  return 0;
}

/* Returns whether the whole sample reached the ring buffer. */
__noinline int finish_sample(const struct hit* hit, __u32 function, __u64 id, __u64 start_ns,
                             __u64 latency_ns) {
  struct mf_sample* sample = bpf_map_lookup_elem(&samples, &id);
  if (hit && sample) {
    struct mf_exit_event* event = &sample->exit;
    note_exit(event, hit, start_ns, latency_ns);
    event->header = (struct mf_event){MF_EVENT_EXIT, function, id};
    stop_counting(sample);
    if (emit_exit(sample)) {
      bpf_map_delete_elem(&samples, &id);
      return 1;
    }
  }
  drop_sample(function, id);
  return 0;
}
