// The system calls that can be recorded and played back, and the memory that each one uses. The
// recorder follows this table to copy a real call's data, and the runner to play it. A call that is
// not here is refused by name.
#pragma once

#include <asm/ioctls.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>
#include <initializer_list>

#include "runner/tape_format.h"

namespace microflow::runner {

enum class Use : uint8_t {
  kSends,   // data that leaves the program; a build that sends other bytes is wrong
  kReads,   // a parameter, such as a path; it may have padding, in which builds can differ
  kWrites,  // what the kernel gives back, if the call succeeds
};

// An argument plus an offset, or what memory holds there.
struct ArgumentPlace {
  uint8_t argument = 0;
  uint8_t offset = 0;
  bool is_loaded = false;
};

enum class Length : uint8_t {
  kFixed,    // `unit` bytes
  kCounted,  // `count` units
  kResult,   // as many units as the call returns, in room for `count`
  kString,
  kVectors,  // `count` iovecs; the kernel fills as many bytes as the call returns
  kBits,     // an fd_set for `count` descriptors
};

struct Region {
  Use use = Use::kReads;
  ArgumentPlace address;
  Length length = Length::kFixed;
  ArgumentPlace count;
  uint16_t unit = 1;
};

struct SystemCallShape {
  bool is_known = false;
  uint8_t values = 0;  // bit N is set if argument N is a number, of which 32 bits are compared
  uint8_t region_count = 0;
  std::array<Region, 6> regions{};
};

// These are served from the tape's clock, and are not among its system calls. The real thread makes
// them in the vDSO, where nothing sees them.
constexpr bool reads_clock(int64_t number) {
  return number == SYS_clock_gettime || number == SYS_gettimeofday || number == SYS_time ||
         number == SYS_getcpu;
}

// The kernel makes these two for its own uprobes.
constexpr bool is_uprobe_system_call(int64_t number) { return number == 335 || number == 336; }

// Those by which a thread waits for another or wakes it, so that they depend on timing.
constexpr bool synchronises(int64_t number) {
  return number == SYS_futex || number == SYS_sched_yield || number == SYS_semop ||
         number == SYS_semtimedop;
}

// Those, and the others with which programs wait for a lock or set a time limit on that wait.
constexpr bool may_wait_for_lock(int64_t number) {
  return synchronises(number) || number == SYS_select || number == SYS_pselect6 ||
         number == SYS_poll || number == SYS_epoll_wait || number == SYS_nanosleep ||
         number == SYS_clock_nanosleep || number == SYS_setitimer;
}

namespace table {

constexpr ArgumentPlace at(uint8_t argument, uint8_t offset) { return {argument, offset, true}; }
constexpr Region path(uint8_t argument) { return {Use::kReads, {argument}, Length::kString}; }
constexpr Region in(uint8_t argument, uint16_t size) {
  return {Use::kReads, {argument}, Length::kFixed, {}, size};
}
constexpr Region out(uint8_t argument, uint16_t size) {
  return {Use::kWrites, {argument}, Length::kFixed, {}, size};
}
constexpr Region counted(Use use, uint8_t argument, uint8_t count, uint16_t unit = 1) {
  return {use, {argument}, Length::kCounted, {count}, unit};
}
constexpr Region filled(uint8_t argument, uint8_t count, uint16_t unit = 1) {
  return {Use::kWrites, {argument}, Length::kResult, {count}, unit};
}
constexpr Region vectors(Use use) { return {use, {1}, Length::kVectors, {2}}; }
constexpr Region bits(uint8_t argument) { return {Use::kWrites, {argument}, Length::kBits, {0}}; }
// A socket address or option, whose length is behind the next argument.
constexpr Region sized(uint8_t argument) {
  return {Use::kWrites, {argument}, Length::kCounted, at(argument + 1, 0)};
}
// The parts of a struct msghdr.
constexpr Region message_name(Use use) { return {use, at(1, 0), Length::kCounted, at(1, 8)}; }
constexpr Region message_data(Use use) { return {use, at(1, 16), Length::kVectors, at(1, 24)}; }
constexpr Region message_control(Use use) { return {use, at(1, 32), Length::kCounted, at(1, 40)}; }
constexpr Region message_field(uint8_t offset, uint16_t size) {
  return {Use::kWrites, {1, offset}, Length::kFixed, {}, size};
}

constexpr SystemCallShape shape(std::initializer_list<int> values,
                                std::initializer_list<Region> regions = {}) {
  SystemCallShape result{true};
  for (const int argument : values) result.values |= 1 << argument;
  for (const Region& region : regions) result.regions[result.region_count++] = region;
  return result;
}

inline constexpr uint16_t kStat = 144;
inline constexpr uint16_t kTime = 16;

constexpr SystemCallShape of_files(int number) {
  switch (number) {
    case SYS_read: return shape({0, 2}, {filled(1, 2)});
    case SYS_pread64: return shape({0, 2, 3}, {filled(1, 2)});
    case SYS_write: return shape({0, 2}, {counted(Use::kSends, 1, 2)});
    case SYS_pwrite64: return shape({0, 2, 3}, {counted(Use::kSends, 1, 2)});
    case SYS_readv: return shape({0}, {vectors(Use::kWrites)});
    case SYS_preadv:
    case SYS_preadv2: return shape({0, 3}, {vectors(Use::kWrites)});
    case SYS_writev: return shape({0}, {vectors(Use::kSends)});
    case SYS_pwritev:
    case SYS_pwritev2: return shape({0, 3}, {vectors(Use::kSends)});
    case SYS_sendfile: return shape({0, 1, 3}, {out(2, 8)});
    case SYS_splice:
    case SYS_copy_file_range: return shape({0, 2, 4}, {out(1, 8), out(3, 8)});
    case SYS_open:
    case SYS_access:
    case SYS_mkdir:
    case SYS_chmod:
    case SYS_truncate: return shape({1}, {path(0)});
    case SYS_openat:
    case SYS_faccessat:
    case SYS_faccessat2:
    case SYS_mkdirat:
    case SYS_unlinkat: return shape({0, 2}, {path(1)});
    case SYS_unlink:
    case SYS_rmdir:
    case SYS_chdir: return shape({}, {path(0)});
    case SYS_rename:
    case SYS_link:
    case SYS_symlink: return shape({}, {path(0), path(1)});
    case SYS_renameat:
    case SYS_renameat2: return shape({0, 2}, {path(1), path(3)});
    case SYS_stat:
    case SYS_lstat: return shape({}, {path(0), out(1, kStat)});
    case SYS_fstat: return shape({0}, {out(1, kStat)});
    case SYS_newfstatat: return shape({0, 3}, {path(1), out(2, kStat)});
    case SYS_statx: return shape({0, 2, 3}, {path(1), out(4, 256)});
    case SYS_statfs: return shape({}, {path(0), out(1, 120)});
    case SYS_fstatfs: return shape({0}, {out(1, 120)});
    case SYS_readlink: return shape({2}, {path(0), filled(1, 2)});
    case SYS_readlinkat: return shape({0, 3}, {path(1), filled(2, 3)});
    case SYS_getdents64: return shape({0, 2}, {filled(1, 2)});
    case SYS_getcwd: return shape({1}, {filled(0, 1)});
    case SYS_pipe:
    case SYS_pipe2: return shape({}, {out(0, 8)});
    case SYS_close:
    case SYS_dup:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_umask: return shape({0});
    case SYS_dup2:
    case SYS_dup3:
    case SYS_ftruncate:
    case SYS_flock:
    case SYS_fchmod: return shape({0, 1});
    case SYS_lseek:
    case SYS_readahead:
    case SYS_fchown: return shape({0, 1, 2});
    case SYS_fallocate:
    case SYS_fadvise64:
    case SYS_sync_file_range: return shape({0, 1, 2, 3});
    default: return {};
  }
}

constexpr SystemCallShape of_sockets(int number) {
  switch (number) {
    case SYS_socket: return shape({0, 1, 2});
    case SYS_socketpair: return shape({0, 1, 2}, {out(3, 8)});
    case SYS_connect:
    case SYS_bind: return shape({0, 2}, {counted(Use::kReads, 1, 2)});
    case SYS_listen:
    case SYS_shutdown: return shape({0, 1});
    case SYS_accept:
    case SYS_accept4:
    case SYS_getsockname:
    case SYS_getpeername: return shape({0}, {sized(1), out(2, 4)});
    case SYS_setsockopt: return shape({0, 1, 2, 4}, {counted(Use::kReads, 3, 4)});
    case SYS_getsockopt: return shape({0, 1, 2}, {sized(3), out(4, 4)});
    case SYS_sendto:
      return shape({0, 2, 3}, {counted(Use::kSends, 1, 2), counted(Use::kReads, 4, 5)});
    case SYS_recvfrom: return shape({0, 2, 3}, {filled(1, 2), sized(4), out(5, 4)});
    case SYS_sendmsg:
      return shape({0, 2}, {message_data(Use::kSends), message_name(Use::kReads),
                            message_control(Use::kReads)});
    case SYS_recvmsg:
      return shape({0, 2},
                   {message_data(Use::kWrites), message_name(Use::kWrites),
                    message_control(Use::kWrites), message_field(8, 4), message_field(40, 12)});
    case SYS_sendmmsg:
      return shape({0, 2, 3},
                   {message_data(Use::kSends), message_name(Use::kReads), message_field(56, 4)});
    case SYS_recvmmsg:
      return shape({0, 2, 3},
                   {message_data(Use::kWrites), message_name(Use::kWrites),
                    message_control(Use::kWrites), message_field(8, 4), message_field(40, 20)});
    case SYS_poll:
    case SYS_ppoll: return shape({1}, {counted(Use::kWrites, 0, 1, 8)});
    case SYS_select:
    case SYS_pselect6: return shape({0}, {bits(1), bits(2), bits(3), out(4, kTime)});
    case SYS_epoll_create:
    case SYS_epoll_create1:
    case SYS_eventfd2: return shape({0});
    case SYS_epoll_ctl: return shape({0, 1, 2}, {in(3, 4)});
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2: return shape({0, 2}, {filled(1, 2, 12)});
    default: return {};
  }
}

constexpr SystemCallShape of_the_process(int number) {
  switch (number) {
    case SYS_mmap: return shape({1, 2, 3});
    case SYS_mremap:
    case SYS_mprotect:
    case SYS_madvise:
    case SYS_msync: return shape({1, 2});
    case SYS_munmap:
    case SYS_mlock:
    case SYS_munlock: return shape({1});
    case SYS_brk:
    case SYS_alarm:
    case SYS_membarrier:
    case SYS_getpgid: return shape({0});
    case SYS_getpid:
    case SYS_getppid:
    case SYS_gettid:
    case SYS_getuid:
    case SYS_geteuid:
    case SYS_getgid:
    case SYS_getegid:
    case SYS_getpgrp:
    case SYS_sched_yield:
    case SYS_nanosleep:
    case SYS_clock_nanosleep: return shape({});
    case SYS_kill:
    case SYS_tkill:
    case SYS_getpriority: return shape({0, 1});
    case SYS_tgkill: return shape({0, 1, 2});
    case SYS_rt_sigprocmask: return shape({0}, {in(1, 8), out(2, 8)});
    case SYS_rt_sigaction: return shape({0}, {out(2, 32)});
    case SYS_rt_sigpending: return shape({}, {out(0, 8)});
    case SYS_sigaltstack: return shape({}, {out(1, 24)});
    case SYS_setitimer: return shape({0}, {out(2, 2 * kTime)});
    case SYS_getitimer:
    case SYS_timerfd_gettime: return shape({0}, {out(1, 2 * kTime)});
    case SYS_timerfd_settime:
    case SYS_timer_settime: return shape({0, 1}, {out(3, 2 * kTime)});
    case SYS_clock_getres:
    case SYS_getrlimit: return shape({0}, {out(1, kTime)});
    case SYS_prlimit64: return shape({0, 1}, {out(3, 16)});
    case SYS_semop:
    case SYS_semtimedop: return shape({0, 2}, {counted(Use::kReads, 1, 2, 6)});
    case SYS_getrusage: return shape({0}, {out(1, 144)});
    case SYS_times: return shape({}, {out(0, 32)});
    case SYS_sysinfo: return shape({}, {out(0, 112)});
    case SYS_uname: return shape({}, {out(0, 390)});
    case SYS_getrandom: return shape({1}, {filled(0, 1)});
    case SYS_sched_getaffinity: return shape({0, 1}, {filled(2, 1)});
    default: return {};
  }
}

constexpr SystemCallShape of_fcntl(uint32_t command) {
  constexpr uint16_t kLockSize = 32;
  switch (command) {
    case 1:
    case 3:
    case 9:
    case 1032: return shape({0, 1});  // F_GETFD, F_GETFL, F_GETOWN, F_GETPIPE_SZ
    case 0:
    case 2:
    case 4:
    case 8:
    case 1030:
    case 1031: return shape({0, 1, 2});  // their setters, and F_DUPFD
    case 5:
    case 36: return shape({0, 1}, {out(2, kLockSize)});  // F_GETLK, F_OFD_GETLK
    case 6:
    case 7:
    case 37:
    case 38: return shape({0, 1}, {in(2, 4)});    // F_SETLK and the like
    case 1036: return shape({0, 1}, {in(2, 8)});  // F_SET_RW_HINT
    default: return {};
  }
}

constexpr SystemCallShape of_ioctl(uint32_t request) {
  switch (request) {
    case FIOCLEX:
    case FIONCLEX: return shape({0, 1});
    case FIONBIO:
    case FIOASYNC: return shape({0, 1}, {in(2, 4)});
    case FIONREAD:
    case TIOCOUTQ: return shape({0, 1}, {out(2, 4)});
    case TIOCGWINSZ: return shape({0, 1}, {out(2, 8)});
    case TCGETS: return shape({0, 1}, {out(2, 36)});
    default: return {};
  }
}

// A wait ends because another thread has changed the word, so that counts as the call's output.
constexpr SystemCallShape of_futex(uint32_t operation) {
  switch (operation & FUTEX_CMD_MASK) {
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET:
    case FUTEX_REQUEUE:
    case FUTEX_CMP_REQUEUE: return shape({1, 2});
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
    case FUTEX_LOCK_PI:
    case FUTEX_TRYLOCK_PI:
    case FUTEX_UNLOCK_PI: return shape({1}, {out(0, 4)});
    case FUTEX_WAKE_OP: return shape({1, 2}, {out(4, 4)});
    default: return {};
  }
}

}  // namespace table

constexpr SystemCallShape shape_of(int number, const SystemCallArguments& arguments) {
  if (number == SYS_fcntl) return table::of_fcntl(arguments[1]);
  if (number == SYS_ioctl) return table::of_ioctl(arguments[1]);
  if (number == SYS_futex) return table::of_futex(arguments[1]);
  if (const SystemCallShape found = table::of_files(number); found.is_known) return found;
  if (const SystemCallShape found = table::of_sockets(number); found.is_known) return found;
  return table::of_the_process(number);
}

// One region of one call. sendmmsg() and recvmmsg() have their regions once for each message.
template <typename Memory>
struct RegionUse {
  Region region;
  SystemCallArguments arguments;
  int64_t result;
  bool has_output;
  Memory& memory;

