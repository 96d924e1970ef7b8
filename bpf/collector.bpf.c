/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * Times calls. One program serves every probe; the probe's cookie names a site, and the site lists
 * what to do there.
 *
 * A call is known by the stack address of its return address. An entry that finds that address
 * taken has met a call that never returned. The clock is read last on the way in and first on the
 * way out, so that the least of our own time is counted.
 *
 * Linux 6.1's verifier takes a map's key only from the stack or from a map's value. So a key that
 * is behind a function's argument is first copied to a local variable.
 */
#include <asm/ptrace.h>
#include <linux/bpf_perf_event.h>

#include "capture.bpf.h"
#include "disturbance.bpf.h"
#include "maps.bpf.h"
#include "system_calls.bpf.h"
#include "tail.bpf.h"
#include "timer.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* What an action has done to the thread. */
enum { QUICK, SAMPLED, HELD };

/* Whether a jcc with this condition jumps. Odd conditions negate the even one before. */
static __always_inline int is_taken(__u32 condition, __u64 flags) {
  if (condition == MF_ALWAYS) return 1;
  const __u64 carry = flags & 1;
  const __u64 parity = flags >> 2 & 1;
  const __u64 zero = flags >> 6 & 1;
  const __u64 sign = flags >> 7 & 1;
  const __u64 overflow = flags >> 11 & 1;
  const __u64 less = sign ^ overflow;
  const __u64 outcomes = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 |
                         parity << 5 | less << 6 | (less | zero) << 7;
  return (int)((outcomes >> (condition >> 1 & 7) ^ condition) & 1);
}

static __always_inline void raise_to(__u64* highest, __u64 value) {
  /* Only a thread that preempts us on this CPU competes, so a few tries are plenty. */
  for (int attempt = 0; attempt < 3; ++attempt) {
    const __u64 seen = *(volatile __u64*)highest;
    if (seen >= value || __sync_val_compare_and_swap(highest, seen, value) == seen) return;
  }
}

__noinline int add_to_histogram(__u32 row, __u64 latency_ns, __u64 nested_ns) {
  struct mf_histogram* histogram = bpf_map_lookup_elem(&histograms, &row);
  __u64 bucket = mf_bucket_of(latency_ns);
  barrier_var(bucket);
  if (!histogram || bucket >= MF_BUCKETS) return 0;
  raise_to(&histogram->inverted_min, ~latency_ns);
  raise_to(&histogram->max, latency_ns);
  if (nested_ns) __sync_fetch_and_add(&histogram->nested_cost_ns, nested_ns);
  COUNT(histogram->buckets[bucket]);
  COUNT(histogram->count);
  return 0;
}

static __always_inline void add_latency(__u32 row_of_function, __u64 latency_ns, __u64 nested_ns) {
  const __u32 row = (control.histogram_set & 1) * histogram_rows + row_of_function;
  add_to_histogram(row * cpu_count + bpf_get_smp_processor_id(), latency_ns, nested_ns);
}

static __always_inline void add_disturbance(__u32 function, __u64 counts_before, __u64 latency_ns) {
  const __u32 cause = disturbance_since(counts_before, latency_ns);
  const __u32 row = (control.histogram_set & 1) * function_count + function;
  if (cause < MF_DISTURBANCES)
    add_to_histogram(2 * histogram_rows * cpu_count + row * MF_DISTURBANCES + cause, latency_ns, 0);
}

static __always_inline int is_return_probed(const struct mf_frame_key* key, __u64 address) {
  const struct mf_return_site site = {key->process, key->function, address};
  const __u32* state = bpf_map_lookup_elem(&return_sites, &site);
  return state && *state == MF_RETURN_SITE_PROBED;
}

/* Asks the recorder, once, to probe the place that a vanished call would have returned to. */
__noinline int want_return_probed(const struct mf_frame_key* key, __u64 address) {
  if (!key) return 0;
  struct mf_return_site_event event = {{MF_EVENT_RETURN_SITE, key->function, 0},
                                       {key->process, key->function, address}};
  const __u32 wanted = MF_RETURN_SITE_WANTED;
  if (bpf_map_update_elem(&return_sites, &event.site, &wanted, BPF_NOEXIST) == 0 &&
      bpf_ringbuf_output(&events, &event, sizeof event, BPF_RB_FORCE_WAKEUP) != 0) {
    bpf_map_delete_elem(&return_sites, &event.site);
  }
  return 0;
}

