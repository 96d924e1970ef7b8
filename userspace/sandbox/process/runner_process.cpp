#include "sandbox/process/runner_process.h"

#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>

#include "base/clock.h"
#include "base/embed.h"
#include "base/error.h"
#include "base/memory_file.h"
#include "os/cpu_set.h"
#include "runner/core_width.h"
#include "sandbox/process/vdso.h"

// Embedded, so that the runner always matches this build and needs no path.
MICROFLOW_EMBED(runner_image, MICROFLOW_RUNNER_PATH)

namespace microflow {
namespace {

// A runner that uses no CPU is either starved or blocked by the code it runs.
constexpr int64_t kStallLimitNs = 20 * kSecond;
constexpr int64_t kProgressCheckNs = 25 * kMillisecond;

// Copies a descriptor to above the numbers that the runner's own get, even if our stdin is closed.
UniqueFd high_copy(int fd) {
  UniqueFd high(::fcntl(fd, F_DUPFD_CLOEXEC, runner::kFirstOtherFd));
  if (!high) fail_errno("cannot create a descriptor for the runner");
  return high;
}

int executable_fd() {
  static const UniqueFd kFile =
      high_copy(executable_memory_file("microflow-runner", as_text(runner_image())).get());
  return kFile.get();
}

// `files` has our descriptor for each of the runner's, or -1.
pid_t spawn_runner(const std::map<int, int>& files) {
  std::map<int, UniqueFd> copies;
  for (const auto& [theirs, ours] : files) {
    if (ours >= 0) copies[theirs] = high_copy(ours);
  }
  std::string path = fmt::format("/proc/self/fd/{}", executable_fd());
  std::string name = "microflow-runner";
  const std::array<char*, 2> arguments = {name.data(), nullptr};
  const std::array<char*, 1> environment = {nullptr};
  sigset_t no_signals;
  sigemptyset(&no_signals);

  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  for (const auto& [theirs, ours] : copies)
    posix_spawn_file_actions_adddup2(&actions, ours.get(), theirs);
  posix_spawnattr_setsigmask(&attributes, &no_signals);
  // Its own process group keeps Ctrl-C away from it.
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
  pid_t pid = 0;
  const int error = ::posix_spawn(&pid, path.c_str(), &actions, &attributes, arguments.data(),
                                  environment.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  errno = error;
  if (error != 0) fail_errno("cannot start the runner from its memory file");
  return pid;
}

int64_t cpu_time_ns(pid_t pid) {
  clockid_t clock = 0;
  return ::clock_getcpuclockid(pid, &clock) == 0 ? clock_ns(clock) : 0;
}

}  // namespace

int RunnerProcess::Child::kill() {
  int status = 0;
  if (pid_ == 0) return status;
  ::kill(pid_, SIGKILL);
  while (::waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = 0;
  return status;
}

RunnerProcess::RunnerProcess(RunnerFiles files) {
  const UniqueFd memory = memory_file("microflow-steps");
  if (::ftruncate(memory.get(), sizeof(runner::Shared)) != 0)
    fail_errno("cannot size a memory file");
  memory_ = MemoryMapping(memory.get(), sizeof(runner::Shared), PROT_READ | PROT_WRITE);
  shared().vdso_parts = own_vdso_parts();
  shared().has_counters = files.counters >= 0;
  shared().reads_target = files.target_memory >= 0 && files.target_pagemap >= 0;

  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail_errno("cannot create the runner's channel");
  }
  channel_ = UniqueFd(ends[0]);
  // A receive time-out is cheaper than polling before each reply, and every page fault has a reply.
  const timeval wait{.tv_sec = 0, .tv_usec = kProgressCheckNs / kMicrosecond};
  ::setsockopt(channel_.get(), SOL_SOCKET, SO_RCVTIMEO, &wait, sizeof wait);
  process_.adopt(spawn_runner({{runner::kChannelFd, UniqueFd(ends[1]).get()},
                               {runner::kSharedFd, memory.get()},
                               {runner::kCounterFd, files.counters},
                               {runner::kMemoryFd, files.target_memory},
                               {runner::kPagemapFd, files.target_pagemap}}));
  keep_from_starving();

  char token = 0;
  if (!wait_readable(channel_.get(), kStallLimitNs) || ::recv(channel_.get(), &token, 1, 0) != 1) {
    const int status = process_.kill();
    errno = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
    fail_errno("the runner could not set up its sandbox, which needs seccomp");
  }
  vdso_address_ = Address(shared().vdso_address);
  tape_player_ = Address(shared().tape_player);
  region_exit_ = shared().region_exit;
}

bool RunnerProcess::can_map(AddressRange range) {
  return !range.empty() && range.start >= Address(runner::kLowestMappable) &&
         range.end <= Address(runner::kUserSpaceEnd) &&
         !range.overlaps({Address(runner::kBase), Address(runner::kEnd)});
}

void RunnerProcess::keep_from_starving() const {
  const sched_param no_priority{};
  if (::sched_getscheduler(process_.pid()) == SCHED_IDLE)
    ::sched_setscheduler(process_.pid(), SCHED_BATCH, &no_priority);
}

void RunnerProcess::move_to_cpu(int cpu) {
  if (alive() && std::exchange(cpu_, cpu) != cpu) try_set_affinity(process_.pid(), {cpu});
}

void RunnerProcess::set_urgent(bool is_urgent) {
  if (!alive() || std::exchange(is_urgent_, is_urgent) == is_urgent) return;
  const sched_param no_priority{};
  ::sched_setscheduler(process_.pid(), is_urgent ? SCHED_OTHER : SCHED_BATCH, &no_priority);
  ::setpriority(PRIO_PROCESS, process_.pid(), is_urgent ? PRIO_MIN : 0);
}

int64_t RunnerProcess::take_cpu_ns() {
  const int64_t total_ns = std::max(cpu_time_ns(process_.pid()), taken_cpu_ns_);
  return total_ns - std::exchange(taken_cpu_ns_, total_ns);
}

std::vector<Address> RunnerProcess::take_samples() {
  const auto& samples = shared().samples;
  const size_t count = std::min<size_t>(std::exchange(shared().sample_count, 0), samples.size());
  return {samples.begin(), samples.begin() + static_cast<ptrdiff_t>(count)};
}

bool RunnerProcess::has_room(size_t steps, size_t bytes) const {
  constexpr size_t kAlignment = 16;
  return step_count_ + steps <= runner::kMaxSteps &&
         data_used_ + bytes + steps * kAlignment <= runner::kDataSize;
}

RunnerProcess::Slot RunnerProcess::add(runner::Operation operation, AddressRange range,
                                       int protection, size_t data_size) {
  if (!has_room(1, data_size)) flush();
  if (!has_room(1, data_size)) fail("a step of {} bytes is too large for the runner", data_size);
  const Slot slot{step_count_, data_used_, data_size};
  shared().steps.at(step_count_++) = {operation, static_cast<uint32_t>(protection),
                                      range.start.value(), range.size(), slot.offset};
  data_used_ += (data_size + 15) & ~size_t{15};
  return slot;
}

void RunnerProcess::map(AddressRange range) { add(runner::Operation::kMap, range, 0, 0); }
void RunnerProcess::unmap(AddressRange range) { add(runner::Operation::kUnmap, range, 0, 0); }
void RunnerProcess::discard(AddressRange range) { add(runner::Operation::kDiscard, range, 0, 0); }

void RunnerProcess::protect(AddressRange range, int protection) {
  add(runner::Operation::kProtect, range, protection & (PROT_READ | PROT_WRITE | PROT_EXEC), 0);
}

void RunnerProcess::write(Address address, ByteView bytes) {
  const Slot slot =
      add(runner::Operation::kWrite, {address, address + bytes.size()}, 0, bytes.size());
  // Not std::ranges::copy, which GCC 12 does byte by byte for a span.
  if (!bytes.empty()) std::memcpy(shared().data.data() + slot.offset, bytes.data(), bytes.size());
}

RunnerProcess::Slot RunnerProcess::read(AddressRange range) {
  return add(runner::Operation::kRead, range, 0, range.size());
}

RunnerProcess::Slot RunnerProcess::call(const CallStart& input) {
  const Slot slot =
      add(runner::Operation::kCall, {Address(), Address(input.tape_size())}, 0, input.size());
  runner::CallFrame frame{};
  frame.input = input;
  frame.input.is_region = input.region != nullptr;
  uint8_t* next = shared().data.data() + slot.offset;
  const auto append = [&next](ByteView bytes) {
    if (bytes.empty()) return;
    std::memcpy(next, bytes.data(), bytes.size());
    next += bytes.size();
  };
  append(bytes_of(frame));
  if (input.region) append(bytes_of(input.region->input));
  if (input.tape) append(*input.tape);
  return slot;
}

void RunnerProcess::extend_tape(ByteView entries) {
  const Slot slot =
      add(runner::Operation::kExtendTape, {Address(), Address(entries.size())}, 0, entries.size());
  std::memcpy(shared().data.data() + slot.offset, entries.data(), entries.size());
}

ByteView RunnerProcess::tape_log(const runner::Playback& played) const {
  return ByteView(shared().tape_log).first(std::min(played.log_size, runner::kMaxTapeSize));
}

std::span<const runner::KernelAccess> RunnerProcess::kernel_accesses(
    const runner::Playback& played) const {
  return std::span(shared().kernel_accesses)
      .first(std::min(played.access_count, runner::kMaxKernelAccesses));
}

std::vector<std::pair<runner::FetchEvent, ByteView>> RunnerProcess::take_fetched_pages() {
  runner::FetchedPages& fetched = shared().fetched;
  std::vector<std::pair<runner::FetchEvent, ByteView>> pages;
  const uint32_t count = std::min(std::exchange(fetched.count, 0), runner::kMaxFetchedPages);
  for (uint32_t index = 0; index < count; ++index) {
    const runner::FetchEvent event = fetched.events.at(index);
    if (const Address page(event.page); page == page.page() && can_map(page_range(page)))
      pages.emplace_back(event, fetched.bytes.at(index));
  }
  return pages;
}

bool RunnerProcess::set_overlays(const std::vector<std::pair<Address, ByteView>>& overlays) {
  runner::FetchedPages& fetched = shared().fetched;
  size_t count = 0;
  size_t used = 0;
  for (const auto& [address, bytes] : overlays) {
    if (count == fetched.overlays.size() || bytes.size() > fetched.overlay_bytes.size() - used)
      return false;
    fetched.overlays.at(count++) = {address.value(), bytes.size()};
    if (!bytes.empty())
      std::memcpy(fetched.overlay_bytes.data() + used, bytes.data(), bytes.size());
    used += bytes.size();
  }
  fetched.overlay_count = count;
  return true;
}

void RunnerProcess::condition(std::span<const uint64_t> actions) {
  const Slot slot = add(runner::Operation::kCondition, {Address(), Address(actions.size_bytes())},
                        0, actions.size_bytes());
  std::memcpy(shared().data.data() + slot.offset, actions.data(), actions.size_bytes());
}

RunnerProcess::Slot RunnerProcess::resume() {
  return add(runner::Operation::kResume, {}, 0, sizeof(runner::CallFrame));
}

RunnerProcess::Slot RunnerProcess::read_counters(size_t size) {
  const Slot slot = add(runner::Operation::kCount, {Address(), Address(size)}, 0, size);
  std::memset(shared().data.data() + slot.offset, 0, size);
  return slot;
}

RunnerProcess::Slot RunnerProcess::gauge_width() {
  return add(runner::Operation::kGauge, {}, 0, sizeof(uint64_t));
}

double RunnerProcess::width(Slot slot) const {
  return static_cast<double>(load<uint64_t>(bytes(slot), 0).value_or(0)) / runner::kWidthScale;
}

uint32_t RunnerProcess::steps_done() const {
  return __atomic_load_n(&shared().steps_done, __ATOMIC_RELAXED);
}

RunnerProcess::Ending RunnerProcess::await_reply(int64_t limit_ns) {
  if (is_urgent_ && !wait_readable(channel_.get(), std::max<int64_t>(limit_ns, 0)))
    set_urgent(false);
  // Progress only counts upward and within the batch, so a runner cannot fake it for ever.
  uint32_t progress = 0;
  int64_t cpu_at_progress = -1;
  int64_t time_at_progress = 0;
  while (true) {
    // More than one byte would put us out of step with the runner.
    std::array<char, 2> reply{};
    const ssize_t size = ::recv(channel_.get(), reply.data(), reply.size(), 0);
    if (size >= 0 || (errno != EAGAIN && errno != EINTR))
      return size == 1 ? Ending::kDone : Ending::kDied;
    const uint32_t done = std::min(steps_done(), step_count_);
    if (cpu_at_progress < 0 || done > progress) {
      progress = done;
      cpu_at_progress = cpu_time_ns(process_.pid());
      time_at_progress = monotonic_ns();
    } else if (cpu_time_ns(process_.pid()) - cpu_at_progress > limit_ns ||
               monotonic_ns() - time_at_progress > limit_ns + kStallLimitNs) {
      return Ending::kTimedOut;
    }
  }
}

RunnerProcess::BatchResult RunnerProcess::submit(int64_t limit_ns) {
  shared().step_count = step_count_;
  shared().steps_done = 0;
  shared().error = 0;
  const char token = 0;
  const bool sent = alive() && ::send(channel_.get(), &token, 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1;
  BatchResult result{.ending = sent ? await_reply(limit_ns) : Ending::kDied};
  result.steps_done = std::min(steps_done(), step_count_);
  if (result.ending != Ending::kDone) {
    process_.kill();
  } else if (result.steps_done < step_count_) {
    result.error = shared().error;
    result.ending = result.error != 0 ? Ending::kRefused : Ending::kTrapped;
  }
  step_count_ = 0;
  data_used_ = 0;
  return result;
}

void RunnerProcess::flush() {
  const BatchResult result = submit(kStallLimitNs);
  if (result.ending == Ending::kDone) return;
  process_.kill();
  errno = result.error;
  if (result.ending == Ending::kRefused) fail_errno("the runner cannot map the recorded memory");
  fail("the runner died while its memory was being set up");
}

ByteView RunnerProcess::bytes(Slot slot) const {
  return ByteView(shared().data).subspan(slot.offset, slot.size);
}

runner::CallFrame RunnerProcess::frame_of_step(uint32_t step) const {
  return load<runner::CallFrame>(shared().data, shared().steps.at(step).data)
      .value_or(runner::CallFrame{});
}

runner::CallFrame RunnerProcess::frame(Slot slot) const {
  return load<runner::CallFrame>(bytes(slot)).value_or(runner::CallFrame{});
}

}  // namespace microflow
