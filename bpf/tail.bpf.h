/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * For --tail. Nobody knows at its entry that a call will be slow, so every call's entry state is
 * stashed, and a slow one's is sent when it returns: as a sample, with its callers and timeline.
 */
#pragma once

#include "capture.bpf.h"
#include "kernel_events.bpf.h"

/* A buffer that would begin beyond this is left out. */
#define STASHED_BYTES 8192
#define STASH_CHOICES 8
/* If all the slots that a call may use are taken, it takes one whose call is older than this. */
#define STALE_NS 100000000

struct stash {
  __u64 claim; /* 0 when it is free */
  struct mf_frame_key owner;
  __u64 thread;
  __u64 return_address;
  __u64 end_ns;
  __u64 used;
  __u8 misses[MF_MAX_BUFFERS]; /* calls since each guess was last readable */
  struct mf_totals before;
  struct mf_entry_event entry;
  struct mf_sample sample;
  struct mf_event buffers_header;
  __u8 buffers[STASHED_BYTES + sizeof(struct mf_buffer_event) + 2UL * MF_MAX_BUFFER_SIZE];
};

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct stash);
} stashes SEC(".maps");

/* Wakes whoever takes Intel PT snapshots. */
struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, PAGE_SIZE);
} triggers SEC(".maps");

static const struct watch empty_watch;

static __always_inline struct stash* stash_at(__u32 place_plus_one) {
  const __u32 place = place_plus_one - 1;
  return bpf_map_lookup_elem(&stashes, &place);
}

static __always_inline int belongs_to(const struct stash* stash, const struct mf_frame_key* key) {
  return stash->owner.stack_pointer == key->stack_pointer && stash->owner.process == key->process &&
         stash->owner.function == key->function;
}

/*
 * A claim packs the rough time and the probes' generation into one word, to be swapped atomically.
 */
static __always_inline __u64 claim_at(__u64 now_ns) {
  return (now_ns & ~0xffffUL) | control.generation;
}

/*
 * Claims a stash, and returns its index plus one, or 0. Calls at the same stack address tend to get
 * the same stash, which is then in the cache.
 */
__noinline __u32 claim_stash(const struct mf_frame_key* key, __u64 now_ns) {
  if (!key) return 0;
  const __u64 mixed = key->stack_pointer + key->function + ((__u64)key->process << 48);
  const __u32 first = mixed * 0x9e3779b97f4a7c15 >> 40;
  for (__u32 i = 0; i < 2 * STASH_CHOICES; ++i) {
    const __u32 place = (first + i % STASH_CHOICES) % stash_count + 1;
    struct stash* stash = stash_at(place);
    if (!stash) return 0;
    const __u64 old = stash->claim;
    const int is_free = old == 0 || (__u16)old != control.generation ||
                        (i >= STASH_CHOICES && (__s64)(now_ns - old) > STALE_NS);
    if (is_free && __sync_val_compare_and_swap(&stash->claim, old, claim_at(now_ns)) == old) {
      if (!belongs_to(stash, key)) __builtin_memset(stash->misses, 0, sizeof stash->misses);
      stash->owner = *key;
      return place;
    }
  }
  return 0;
}

__noinline int begin_watching(__u32 thread) {
  struct watch* watch = bpf_map_lookup_elem(&watches, &thread);
  if (!watch) {
    bpf_map_update_elem(&watches, &thread, &empty_watch, BPF_NOEXIST);
    watch = bpf_map_lookup_elem(&watches, &thread);
    if (!watch) return 0;
  }
  if (watch->generation != control.generation) watch->depth = 0;
  if (watch->depth == 0) {
    watch->off_cause = watch->system_call = watch->in_fault = 0;
    watch->hard.source = watch->soft.source = watch->waker.source = 0;
    watch->woken_ns = 0;
    for (int cause = 0; cause < MF_CAUSES; ++cause) watch->timeline.longest[cause].duration_ns = 0;
    barrier();
    watch->generation = control.generation;
  }
  ++watch->depth;
  ++watch->calls;
  barrier();
  note_running(1);
  return 1;
}

/* A read that faults costs about as much as a probe, so a guess that keeps failing is seldom tried.
 */
static __always_inline int is_worth_trying(__u8 misses) { return misses < 8 || misses % 64 == 0; }