__noinline int enter(struct hit* hit, const struct mf_action* action) {
  if (!hit || !action) return 0;
  const struct mf_frame_key key = key_of(hit, action);
  struct mf_function* function = bpf_map_lookup_elem(&functions, &key.function);
  if (!function) return 0;
  struct mf_frame frame = {.return_address = read_word(key.stack_pointer),
                           .thread = hit->thread,
                           .holds_before = hit->holds,
                           .kernel_before = hit->kernel_ns};

  const int unseen = (function->flags & MF_LEAVES_UNSEEN) != 0;
  struct mf_frame* old = bpf_map_lookup_elem(&frames, &key);
  if (old && (old->flags & MF_FRAME_LOOPING)) {
    old->flags &= ~MF_FRAME_LOOPING;
    return 0;
  }
  if (old) {
    const __u64 old_sample = old->sample;
    const __u64 old_return = old->return_address;
    const __u32 old_flags = old->flags;
    if (watches_tails) release_stash(&key, old->stash, old->thread);
    /* The same return address may mean that the old call jumped back here indirectly. */
    if (unseen && old_return == frame.return_address) frame.flags = MF_FRAME_SUSPECT;
    /* The recorder also removes dead frames; whoever succeeds counts it. */
    if (bpf_map_delete_elem(&frames, &key) == 0) {
      drop_sample(key.function, old_sample);
      if (old_flags & MF_FRAME_UNWATCHED) want_return_probed(&key, old_return);
      if (!(old_flags & MF_FRAME_UNCOUNTED)) {
        COUNT(*(old_flags & MF_FRAME_UNWATCHED ? &function->unpaired : &function->abandoned));
      }
    }
  }
  /* A call may still be held after its window has closed, since the probes stay in for it. */
  const int is_timed = hit->is_admitting || (function->flags & MF_CALIBRATION);
  if (!is_timed && (control.hold.thread == 0 || !hit->is_attached)) return 0;
  if (function->when.term_count != 0 && !holds_condition(hit, action, &function->when)) return 0;

  if (!frame.flags) frame.sample = maybe_sample(hit, action, function);
  const int is_held = frame.sample != 0 && hit->is_held;
  if (!is_timed && !is_held) return 0;
  if (control.times_system_calls && (function->flags & MF_HOLDS) &&
      stub_reason(hit) != MF_STUB_WAS_SLOW)
    frame.flags |= MF_FRAME_KERNEL_TIMED;
  if (is_held) {
    frame.flags |= MF_FRAME_HELD | MF_FRAME_UNCOUNTED;
  } else {
    COUNT(function->entries);
  }
  if (unseen && !is_return_probed(&key, frame.return_address)) frame.flags |= MF_FRAME_UNWATCHED;
  if (bpf_map_update_elem(&frames, &key, &frame, BPF_NOEXIST) != 0) {
    drop_sample(key.function, frame.sample);
    if (!is_held) COUNT(function->unpaired);
  }
  return is_held ? HELD : frame.sample != 0 ? SAMPLED : QUICK;
}

/*
 * Takes our own sampling off a call's latency. That cost is an estimate, and may exceed a short
 * call. So the result is never less than the quickest call that was not sampled.
 */
__noinline __u64 without_sampling(struct mf_function* function, __u64 latency_ns,
                                  __u64 sampling_ns) {
  if (!function) return latency_ns;
  if (sampling_ns == 0) raise_to(&function->inverted_least_ns, ~latency_ns);
  const __u64 least_ns = ~function->inverted_least_ns;
  const __u64 rest_ns = latency_ns > sampling_ns ? latency_ns - sampling_ns : 0;
  return rest_ns >= least_ns ? rest_ns : least_ns < latency_ns ? least_ns : latency_ns;
}

