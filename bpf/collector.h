/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* What the BPF programs and the recorder share. Both C and C++ include this. */
#pragma once

#include <linux/types.h>

#define MF_MAX_FUNCTIONS 256
#define MF_MAX_SITES 8192
#define MF_MAX_ACTIONS 16 /* at one site */
#define MF_MAX_FRAMES 65536

/* ---- Probe sites ---- */

/* A probe's cookie names its process, the attachment that it is part of, and its site. */
#define MF_COOKIE(process, generation, site) \
  (((__u64)(process) << 32) | (__u64)(__u16)(generation) << 16 | (site))
#define MF_SITE_OF(cookie) ((__u16)(cookie))
#define MF_ATTACHMENT_OF(cookie) ((cookie) >> 16)
#define MF_RECORDER_PROCESS 0
/*
 * In a cookie, this marks a probe that is in every process. In a process's number, it marks a
 * process that such a probe has reported.
 */
#define MF_ANY_PROCESS 0x80000000U
/* The low bits of a process's number are its PID, which the kernel keeps under 2^22. */
#define MF_PID_BITS 22
#define MF_PID_OF(process) ((process) & ((1U << MF_PID_BITS) - 1))

/* A site carries out its actions in this order. */
enum mf_role {
  MF_RETURNED,  /* the instruction after a call: the call is over */
  MF_ENTER,     /* the arguments are still intact */
  MF_START,     /* the clock starts */
  MF_LOOP,      /* a jump to the first instruction */
  MF_RETURN,    /* a `ret`, or a region's end */
  MF_ESCAPE,    /* the pass can no longer reach its region's end */
  MF_URETPROBE, /* a uretprobe: the call is over */
  MF_DOORBELL,  /* a stub has something to tell */
  MF_EXITING,   /* the process is about to end */
};

#define MF_ALWAYS 16 /* in place of a jcc's condition */

/* As FrameBase in record/plan/probe_plan.h. */
enum mf_frame_base { MF_OWN_RSP, MF_HOST_RSP, MF_HOST_RBP };

struct mf_action {
  __u16 function;
  __u8 role;
  __u8 condition;     /* MF_LOOP */
  __s32 stack_growth; /* the base plus this is rsp at the function's entry */
  /*
   * For MF_ENTER, bytes from the function's start; for MF_LOOP, nonzero if the jump is in the
   * function itself.
   */
  __u16 entry_distance;
  __u16 frame_base;
};

enum mf_trap { MF_TRAP_EMULATED, MF_TRAP_STEPPED, MF_TRAP_URETPROBE, MF_TRAP_KINDS };

struct mf_site {
  __u32 action_count;
  __u32 trap;
  struct mf_action actions[MF_MAX_ACTIONS];
};

/* ---- Functions ---- */

#define MF_MAX_BUFFERS 24
#define MF_MAX_BUFFER_SIZE 4096

#define MF_FROM_BUFFER 16

/* A register, or the word at an offset from an earlier buffer's pointer. */
struct mf_operand {
  __u16 source; /* a register in encoding order, or MF_FROM_BUFFER plus the buffer's index */
  __u16 offset;
};

enum mf_extent {
  MF_FIXED,   /* `size` bytes */
  MF_STRING,  /* through the first zero byte, and at least `size` bytes */
  MF_COUNTED, /* `length` elements of `size` bytes */
  MF_BOUNDED, /* up to the address in `length` */
};

/* One range of memory to copy for a sampled call. */
struct mf_buffer_plan {
  struct mf_operand pointer;
  struct mf_operand length;
  __u8 extent;
  __u8 at_exit; /* copy it again when the call returns */
  __u16 size;
  __u16 lead;     /* also copy this many bytes from before the pointer */
  __u16 is_guess; /* nothing says that it is a pointer */
};

#define MF_MAX_TERMS 16
#define MF_MAX_LOADS 4

