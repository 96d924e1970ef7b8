// The Makefile compiles this file without vector registers. play_without_trap in entry.S comes here
// from the middle of a call, and saves only the general ones.
#include "runner/tape_player.h"

#include <cpuid.h>

#include <ctime>

#include "runner/system.h"
#include "runner/system_call_table.h"

namespace microflow::runner {
namespace {

constexpr int64_t kNsPerSecond = 1'000'000'000;

alignas(64) std::array<uint8_t, kMaxTapeSize> tape;
uint64_t tape_size = 0;
uint64_t position = 0;
int64_t clock_shift_ns = 0;
int64_t clock_step_ns = 0;
int64_t clock_ns = 0;  // since the call began
uint64_t random_state = 0;
bool logs = false;
Playback played;

Shared& shared() { return *pointer_to<Shared>(kSharedAddress); }

template <typename T>
const T& take(uint64_t& at) {
  at += sizeof(T);
  return *reinterpret_cast<const T*>(&tape[at - sizeof(T)]);
}

TapeHeader& header() { return *reinterpret_cast<TapeHeader*>(tape.data()); }

uint64_t ticks_in(int64_t ns) {
  return static_cast<uint64_t>(ns) / 8 * header().ticks_per_ms / 125'000;
}

void note_access(uint64_t address, uint64_t size, bool writes) {
  if (!logs || size == 0) return;
  if (played.access_count < kMaxKernelAccesses)
    shared().kernel_accesses[played.access_count] = {address, size, writes};
  ++played.access_count;
}

// Returns where the bytes went. A log that overflows is marked by its size.
uint8_t* add_to_log(const void* bytes, uint64_t size) {
  static std::array<uint8_t, sizeof(TapeEntry)> nowhere;
  if (!logs) return nowhere.data();
  if (played.log_size > kMaxTapeSize || size > kMaxTapeSize - played.log_size) {
    played.log_size = kMaxTapeSize + 1;
    return nowhere.data();
  }
  uint8_t* const place = &shared().tape_log[played.log_size];
  __builtin_memcpy(place, bytes, size);
  played.log_size += size;
  return place;
}

void put(uint64_t address, const void* bytes, uint64_t size) {
  note_access(address, size, true);
  __builtin_memcpy(pointer_to(address), bytes, size);
}

// The call's memory, as the table reads it.
struct CallMemory {
  static uint64_t number_at(uint64_t address, uint64_t size) {
    note_access(address, size, false);
    return size == sizeof(uint32_t) ? *pointer_to<uint32_t>(address)
                                    : *pointer_to<uint64_t>(address);
  }

  static uint64_t string_size(uint64_t address) {
    uint64_t size = 1;
    for (const volatile char* next = pointer_to<char>(address); *next != 0 && size < kPageSize;
         ++next)
      ++size;
    return size;
  }