  // Calls `visit(address, size)` for each stretch of the region's memory.
  template <typename Visit>
  void for_each_piece(Visit visit) const {
    if (region.use == Use::kWrites && !has_output) return;
    const uint64_t address = value_at(region.address, sizeof(uint64_t));
    if (address == 0) return;
    const auto count = static_cast<uint32_t>(value_at(region.count, sizeof(uint32_t)));
    switch (region.length) {
      case Length::kFixed: return visit(address, region.unit);
      case Length::kCounted: return visit(address, uint64_t{count} * region.unit);
      case Length::kResult: return visit(address, std::min<uint64_t>(count, result) * region.unit);
      case Length::kBits: return visit(address, (uint64_t{count} + 63) / 64 * 8);
      case Length::kString: return visit(address, memory.string_size(address));
      case Length::kVectors: break;
    }
    constexpr uint64_t kMostVectors = 1024;
    uint64_t left = region.use == Use::kWrites ? result : UINT64_MAX;
    for (uint64_t index = 0; index < std::min<uint64_t>(count, kMostVectors) && left > 0; ++index) {
      const uint64_t size = std::min(left, memory.number_at(address + 16 * index + 8, 8));
      visit(memory.number_at(address + 16 * index, 8), size);
      left -= size;
    }
  }

  uint64_t value_at(ArgumentPlace place, uint64_t size) const {
    const uint64_t value = arguments[place.argument] + place.offset;
    return place.is_loaded && arguments[place.argument] != 0 ? memory.number_at(value, size)
                                                             : value;
  }
};

// Calls `visit(RegionUse)` for each region of a call that has returned `result`. `memory` has
// number_at(address, size); string_size(address), which includes the final zero; and
// message_length(address), for the field msg_len of a struct mmsghdr.
template <typename Memory, typename Visit>
void for_each_region(int number, SystemCallArguments arguments, int64_t result, Memory& memory,
                     Visit visit) {
  constexpr uint64_t kMessageSize = 64;
  const SystemCallShape shape = shape_of(number, arguments);
  const bool has_messages = number == SYS_sendmmsg || number == SYS_recvmmsg;
  const bool has_output = result >= 0 || number == SYS_futex;
  for (int64_t message = 0; message < (has_messages ? result : 1); ++message) {
    const int64_t length = has_messages ? memory.message_length(arguments[1] + 56) : result;
    for (uint8_t index = 0; index < shape.region_count; ++index)
      visit(RegionUse<Memory>{shape.regions[index], arguments, length, has_output, memory});
    arguments[1] += kMessageSize;
  }
}

}  // namespace microflow::runner