/* As ConditionTerm in record/plan/condition.h. */
struct mf_term {
  __u64 low;
  __u64 span;
  __s32 offsets[MF_MAX_LOADS];
  __u8 source;
  __u8 load_count;
  __u8 size;
  __u8 first_bit;
  __u8 bit_count;
  __u8 is_signed;
  __u8 is_from_entry;
  __u8 is_negated;
  __u64 ends_alternative;
};

struct mf_condition {
  __u64 term_count;
  struct mf_term terms[MF_MAX_TERMS];
};

#define MF_LEAVES_UNSEEN 1   /* it may return from code that has no probes */
#define MF_CALIBRATION 2     /* one of the recorder's own stubs */
#define MF_HOLDS 4           /* its samples are taken by holding the thread */
#define MF_ENDS_IN_CALLEES 8 /* the functions that it tail-calls have probes for it */

struct mf_function {
  __u32 flags;
  __u32 buffer_count;
  struct mf_buffer_plan buffers[MF_MAX_BUFFERS];
  struct mf_condition when; /* if it has terms, other calls are ignored */

  /* A call is sampled if its random 32-bit key is under the threshold. */
  __u64 sample_threshold;
  /*
   * Calls since the recorder last reset this. Past `sample_burst`, BPF lowers the threshold itself.
   */
  __u64 recent_entries;
  __u64 sample_burst;

  __u64 entries;
  __u64 abandoned;
  __u64 unpaired;
  __u64 outlasted; /* those unpaired that were still running when the probes had to go */
  __u64 lost;      /* completed samples that did not fit in the ring buffer */
  __u64 nested;    /* completed calls during which other probes were hit */

  /* With --tail. Until there is a threshold, it is 0, and the slowest calls so far are sent. */
  __u64 tail_threshold_ns;
  __u64 tail_cutoff_ns; /* calls must be slower than this, once the recording is full */
  /* How many more may be sent; after that, only calls slower than `tail_record_ns`. */
  __s64 tail_tokens;
  __u64 tail_record_ns;
  __u64 tail_triggered;
  __u64 tail_lost;
  __u64 inverted_least_ns; /* of the calls that our timer did not interrupt */
};

#define MF_KEY_RANGE (1ULL << 32)

/* ---- Calls in flight ---- */

struct mf_frame_key {
  __u32 process;
  __u32 function;
  __u64 stack_pointer; /* at the entry, so it points to the return address */
};

#define MF_FRAME_LOOPING 1   /* the next entry is this same call */
#define MF_FRAME_SUSPECT 2   /* it may have begun earlier than we saw, so it is not timed */
#define MF_FRAME_UNWATCHED 4 /* it may return without passing a probe */
#define MF_FRAME_UNCOUNTED 8 /* it is not among the entries */
#define MF_FRAME_HELD 16
#define MF_FRAME_KERNEL_TIMED 32 /* its time in system calls is being measured */

struct mf_frame {
  __u64 start_ns; /* 0 until the clock starts */
  __u64 return_address;
  __u64 probe_cost_before;  /* the thread's total when the clock started */
  __u64 sample;             /* 0 unless sampled */
  __u64 disturbance_counts; /* when the clock started */
  __u32 thread;
  __u16 flags;
  __u16 holds_before;  /* how often the thread had been held */
  __u32 stash;         /* its place among the stashes, plus one */
  __u32 kernel_before; /* the low bits of the thread's time in system calls, at the entry */
};

struct mf_return_site {
  __u32 process;
  __u32 function;
  __u64 address;
};

enum mf_return_site_state { MF_RETURN_SITE_WANTED = 1, MF_RETURN_SITE_PROBED };

/* ---- Stubs, which time patched functions in the process itself ---- */

enum mf_stub_reason {
  MF_STUB_NONE,
  MF_STUB_ENTERED,  /* this call may be sampled */
  MF_STUB_RETURNED, /* such a call is over */
  MF_STUB_ESCAPED,  /* such a pass will not reach its region's end */
  MF_STUB_WAS_SLOW, /* a call of which BPF has not heard is over */
  MF_STUB_OVER_LIMIT,
  MF_STUB_WATCH_THREAD,
};