  // The size of the tape's chunk limits what is copied.
  static int64_t message_length(uint64_t /*address*/) { return INT32_MAX; }
};

void play_clock(int number, const SystemCallArguments& arguments, int64_t& result) {
  const auto clock = static_cast<int>(arguments[0]);
  const bool is_real = number != SYS_clock_gettime || clock == CLOCK_REALTIME ||
                       clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI;
  const int64_t now_ns =
      (is_real ? header().realtime_ns : header().monotonic_ns) + clock_shift_ns + clock_ns;
  std::array<int64_t, 2> time = {now_ns / kNsPerSecond, now_ns % kNsPerSecond};
  clock_ns += clock_step_ns;
  ++played.clock_reads;
  result = number == SYS_time ? time[0] : 0;
  if (number == SYS_clock_gettime) return put(arguments[1], time.data(), sizeof time);
  constexpr uint64_t kZero = 0;
  time[1] /= 1000;
  if (arguments[0] != 0 && number == SYS_getcpu) put(arguments[0], &header().cpu, sizeof(uint32_t));
  if (arguments[0] != 0 && number != SYS_getcpu)
    put(arguments[0], time.data(), number == SYS_time ? sizeof time[0] : sizeof time);
  // The NUMA node, or the time zone.
  if (arguments[1] != 0 && number != SYS_time)
    put(arguments[1], &kZero, number == SYS_getcpu ? sizeof(uint32_t) : sizeof kZero);
}

// Returns false if the call has too little room for what production's received.
bool play_region(const RegionUse<CallMemory>& use, uint64_t& at, int64_t& result) {
  const auto& chunk = take<TapeChunk>(at);
  const uint8_t* bytes = &tape[at];
  at += padded_to_word(chunk.size);
  constexpr TapeChunk kEmpty{};
  auto* logged = reinterpret_cast<TapeChunk*>(add_to_log(&kEmpty, sizeof kEmpty));
  uint64_t done = 0;
  use.for_each_piece([&](uint64_t address, uint64_t size) {
    if (use.region.use == Use::kWrites) {
      size = std::min(size, chunk.size - done);
      put(address, bytes + done, size);
    } else {
      note_access(address, size, false);
      add_to_log(pointer_to(address), size);
    }
    done += size;
  });
  if (use.region.use == Use::kWrites)
    return done == chunk.size ||
           (use.region.length != Length::kResult && use.region.length != Length::kVectors);
  logged->size = done;
  add_to_log(&kEmpty, padded_to_word(done) - done);
  // If the kernel took all that production's call offered, it takes all that this one does.
  if (use.region.use == Use::kSends && use.result == static_cast<int64_t>(chunk.size))
    result = static_cast<int64_t>(done);
  return true;
}

// SplitMix64.
uint64_t next_random() {
  uint64_t value = random_state += 0x9e3779b97f4a7c15;
  value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
  value = (value ^ value >> 27) * 0x94d049bb133111eb;
  return value ^ value >> 31;
}

// What the tape lacks is read from this CPU and added to it. That is how the recorder gets it.
CpuLeaf play_cpuid(uint32_t leaf, uint32_t subleaf) {
  CpuLeaf here{1, leaf, subleaf, {}};
  auto& [eax, ebx, ecx, edx] = here.registers;
  __cpuid_count(leaf, subleaf, eax, ebx, ecx, edx);
  if (tape_size == 0) return here;
  for (CpuLeaf& known : header().leaves) {
    if (known.is_set == 0) known = here;
    if (known.leaf != leaf || known.subleaf != subleaf) continue;
    if (logs) __builtin_memcpy(shared().tape_log.data(), tape.data(), sizeof(TapeHeader));
    return known;
  }
  return here;
}

}  // namespace

void play_machine_input(uint8_t input, std::array<uint64_t, 16>& registers) {
  enum : uint8_t { kRax, kRcx, kRdx, kRbx };
  if (input >= kRdrand32) {
    registers[input % 16] = input >= kRdrand64 ? next_random() : next_random() >> 32;
  } else if (input == kCpuid) {
    const auto [eax, ebx, ecx, edx] = play_cpuid(registers[kRax], registers[kRcx]).registers;
    registers[kRax] = eax, registers[kRbx] = ebx, registers[kRcx] = ecx, registers[kRdx] = edx;
  } else {
    TickCounter& counter = shared().counter;
    const uint64_t ticks = tape_size == 0 ? __builtin_ia32_rdtsc() : counter.ticks += counter.step;
    registers[kRax] = static_cast<uint32_t>(ticks);
    registers[kRdx] = ticks >> 32;
    if (input == kRdtscp) registers[kRcx] = counter.cpu;
  }
}

void load_tape(const CallInput& input, const uint8_t* bytes, uint64_t size) {
  tape_size = 0;
  extend_tape(bytes, size);
  position = sizeof(TapeHeader);
  clock_shift_ns = input.clock_shift_ns;
  clock_step_ns = input.clock_step_ns;
  clock_ns = 0;
  logs = input.logs_tape;
  played = {};
  if (size == 0) return;
  add_to_log(bytes, sizeof(TapeHeader));
  shared().counter = {header().ticks + ticks_in(clock_shift_ns), ticks_in(clock_step_ns),
                      header().cpu};
  random_state = shared().counter.ticks;
}

void extend_tape(const uint8_t* entries, uint64_t size) {
  if (size == 0 || size > kMaxTapeSize - tape_size) return;
  __builtin_memcpy(&tape[tape_size], entries, size);
  tape_size += size;
}

bool play_system_call(int number, const SystemCallArguments& arguments, int64_t& result) {
  if (tape_size == 0) return false;
  if (reads_clock(number)) {
    play_clock(number, arguments, result);
    return true;
  }
  if (position >= tape_size) return false;
  uint64_t at = position;
  const auto& entry = take<TapeEntry>(at);
  if (static_cast<int>(entry.number) != number ||
      shape_of(number, arguments).region_count != shape_of(number, entry.arguments).region_count)
    return false;

  const uint64_t log_size = played.log_size;
  const TapeEntry asked{entry.number, entry.region_count, 0, entry.result, -1, 0, arguments};
  add_to_log(&asked, sizeof asked);
  result = entry.result;
  bool fits = true;
  uint16_t regions = 0;
  CallMemory memory;
  for_each_region(number, arguments, entry.result, memory, [&](const RegionUse<CallMemory>& use) {
    fits = fits && regions++ < entry.region_count && play_region(use, at, result);
  });
  if (!fits || regions != entry.region_count) {
    played.log_size = log_size;
    return false;
  }
  for (uint16_t update = 0; update < entry.update_count; ++update) {
    const auto& chunk = take<TapeChunk>(at);
    put(chunk.address, &tape[at], chunk.size);
    at += padded_to_word(chunk.size);
  }
  position = at;
  clock_ns = std::max(clock_ns, entry.clock_ns);
  uint64_t& ticks = shared().counter.ticks;
  ticks = std::max(ticks, header().ticks + ticks_in(clock_shift_ns + clock_ns));
  ++played.system_calls;
  return true;
}

const Playback& playback() { return played; }

// For play_without_trap. `registers` has rax, and then the six arguments.
extern "C" bool play_from_shortcut(uint64_t* registers) {
  const auto number = static_cast<int>(registers[0]);
  asm volatile("lfence" : : : "memory");
  const uint64_t start = __builtin_ia32_rdtsc();
  int64_t result = 0;
  if (!play_system_call(number, *reinterpret_cast<const SystemCallArguments*>(registers + 1),
                        result))
    return false;
  registers[0] = result;
  // Reading a clock is user time in production too, and costs about as much as it has here.
  if (reads_clock(number)) return true;
  asm volatile("lfence" : : : "memory");
  played.ticks += __builtin_ia32_rdtsc() - start;
  return true;
}

}  // namespace microflow::runner