/* Counts and times a call that has returned. */
static __always_inline int count_call(const struct hit* hit, const struct mf_frame_key* key,
                                      const struct mf_frame* frame, struct mf_function* function) {
  if (frame->flags & MF_FRAME_HELD) {
    if (!finish_sample(hit, key->function, frame->sample, hit->now_ns, 0)) COUNT(function->lost);
    return SAMPLED;
  }
  if (frame->flags & MF_FRAME_UNCOUNTED) return QUICK;
  const int spans_hold = frame->thread == hit->thread && frame->holds_before != (__u16)hit->holds;
  if (frame->start_ns == 0 || (frame->flags & MF_FRAME_SUSPECT) || spans_hold) {
    drop_sample(key->function, frame->sample);
    COUNT(function->unpaired);
    return QUICK;
  }
  /* In a function that is a single `ret`, the clock starts after `now_ns` was read. */
  __u64 latency_ns = hit->now_ns > frame->start_ns ? hit->now_ns - frame->start_ns : 0;
  if (function->flags & MF_CALIBRATION) {
    control.calibration_ns = latency_ns;
    if (control.pid_namespace == 0) learn_pid_namespace();
    return QUICK;
  }
  __u64 nested_ns = frame->thread == hit->thread ? hit->probe_cost - frame->probe_cost_before : 0;
  if (nested_ns > latency_ns) nested_ns = latency_ns;
  latency_ns = stub_reason(hit) ? hit->stub.latency_ns : latency_ns - nested_ns;
  if (watches_tails)
    latency_ns =
        without_sampling(function, latency_ns, sampling_cost_of(frame->stash, hit->thread));
  add_latency(key->function, latency_ns, nested_ns);
  struct mf_cpu* cpu = this_cpu();
  if (cpu) COUNT(cpu->completed);
  if (!stub_reason(hit) && frame->thread == hit->thread)
    add_disturbance(key->function, frame->disturbance_counts, latency_ns);
  if ((frame->flags & MF_FRAME_KERNEL_TIMED) && frame->thread == hit->thread &&
      latency_ns >> 32 == 0) {
    const __u32 kernel_ns = (__u32)hit->kernel_ns - frame->kernel_before;
    add_latency(function_count + key->function, latency_ns > kernel_ns ? latency_ns - kernel_ns : 0,
                0);
    add_latency(2 * function_count + key->function, kernel_ns, 0);
  }
  /* With its return site probed, the probes at the ends of its tail calls become needless. */
  if (nested_ns > 0 && (function->flags & MF_ENDS_IN_CALLEES)) {
    COUNT(function->nested);
    want_return_probed(key, frame->return_address);
  }
  if (frame->sample &&
      !finish_sample(hit, key->function, frame->sample, frame->start_ns, latency_ns))
    COUNT(function->lost);
  const int is_caught = watches_tails && stub_reason(hit) != MF_STUB_RETURNED &&
                        latency_ns >= function->tail_threshold_ns &&
                        catch_tail(hit, key, frame, latency_ns);
  return frame->sample != 0 || is_caught ? SAMPLED : QUICK;
}

__noinline int leave(const struct hit* hit, const struct mf_action* action) {
  if (!hit || !action) return 0;
  const struct mf_frame_key key = key_of(hit, action);
  struct mf_function* function = bpf_map_lookup_elem(&functions, &key.function);
  const struct mf_frame* found = bpf_map_lookup_elem(&frames, &key);
  if (!function || !found) return 0;
  const struct mf_frame frame = *found;
  /*
   * If the return address differs, the frame is a dead call's, and other code now uses its place on
   * the stack.
   */
  if (action->role != MF_URETPROBE && read_word(key.stack_pointer) != frame.return_address)
    return 0;
  const int is_escape = action->role == MF_ESCAPE;
  if (action->role != MF_RETURN && !is_escape && hit->ip != frame.return_address) return 0;
  if (bpf_map_delete_elem(&frames, &key) != 0) return 0;
  if (is_escape && !(frame.flags & MF_FRAME_UNCOUNTED)) COUNT(function->abandoned);
  if (is_escape) drop_sample(key.function, frame.sample);
  const int effect = is_escape ? QUICK : count_call(hit, &key, &frame, function);
  if (watches_tails) release_stash(&key, frame.stash, frame.thread);
  return effect;
}

__noinline int loop(const struct hit* hit, const struct mf_action* action) {
  if (!hit || !action || !is_taken(action->condition, hit->flags)) return 0;
  const struct mf_frame_key key = key_of(hit, action);
  const __u64 return_address = read_word(key.stack_pointer);
  struct mf_frame* frame = bpf_map_lookup_elem(&frames, &key);
  if (frame && frame->return_address == return_address) {
    frame->flags |= MF_FRAME_LOOPING;
  } else if (!frame && action->entry_distance != 0) {
    /* A call that began before we were looking must not be timed from here. */
    const struct mf_frame earlier = {.return_address = return_address,
                                     .flags = MF_FRAME_LOOPING | MF_FRAME_UNCOUNTED};
    bpf_map_update_elem(&frames, &key, &earlier, BPF_NOEXIST);
  }
  return 0;
}