__noinline int stash_buffer(const struct hit* hit, const struct mf_action* action,
                            struct stash* stash, __u64 index) {
  if (!action || !stash || index >= MF_MAX_BUFFERS) return 0;
  struct mf_buffer_event wanted = {.header = {MF_EVENT_BUFFER, action->function, 0},
                                   .index = index};
  const int at_exit = locate_buffer(hit, action, &stash->sample, &wanted);
  __u64 used = stash->used;
  barrier_var(used);
  __u32 size = 0;
  if (used <= STASHED_BYTES && is_worth_copying(&wanted)) {
    used &= ~7UL;
    size = copy_buffer((struct mf_buffer_event*)&stash->buffers[used], &wanted, MF_MAX_BUFFER_SIZE);
    stash->used = used + sizeof wanted + ((size + 7) & ~7UL);
  }
  if (size != 0) stash->misses[index] = 0;
  note_buffer(&stash->sample, &wanted, index, at_exit ? size : 0);
  return 0;
}

/* Stashes a call's entry state, after enter(). Returns whether it has done any work. */
__noinline int stash_call(const struct hit* hit, const struct mf_action* action) {
  if (!hit || !action) return 0;
  const struct mf_frame_key key = key_of(hit, action);
  const struct mf_function* function = bpf_map_lookup_elem(&functions, &key.function);
  if (!function || (function->flags & MF_CALIBRATION)) return 0;
  struct mf_frame* frame = bpf_map_lookup_elem(&frames, &key);
  if (!frame || frame->stash || frame->start_ns || (frame->flags & MF_FRAME_UNCOUNTED)) return 0;
  const __u32 place = claim_stash(&key, hit->now_ns);
  struct stash* stash = stash_at(place);
  if (!stash) return 1;
  if (!begin_watching(hit->thread)) {
    stash->claim = 0;
    return 1;
  }
  frame->stash = place;
  stash->thread = hit->thread;
  stash->return_address = frame->return_address;
  stash->used = 0;
  note_entry(&stash->entry, hit, action);
  __builtin_memset(stash->sample.exit_sizes, 0, sizeof stash->sample.exit_sizes);
  for (__u32 i = 0; i < MF_MAX_BUFFERS && i < function->buffer_count; ++i) {
    const struct mf_buffer_plan* plan = &function->buffers[i];
    const int is_small = hit->registers[plan->pointer.source & 15] < PAGE_SIZE;
    if (plan->is_guess && (is_small || !is_worth_trying(stash->misses[i]++))) continue;
    stash_buffer(hit, action, stash, i);
  }
  return 1;
}

/* Reads the clock, and the thread's totals as they are at that time. */
__noinline __u64 start_timeline(__u32 place, __u32 thread) {
  struct stash* stash = stash_at(place);
  const struct watch* watch = bpf_map_lookup_elem(&watches, &thread);
  for (int attempt = 0; stash && watch && attempt < 3; ++attempt) {
    stash->before = watch->timeline.totals;
    const __u64 now_ns = bpf_ktime_get_ns();
    if (stash->before.spans == *(volatile __u64*)&watch->timeline.totals.spans) return now_ns;
  }
  return bpf_ktime_get_ns();
}

/* What our sampling has cost a call so far. */
__noinline __u64 sampling_cost_of(__u32 place, __u32 thread) {
  const struct stash* stash = has_stubs || place == 0 ? 0 : stash_at(place);
  const struct watch* watch = bpf_map_lookup_elem(&watches, &thread);
  if (!stash || !watch || stash->thread != thread) return 0;
  return watch->timeline.totals.sampling_ns - stash->before.sampling_ns;
}

/* For a call that is over, however it ended. */
__noinline int release_stash(const struct mf_frame_key* key, __u32 place, __u32 thread) {
  if (!key || place == 0) return 0;
  struct watch* watch = watch_in_call(thread);
  if (watch && --watch->depth == 0 && thread == (__u32)bpf_get_current_pid_tgid()) note_running(0);
  struct stash* stash = stash_at(place);
  if (stash && belongs_to(stash, key)) stash->claim = 0;
  return 0;
}

/* Sends the stack pages above the call. Returns whether the ring buffer had room. */
__noinline int emit_callers(const struct mf_event* header, __u64 stack_pointer) {
  if (!header) return 0;
  for (__u64 i = 0; i < MF_STACK_PAGES; ++i) {
    struct mf_buffer_event* event = bpf_ringbuf_reserve(&events, sizeof *event + PAGE_SIZE, 0);
    if (!event) return 0;
    const __u64 page = (stack_pointer & ~(PAGE_SIZE - 1UL)) + i * PAGE_SIZE;
    *event = (struct mf_buffer_event){.header = {MF_EVENT_STACK, header->function, header->sample},
                                      .pointer = page,
                                      .size = PAGE_SIZE};
    if (bpf_probe_read_user(event + 1, PAGE_SIZE, (void*)page) != 0) {
      bpf_ringbuf_discard(event, BPF_RB_NO_WAKEUP);
      break;
    }
    bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
  }
  return 1;
}