struct mf_stub_news {
  __u32 reason;
  __u32 function;
  __u64 entry;
  __u64 key_range; /* the stub has passed on only calls with a key under this */
  __u64 start_ticks;
  __u64 latency_ns;
  __u64 frame; /* the stack address by which the call is known */
  __u64 entry_flags;
  __u64 exit_registers[16];
};

/* A stub calls the doorbell with the address of this in rdi, and with MF_STUB_MAGIC in rsi. */
struct mf_stub_call {
  __u64 registers[16]; /* as at the function's entry */
  struct mf_stub_news news;
};

#define MF_STUB_MAGIC 0x6c6c6562726f6f64

/* ---- Histograms ---- */

#define MF_SUB_BUCKET_BITS 7
#define MF_BUCKETS ((44UL - 6) * 128)

/* For one function on one CPU. There are two sets: BPF fills one while the other is read. */
struct mf_histogram {
  __u64 count;
  __u64 inverted_min; /* so that zero means empty */
  __u64 max;
  __u64 nested_cost_ns; /* already taken off the latencies */
  __u32 buckets[MF_BUCKETS];
};

/*
 * A call that the operating system has disturbed also goes into a histogram for that cause. Such
 * calls are few, so all CPUs share it. These histograms follow all the others.
 */
enum mf_disturbance {
  MF_WAS_BLOCKED,
  MF_WAS_PREEMPTED,
  MF_HAD_FAULTS,
  MF_WAS_INTERRUPTED,
  MF_DISTURBANCES
};

static inline __u32 mf_bucket_of(__u64 ns) {
  __u64 shift = 0;
  __u64 rest = ns >> MF_SUB_BUCKET_BITS;
  /* A logarithm without branches, which the verifier would have to follow one by one. */
  for (__u32 bits = 32; bits > 0; bits >>= 1) {
    const __u64 step = ((0 - (rest >> bits)) >> 63) * bits;
    rest >>= step;
    shift += step;
  }
  const __u64 bucket = (shift << MF_SUB_BUCKET_BITS) + (ns >> shift);
  return bucket < MF_BUCKETS ? (__u32)bucket : MF_BUCKETS - 1;
}

/* Per-CPU state. Each takes one cache line. */
struct mf_cpu {
  __u64 completed;
  __u64 cost_ns[MF_TRAP_KINDS]; /* of one hit; the recorder sets it */
  /*
   * Probe costs in this period: the total on this CPU, and the highest total of any thread seen
   * here.
   */
  __u64 period_cost_ns;
  __u64 worst_thread_cost_ns;
  /* With --tail: the mf_source of the interrupts being served, or 0. */
  __u32 hard_interrupt;
  __u32 soft_interrupt;
  __u64 runs_call; /* if 0, the thread on this CPU is not in a probed call */
};

/* The one call that is to be held next. */
struct mf_hold {
  __u64 thread; /* 0 when there is none */
  __u64 threshold;
  __u64 sample; /* set once the signal has been sent */
  __u32 key;
  __u32 function;
  __u32 skip; /* calls to let pass first */
  __u32 signal;
  struct mf_condition resemblance; /* if it has terms, only a call that meets it is held */
};

struct mf_control {
  __u32 admitting; /* calls may begin */
  __u32 histogram_set;
  __u32 generation; /* probes of other generations are on their way out */
  __u32 period;     /* threads' costs are added up afresh when this changes */
  /* A thread or CPU that pays more in one period zeroes this and raises an alarm. */
  __u64 cost_limit_ns;
  __u64 last_sample;
  __u32 reader_is_awake; /* if set, the reader needs no wake-up */
  __u32 exit_pid;        /* stop this process when it is about to exit, and then clear this */
  struct mf_hold hold;
  __u64 wants_ticket;    /* the recorder is ready for a hold; the first ticket clears this */
  __u32 is_hold_pending; /* from a ticket until its call has returned; the probes must stay in */
  __u16 may_hold;        /* tickets may be given in this window */
  __u16 times_system_calls;
  __u64 system_call_floor_ns; /* the part of a system call that lies outside its tracepoints */
  __u64 wakes_tracer;         /* if set, each slow call wakes the Intel PT snapshot taker */
  /* The process and generation of a cookie whose probes are still going in one by one, or 0. */
  __u64 half_attached;