__noinline int start_clock(const struct hit* hit, const struct mf_action* action,
                           __u64 cost_after) {
  if (!hit || !action) return 0;
  const struct mf_frame_key key = key_of(hit, action);
  struct mf_frame* frame = bpf_map_lookup_elem(&frames, &key);
  if (frame && frame->start_ns == 0) {
    frame->probe_cost_before = cost_after;
    frame->disturbance_counts = disturbance_counts();
    frame->start_ns = watches_tails && frame->stash ? start_timeline(frame->stash, hit->thread)
                                                    : bpf_ktime_get_ns();
  }
  return 0;
}

__noinline int stop_at_exit(void) {
  const int stop_signal = 19;
  if (control.last_sample != 0 && visible_process_id(current_task()) == control.exit_pid) {
    control.exit_pid = 0;
    bpf_send_signal(stop_signal);
  }
  return 0;
}

/*
 * Does for a stub what the probes of an entry or an exit would do. For a slow call it does both, so
 * the memory behind the arguments is copied as the call has left it.
 */
static __always_inline int answer_doorbell(struct hit* hit) {
  const struct mf_stub_call* call = (const struct mf_stub_call*)hit->registers[RDI];
  if (hit->registers[RSI] != MF_STUB_MAGIC ||
      bpf_probe_read_user(hit->registers, sizeof hit->registers, call->registers) != 0 ||
      bpf_probe_read_user(&hit->stub, sizeof hit->stub, &call->news) != 0)
    return QUICK;
  const __u32 reason = hit->stub.reason;
  if (reason == MF_STUB_OVER_LIMIT) check_cost(~0ULL);
  /* Stubs do not say when a call begins, so the thread's kernel events are followed from now on. */
  hit->was_thread_watched = !watches_tails || watch_in_call(hit->thread);
  if (!hit->was_thread_watched) begin_watching(hit->thread);
  if (reason == MF_STUB_NONE || reason > MF_STUB_WAS_SLOW || hit->stub.function >= function_count)
    return QUICK;

  struct mf_action* action = &hit->stub_action;
  *action = (struct mf_action){.function = hit->stub.function,
                               .role = reason == MF_STUB_ESCAPED ? MF_ESCAPE : MF_RETURN,
                               .stack_growth = (__s32)(hit->stub.frame - hit->registers[RSP]),
                               .frame_base = MF_HOST_RSP};
  hit->ip = hit->stub.entry;
  hit->flags = hit->stub.entry_flags;
  int effect = SAMPLED;
  if (reason == MF_STUB_ENTERED || reason == MF_STUB_WAS_SLOW) {
    hit->is_admitting |= reason == MF_STUB_WAS_SLOW;
    effect = enter(hit, action);
    if (watches_tails && reason == MF_STUB_WAS_SLOW) stash_call(hit, action);
    start_clock(hit, action, hit->probe_cost);
  }
  if (reason == MF_STUB_ENTERED) return effect;
  __builtin_memcpy(hit->registers, hit->stub.exit_registers, sizeof hit->registers);
  action->stack_growth = (__s32)(hit->stub.frame - hit->registers[RSP]);
  return leave(hit, action);
}

static __always_inline int act(struct hit* hit, const struct mf_action* action, __u64 cost_after) {
  if (action->role == MF_ENTER) {
    const int effect = enter(hit, action);
    return watches_tails && stash_call(hit, action) ? SAMPLED : effect;
  }
  if (action->role == MF_START) return start_clock(hit, action, cost_after);
  if (action->role == MF_LOOP) return loop(hit, action);
  if (action->role == MF_DOORBELL) return has_stubs ? answer_doorbell(hit) : QUICK;
  if (action->role == MF_EXITING) return stop_at_exit();
  return leave(hit, action);
}

static __always_inline void charge(struct thread_cost* cost, struct mf_cpu* cpu, __u64 total_ns) {
  if (cost->period != control.period) {
    cost->period = control.period;
    cost->before_period_ns = cost->total_ns;
  }
  const __u64 on_cpu_ns = __sync_fetch_and_add(&cpu->period_cost_ns, total_ns - cost->total_ns);
  const __u64 on_thread_ns = total_ns - cost->before_period_ns;
  cost->total_ns = total_ns;
  raise_to(&cpu->worst_thread_cost_ns, on_thread_ns);

  check_cost(on_thread_ns > on_cpu_ns ? on_thread_ns : on_cpu_ns);
}