__noinline int emit_timeline(const struct stash* stash, __u32 thread, __u64 threshold_ns) {
  if (!stash) return 0;
  const struct watch* watch = bpf_map_lookup_elem(&watches, &thread);
  struct mf_timeline_event* event = bpf_ringbuf_reserve(&events, sizeof *event, 0);
  if (!event) return 0;
  event->header = stash->entry.header;
  event->header.type = MF_EVENT_TIMELINE;
  event->threshold_ns = threshold_ns;
  event->end_ns = stash->end_ns;
  event->return_address = stash->return_address;
  event->before = stash->before;
  event->is_followed = 0;
  /* An interrupt may add to it while it is copied. */
  for (int attempt = 0; watch && thread == stash->thread && attempt < 3; ++attempt) {
    bpf_probe_read_kernel(&event->timeline, sizeof event->timeline, &watch->timeline);
    event->is_followed = 1;
    if (event->timeline.totals.spans == *(volatile __u64*)&watch->timeline.totals.spans) break;
  }
  bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
  return 1;
}

/* Returns whether all of the slow call reached the ring buffer. */
static __always_inline int emit_tail(struct stash* stash, __u32 thread, __u64 threshold_ns) {
  const __u32 function = stash->owner.function;
  const __u64 id = COUNT(control.last_sample) + 1;
  stash->entry.header = (struct mf_event){MF_EVENT_ENTRY, function, id};
  stash->buffers_header = (struct mf_event){MF_EVENT_STASH, function, id};
  stash->sample.exit.header = (struct mf_event){MF_EVENT_EXIT, function, id};
  stash->sample.exit.threshold = MF_KEY_RANGE;
  note_thread(&stash->entry);
  __u64 used = stash->used;
  barrier_var(used);
  if (used <= sizeof stash->buffers &&
      bpf_ringbuf_output(&events, &stash->entry, sizeof stash->entry, BPF_RB_NO_WAKEUP) == 0 &&
      emit_timeline(stash, thread, threshold_ns) &&
      bpf_ringbuf_output(&events, &stash->buffers_header, sizeof stash->buffers_header + used,
                         BPF_RB_NO_WAKEUP) == 0 &&
      emit_callers(&stash->entry.header, stash->owner.stack_pointer) && emit_exit(&stash->sample)) {
    return 1;
  }
  drop_sample(function, id);
  return 0;
}

/* Whether the rate limit lets it through. */
static __always_inline int may_send(struct mf_function* function, __u64 latency_ns) {
  const __u64 record_ns = function->tail_record_ns;
  if (function->tail_tokens > 0) {
    __sync_fetch_and_add(&function->tail_tokens, -1);
  } else if (latency_ns <= record_ns + record_ns / 16) {
    return 0;
  }
  if (latency_ns > record_ns) function->tail_record_ns = latency_ns;
  return 1;
}

/* For a call that is over the threshold. Returns whether it has cost the thread much. */
__noinline int catch_tail(const struct hit* hit, const struct mf_frame_key* key,
                          const struct mf_frame* frame, __u64 latency_ns) {
  if (!hit || !key || !frame) return 0;
  const __u32 function_index = key->function;
  struct mf_function* function = bpf_map_lookup_elem(&functions, &function_index);
  if (!function) return 0;
  const __u64 threshold_ns = function->tail_threshold_ns;
  if (threshold_ns != 0) COUNT(function->tail_triggered);
  /* The cost of a sample varies. Were this not allowed for, few samples would be of typical calls.
   */
  if (threshold_ns != 0 &&
      latency_ns >= threshold_ns + sampling_cost_of(frame->stash, hit->thread)) {
    /* A stub's call was over a trap ago. */
    const __u64 most_trap_ns = 20000;
    emit_slow_call(function_index,
                   stub_reason(hit) ? hit->now_ns - latency_ns - most_trap_ns : frame->start_ns,
                   hit->now_ns);
  }
  if (latency_ns <= function->tail_cutoff_ns) return 0;
  struct stash* stash = stash_at(frame->stash);
  int is_sent = 0;
  if (stash && belongs_to(stash, key) && may_send(function, latency_ns)) {
    stash->claim = claim_at(hit->now_ns); /* so that nobody takes it for stale */
    if (control.wakes_tracer && threshold_ns != 0)
      bpf_ringbuf_output(&triggers, &latency_ns, sizeof latency_ns, BPF_RB_FORCE_WAKEUP);
    stash->end_ns = hit->now_ns;
    /* The recorder converts a stub's time. */
    note_exit(&stash->sample.exit, hit, stub_reason(hit) ? hit->stub.start_ticks : frame->start_ns,
              latency_ns);
    is_sent = emit_tail(stash, stub_reason(hit) && !hit->was_thread_watched ? 0 : hit->thread,
                        threshold_ns);
  }
  if (!is_sent && threshold_ns != 0) COUNT(function->tail_lost);
  return is_sent;
}