  /* BPF fills in the rest when the recorder calls its own calibration stubs. */
  __u64 calibration_ns; /* the latency of the latest stub call */
  __u64 getppid_ns;     /* between the tracepoints of its latest getppid() */
  __u64 pid_namespace;
  __u32 pid_namespace_level;
  __u32 recorder_pid;
  __s32 recorder_tgid; /* the same, in the kernel's own numbering */
};

/* ---- The governor's ring buffer ---- */

struct mf_alarm {
  __u32 forked_pid; /* 0 when the cost limit has been passed */
};

/* ---- The samples' ring buffer ---- */

enum mf_event_type {
  MF_EVENT_ENTRY,
  MF_EVENT_BUFFER,
  MF_EVENT_EXIT,
  MF_EVENT_ABANDONED,
  MF_EVENT_RETURN_SITE,
  MF_EVENT_TICKET,
  MF_EVENT_SYSTEM_CALL,
  MF_EVENT_STASH,    /* followed by buffer events, each padded to 8 bytes */
  MF_EVENT_STACK,    /* a buffer event, with a page of a slow call's callers */
  MF_EVENT_TIMELINE, /* makes the sample a slow call; see timeline.h */
};

struct mf_event {
  __u32 type;
  __u32 function;
  __u64 sample;
};

struct mf_entry_event {
  struct mf_event header;
  __u64 registers[16];
  __u64 flags;
  __u64 entry;
  __u64 tls_base;
  __u64 code_start; /* these three tell apart the programs that one process runs */
  __u64 code_end;
  __u64 stack_start;
  __u64 time_ns;
  __u32 process;
  __u32 thread;
  __u32 thread_count;
  __u16 is_held;
  __u16 cpu;
  char thread_name[16];
};

/* Followed by `size` bytes, which are fewer than wanted if memory was unreadable. */
struct mf_buffer_event {
  struct mf_event header;
  __u64 pointer;
  __u16 lead; /* the bytes start this far before the pointer */
  __u16 size;
  __u16 wanted;
  __u8 index;
  __u8 at_exit;
};

/* In hold mode, a sampled call only entitles a later call of the same thread to be held. */
struct mf_ticket_event {
  struct mf_event header;
  __u64 threshold;
  __u64 entry;
  __u32 key;
  __u32 process;
  __u32 thread;
};

/* Newer kernels reach our own probes through these two. */
#define MF_URETPROBE_SYSTEM_CALL 335
#define MF_UPROBE_SYSTEM_CALL 336
#define MF_MAX_SYSTEM_CALL_EVENTS 1024 /* for one sample */

/* A held call has made a system call. */
struct mf_system_call_event {
  struct mf_event header;
  __u64 duration_ns;
  __u64 number;
};

#define MF_MAX_COUNTERS 4

struct mf_exit_event {
  struct mf_event header;
  __u64 registers[16];
  __u64 start_ns;
  __u64 latency_ns;
  __u64 nested_ns; /* the estimated cost of other probes in it, which has been taken off */
  __u64 threshold; /* in force when the call was sampled */
  __u32 key;
  __u32 cpu;
  __u64 has_counts;
  __u64 counts[MF_MAX_COUNTERS];
};

struct mf_return_site_event {
  struct mf_event header;
  struct mf_return_site site;
};

/* A sampled call in flight. */
struct mf_sample {
  struct mf_exit_event exit; /* here, because BPF's stack is small */
  __u64 incomplete;          /* the ring buffer was full */
  __u64 system_calls;
  __u64 pointers[MF_MAX_BUFFERS];
  __u16 leads[MF_MAX_BUFFERS];
  __u16 exit_sizes[MF_MAX_BUFFERS];
  /*
   * Values at the entry. The event counts are the call's own only if these are the same at its
   * exit.
   */
  __u64 switches;
  __u64 uncounted_ns;
};