static __always_inline void read_registers(struct hit* hit, const struct pt_regs* regs) {
  __u64* next = hit->registers;
  *next++ = regs->rax, *next++ = regs->rcx, *next++ = regs->rdx, *next++ = regs->rbx;
  *next++ = regs->rsp, *next++ = regs->rbp, *next++ = regs->rsi, *next++ = regs->rdi;
  *next++ = regs->r8, *next++ = regs->r9, *next++ = regs->r10, *next++ = regs->r11;
  *next++ = regs->r12, *next++ = regs->r13, *next++ = regs->r14, *next++ = regs->r15;
  hit->ip = regs->rip;
  hit->flags = regs->eflags;
}

SEC("uprobe")
int on_probe(struct pt_regs* regs) {
  const __u64 now_ns = bpf_ktime_get_ns();
  const __u64 cookie = bpf_get_attach_cookie(regs);
  const __u32 index = MF_SITE_OF(cookie);
  const struct mf_site* site = bpf_map_lookup_elem(&sites, &index);
  struct mf_cpu* cpu = this_cpu();
  struct thread_state* thread =
      bpf_task_storage_get(&threads, bpf_get_current_task_btf(), 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
  if (!site || !cpu || !thread) return 0;

  struct thread_cost* cost = &thread->cost;
  struct hit* hit = &thread->hit;
  hit->process = cookie >> 32;
  int is_ours = 1;
  if (hit->process != MF_RECORDER_PROCESS) {
    if (thread->pid == 0) thread->pid = visible_process_id(current_task());
    if (thread->pid == control.recorder_pid) return 0;
    if (hit->process == MF_ANY_PROCESS) hit->process |= thread->pid;
    /*
     * A probe that is attached through a perf event also fires in a vfork child, and a uretprobe
     * in every process that has one on the same function. Forked siblings have equal stack
     * addresses, so one's return would end the other's call.
     */
    if (MF_PID_OF(hit->process) != thread->pid) return 0;
    is_ours = thread->pid != 0 && (__u16)(cookie >> 16) == control.generation;
  }
  read_registers(hit, regs);
  hit->stub.reason = MF_STUB_NONE;
  hit->now_ns = now_ns;
  hit->probe_cost = cost->total_ns;
  hit->holds = cost->holds;
  hit->is_attached = MF_ATTACHMENT_OF(cookie) != control.half_attached;
  hit->is_admitting = control.admitting && hit->is_attached;
  hit->thread = (__u32)bpf_get_current_pid_tgid();
  const __u64 usual_cost = hit->probe_cost + cpu->cost_ns[site->trap & 2 ? 2 : site->trap & 1];
  __u64 cost_after = usual_cost;
  for (__u32 i = 0; is_ours && i < MF_MAX_ACTIONS && i < site->action_count; ++i) {
    const int effect = act(hit, &site->actions[i], cost_after);
    if (effect != QUICK) cost_after = usual_cost + bpf_ktime_get_ns() - now_ns;
    if (effect == HELD) ++cost->holds;
  }
  if (hit->process != MF_RECORDER_PROCESS) charge(cost, cpu, cost_after);
  return 0;
}

/*
 * A child inherits its parent's breakpoints, so the governor must hear of it even if it is not
 * followed.
 */
SEC("raw_tracepoint/sched_process_fork")
int on_fork(struct bpf_raw_tracepoint_args* context) {
  const struct task_struct* child = (const struct task_struct*)context->args[1];
  if (BPF_CORE_READ(child, group_leader) != child) return 0;
  const __u32 parent = visible_process_id(current_task());
  const __u32* follows_children = bpf_map_lookup_elem(&watched, &parent);
  if (!follows_children) return 0;
  struct mf_alarm alarm = {visible_thread_id(child)};
  /* Watch the child at once, in case it forks before the governor wakes. */
  if (*follows_children)
    bpf_map_update_elem(&watched, &alarm.forked_pid, follows_children, BPF_ANY);
  bpf_ringbuf_output(&alarms, &alarm, sizeof alarm, BPF_RB_FORCE_WAKEUP);
  return 0;
}
