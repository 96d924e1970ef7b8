// Times calls inside the recorded process. It is the counterpart of bpf/collector.bpf.c.
//
// This runs on the program's own stack, in any thread and in signal handlers. So it uses no
// library, thread-local variable, lock, system call or vector register, and it reads none of the
// program's memory but a return address. Whatever needs more, such as copying a call's arguments,
// it leaves to the BPF program, which it calls through the doorbell.
#include "stub/layout.h"

namespace microflow::stub {

// As entry.S and the stub have pushed them.
struct SavedRegisters {
  uint64_t r15, r14, r13, r12, rbp, rbx, r11, r10, r9, flags, r8, rdi, rdx, rax, in_stub, rsi, rcx;
  std::array<uint8_t, 128> red_zone;
};

extern "C" void jump_to_doorbell(const mf_stub_call* call, uint64_t magic, uint64_t doorbell,
                                 uint64_t frame_bytes);

namespace {

constexpr uint64_t kHashFactor = 0x9e37'79b9'7f4a'7c15;
constexpr uint32_t kCpuMask = 0xfff;  // Linux puts the NUMA node above it
// After longer than this, the thread was held or preempted.
constexpr uint64_t kLongestPlainRingNs = 100'000;

template <typename T>
T& at(const void* base, size_t offset) {
  return *reinterpret_cast<T*>(reinterpret_cast<uint64_t>(base) + offset);
}

Shared* volatile& gate_of(const Site& site) { return *reinterpret_cast<Shared**>(site.gate); }

const Action& action_of(const Site& site, size_t index) {
  return at<const Action>(&site, sizeof site + index * sizeof(Action));
}

uint64_t stack_pointer_of(const SavedRegisters& saved) {
  return reinterpret_cast<uint64_t>(&saved + 1);
}

// The stack address by which the call is known. It is 0 if rbp does not lead into the stack, since
// an unwind table can be wrong, and the word there is going to be read.
uint64_t frame_address(const SavedRegisters& saved, const Action& action) {
  constexpr uint64_t kLargestFrame = 1 << 20;
  if (action.frame_base != MF_HOST_RBP) return stack_pointer_of(saved) + action.stack_growth;
  return saved.rbp - stack_pointer_of(saved) < kLargestFrame ? saved.rbp + action.stack_growth : 0;
}

// A region begins right at its probe, and a call at its function's first instruction.
uint64_t entry_stack_pointer(const SavedRegisters& saved, const Action& action) {
  return stack_pointer_of(saved) + (action.frame_base == MF_OWN_RSP ? action.stack_growth : 0);
}

// entry.S has the low byte of RFLAGS in ah, and the overflow flag in al.
uint64_t flags_of(const SavedRegisters& saved) {
  constexpr int kOverflowBit = 11;
  return (saved.flags >> 8 & 0xff) | (saved.flags & 1) << kOverflowBit;
}

uint64_t word_at(uint64_t address) { return *reinterpret_cast<const uint64_t*>(address); }

uint64_t key_of(uint64_t stack_pointer, const Action& action) {
  return stack_pointer | uint64_t{action.function} << kFunctionShift;
}

size_t first_way(uint64_t key) { return (key * kHashFactor >> (64 - kSetBits)) * kWays; }

// Both return kFrameCount if there is none.
size_t find_frame(Shared& shared, uint64_t key) {
  for (size_t index = first_way(key); index < first_way(key) + kWays; ++index) {
    if (__atomic_load_n(&shared.keys[index], __ATOMIC_RELAXED) == key) return index;
  }
  return kFrameCount;
}

size_t claim_frame(Shared& shared, uint64_t key) {
  for (size_t index = first_way(key); index < first_way(key) + kWays; ++index) {
    if (__sync_bool_compare_and_swap(&shared.keys[index], 0, key)) return index;
  }
  return kFrameCount;
}

// One instruction, so that neither a signal handler nor another thread on this CPU can come between
// the read and the write.
void add(uint64_t& total, uint64_t amount = 1) {
  asm volatile("addq %1, %0" : "+m"(total) : "er"(amount));
}

uint32_t current_cpu(const Settings& settings) {
  constexpr uint32_t kCpuNumberSegment = 0x7b;
  uint64_t number = 0;
  if (settings.has_rdpid != 0) {
    asm volatile("rdpid %0" : "=r"(number));
  } else {
    asm volatile("lsl %1, %k0" : "+r"(number) : "r"(kCpuNumberSegment) : "cc");
  }
  return number & kCpuMask;
}

uint64_t to_ns(const Settings& settings, uint64_t ticks) {
  return static_cast<unsigned __int128>(ticks) * settings.ns_per_tick >> kTickFractionBits;
}

void copy_registers(const SavedRegisters& saved, uint64_t stack_pointer, uint64_t* next) {
  *next++ = saved.rax, *next++ = saved.rcx, *next++ = saved.rdx, *next++ = saved.rbx;
  *next++ = stack_pointer, *next++ = saved.rbp, *next++ = saved.rsi, *next++ = saved.rdi;
  *next++ = saved.r8, *next++ = saved.r9, *next++ = saved.r10, *next++ = saved.r11;
  *next++ = saved.r12, *next++ = saved.r13, *next++ = saved.r14, *next++ = saved.r15;
}

void ring_doorbell(const Settings& settings, Cpu& cpu, const mf_stub_call& call) {
  if (settings.doorbell == 0) return;
  const uint64_t before = __builtin_ia32_rdtsc();
  jump_to_doorbell(&call, MF_STUB_MAGIC, settings.doorbell, settings.doorbell_frame);
  const uint64_t took_ns = to_ns(settings, __builtin_ia32_rdtsc() - before);
  add(cpu.cost_ns, took_ns);
  if (took_ns > kLongestPlainRingNs || call.news.reason == MF_STUB_WAS_SLOW) return;
  add(cpu.rings);
  add(cpu.ring_ns, took_ns);
}

[[gnu::noinline]] void tell_bpf(const Settings& settings, Cpu& cpu, mf_stub_reason reason) {
  ring_doorbell(settings, cpu, {.news = {.reason = reason}});
}

[[gnu::noinline]] void tell_of_entry(const Settings& settings, Cpu& cpu, uint64_t threshold,
                                     const SavedRegisters& saved, const Action& action) {
  mf_stub_call call{.news = {MF_STUB_ENTERED, action.function, action.entry, threshold, 0, 0,
                             frame_address(saved, action), flags_of(saved)}};
  copy_registers(saved, entry_stack_pointer(saved, action),
                 reinterpret_cast<uint64_t*>(call.registers));
  ring_doorbell(settings, cpu, call);
}

[[gnu::noinline]] void tell_of_exit(const Settings& settings, Cpu& cpu, const Frame& frame,
                                    uint64_t latency_ns, const SavedRegisters& saved,
                                    const Action& action) {
  const bool is_slow = frame.kind == Frame::kTimed;
  const mf_stub_reason reason = is_slow            ? MF_STUB_WAS_SLOW
                                : action.is_escape ? MF_STUB_ESCAPED
                                                   : MF_STUB_RETURNED;
  mf_stub_call call{.news = {reason, action.function, frame.entry, 0, frame.start_ticks, latency_ns,
                             frame_address(saved, action), frame.flags}};
  for (size_t index = 0; is_slow && index < frame.registers.size(); ++index)
    call.registers[index] = frame.registers[index];
  copy_registers(saved, stack_pointer_of(saved),
                 reinterpret_cast<uint64_t*>(call.news.exit_registers));
  ring_doorbell(settings, cpu, call);
}

// Counts this pass through a stub. Null on a CPU that the recorder has no room for.
[[gnu::always_inline]] inline Cpu* charge(Shared& shared, uint32_t number) {
  if (number >= shared.settings.cpu_count) return nullptr;
  Cpu& cpu = at<Cpu>(&shared, cpu_offset(number));
  add(cpu.hits);
  add(cpu.cost_ns, shared.settings.hit_cost_ns);
  if (cpu.hit_limit != 0 && cpu.hits >= cpu.hit_limit) {
    cpu.hit_limit = 0;
    tell_bpf(shared.settings, cpu, MF_STUB_OVER_LIMIT);
  }
  return &cpu;
}

uint32_t next_key(Cpu& cpu) {
  cpu.random = cpu.random * 6364136223846793005 + 1442695040888963407;
  return cpu.random >> 32;
}

// A new call has the stack address of one that was not seen to return.
void count_vanished(const Frame& frame, Function& function, Counts& counts) {
  if (function.leaves_unseen != 0)
    function.unwatched_returns[frame.return_address * kHashFactor >> 61] = frame.return_address;
  if (frame.kind != Frame::kSampled)
    add(function.leaves_unseen != 0 ? counts.unpaired : counts.abandoned);
}

void add_latency(mf_histogram& histogram, uint64_t latency_ns, uint64_t nested_ns) {
  const uint64_t shift = 63 - __builtin_clzll(latency_ns >> MF_SUB_BUCKET_BITS | 1);
  const uint64_t bucket = (shift << MF_SUB_BUCKET_BITS) + (latency_ns >> shift);
  asm volatile("incl %0" : "+m"(histogram.buckets[bucket < MF_BUCKETS ? bucket : MF_BUCKETS - 1]));
  if (~latency_ns > histogram.inverted_min) histogram.inverted_min = ~latency_ns;
  if (latency_ns > histogram.max) histogram.max = latency_ns;
  histogram.nested_cost_ns += nested_ns;
  histogram.count = 1;
}

void end_call(Shared& shared, uint32_t cpu_number, const Frame& frame, uint64_t now_ticks,
              const SavedRegisters& saved, const Action& action) {
  const Settings& settings = shared.settings;
  Cpu& cpu = at<Cpu>(&shared, cpu_offset(cpu_number));
  Counts& counts = cpu.counts[action.function];
  // The counters of two CPUs may disagree a little.
  uint64_t latency_ns =
      now_ticks > frame.start_ticks ? to_ns(settings, now_ticks - frame.start_ticks) : 0;
  uint64_t nested_ns =
      frame.cpu == cpu_number ? cpu.cost_ns - frame.cost_before_ns - settings.hit_cost_ns : 0;
  // The cost of a hit is measured again from time to time, so the difference may not be quite 0.
  if (nested_ns > latency_ns || nested_ns < settings.hit_cost_ns / 2) nested_ns = 0;
  latency_ns -= nested_ns;
  if (frame.kind == Frame::kSampled)
    return tell_of_exit(settings, cpu, frame, latency_ns, saved, action);
  if (action.is_escape) return add(counts.abandoned);
  if (frame.kind == Frame::kSuspect || frame.start_ticks == 0) return add(counts.unpaired);

  add_latency(at<mf_histogram>(&shared, histogram_offset(settings.cpu_count, action.function,
                                                         settings.histogram_set & 1, cpu_number)),
              latency_ns, nested_ns);
  add(counts.completed);
  Function& function = shared.functions[action.function];
  if (function.slow_ns == 0 || latency_ns < function.slow_ns) return;
  if (function.raises_slow_ns != 0) function.slow_ns = latency_ns + 1;
  tell_of_exit(settings, cpu, frame, latency_ns, saved, action);
}

}  // namespace

// Returns where entry.S is to store the time, or null.
extern "C" uint64_t* on_entry(const SavedRegisters& saved, const Site& site) {
  Shared* const shared = gate_of(site);
  if (shared == nullptr) return nullptr;
  const Settings& settings = shared->settings;
  const uint32_t cpu_number = current_cpu(settings);
  Cpu* const cpu = charge(*shared, cpu_number);
  const Action& action = action_of(site, 0);
  Function& function = shared->functions[action.function];
  const uint64_t threshold = function.sample_threshold;
  const bool is_counted = settings.is_admitting != 0;
  // While the recorder waits to hold a call, BPF hears of all, even after the window has closed.
  if (cpu == nullptr || (!is_counted && threshold != MF_KEY_RANGE)) return nullptr;
  if (cpu->is_thread_unwatched != 0) {
    cpu->is_thread_unwatched = 0;
    tell_bpf(settings, *cpu, MF_STUB_WATCH_THREAD);
  }

  Counts& counts = cpu->counts[action.function];
  const uint64_t stack_pointer = frame_address(saved, action);
  if (stack_pointer == 0) return nullptr;
  const uint64_t return_address = word_at(stack_pointer);
  const uint64_t key = key_of(stack_pointer, action);
  Frame::Kind kind = next_key(*cpu) < threshold ? Frame::kSampled : Frame::kTimed;
  size_t index = find_frame(*shared, key);
  if (index == kFrameCount) {
    index = claim_frame(*shared, key);
  } else {
    const Frame& old = shared->frames[index];
    count_vanished(old, function, counts);
    // The same return address may mean that the old call jumped back here indirectly.
    if (function.leaves_unseen != 0 && old.return_address == return_address && is_counted)
      kind = Frame::kSuspect;
  }
  if (is_counted) add(counts.entries);
  if (is_counted && (index == kFrameCount || kind == Frame::kSampled))
    add(index == kFrameCount ? counts.unpaired : counts.untimed);
  if (index == kFrameCount) return nullptr;

  Frame& frame = shared->frames[index];
  frame.start_ticks = 0;
  frame.return_address = return_address;
  frame.entry = action.entry;
  frame.cpu = cpu_number;
  frame.kind = kind;
  if (settings.watches_tails != 0) {
    frame.flags = flags_of(saved);
    copy_registers(saved, entry_stack_pointer(saved, action), frame.registers.data());
  }
  if (kind == Frame::kSampled) tell_of_entry(settings, *cpu, threshold, saved, action);
  frame.cost_before_ns = cpu->cost_ns;
  return &frame.start_ticks;
}

// The last three arguments are from rdtscp.
extern "C" void on_exit_site(const SavedRegisters& saved, const Site& site, uint32_t high_ticks,
                             uint32_t cpu_and_node, uint32_t low_ticks) {
  Shared* const shared = gate_of(site);
  if (shared == nullptr) return;
  const uint64_t now_ticks = uint64_t{high_ticks} << 32 | low_ticks;
  if (now_ticks > shared->settings.deadline_ticks) {
    gate_of(site) = nullptr;
    shared->settings.has_expired = 1;
    return;
  }
  if (charge(*shared, cpu_and_node & kCpuMask) == nullptr) return;
  for (size_t each = 0; each < site.action_count; ++each) {
    const Action& action = action_of(site, each);
    const uint64_t stack_pointer = frame_address(saved, action);
    const size_t index = find_frame(*shared, key_of(stack_pointer, action));
    if (stack_pointer == 0 || index == kFrameCount) continue;
    Frame& frame = shared->frames[index];
    // Otherwise the frame is a dead call's, and other code now uses its place on the stack.
    if (frame.return_address != word_at(stack_pointer)) continue;
    end_call(*shared, cpu_and_node & kCpuMask, frame, now_ticks, saved, action);
    frame.start_ticks = 0;
    __atomic_store_n(&shared->keys[index], 0, __ATOMIC_RELEASE);
  }
}

}  // namespace microflow::stub
