#include "record/capture/page_finder.h"

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>

#include "base/clock.h"
#include "base/units.h"
#include "os/system_call.h"
#include "os/tick_rate.h"
#include "record/capture/system_call_copier.h"
#include "runner/system_call_table.h"
#include "sandbox/process/call_loop.h"

namespace microflow {

void PageFinder::put(const Page& page, const PageBytes& bytes) {
  RunnerProcess& runner = sandbox_.runner();
  const AddressRange range = page_range(page.address);
  if (mapped_.insert(page.address).second) runner.map(range);
  runner.write(page.address, bytes);
  if ((page.protection & PROT_EXEC) != 0) runner.protect(range, page.protection | PROT_WRITE);
}

void PageFinder::close(Address page) {
  if (mapped_.erase(page) > 0) sandbox_.runner().discard(page_range(page));
}

// Loading code takes long enough to spoil a hold, so all of a file's is loaded unless it is huge.
void PageFinder::load_code(LiveMemory& memory, const std::set<Address>& used) {
  constexpr uint64_t kMostCodeOfFile = 16 << 20;
  for (const Address address : used) {
    const auto image = memory.code_at(address);
    if (!image) continue;
    sandbox_.load_code_at(*image, address);
    if (image->range.size() > kMostCodeOfFile || !whole_images_.insert(image->range.start).second)
      continue;
    for (Address next = image->range.start; next < image->range.end;
         next = code_chunk_at(*image, next).end)
      sandbox_.load_code_at(*image, next);
  }
}

void PageFinder::look_ahead(LiveMemory& memory) {
  if (!is_prepared()) return;
  memory.look_ahead(changing_);
  for (const Page& page : memory.pages_at(changing_)) put(page, *page.bytes);
  sandbox_.runner().move_to_cpu(::sched_getcpu());
  sandbox_.runner().set_urgent(true);
  sandbox_.runner().flush();
}

void PageFinder::relax() {
  if (sandbox_.is_running()) sandbox_.runner().set_urgent(false);
}

void PageFinder::prepare(LiveMemory& memory, const PagePredictor& predictor, const Sandbox& checker,
                         Address entry) {
  // Below this, the faults that it saves are worth less than reading the page every time.
  constexpr double kShareWorthReading = 0.15;
  static const PageBytes kZeroes{};
  sandbox_.retire_bloated_runner();
  if (!sandbox_.is_running()) {
    mapped_.clear();
    whole_images_.clear();
  }
  sandbox_.set_plays_clocks(true);
  const auto is_constant = [&](Address page) { return memory.is_constant(page); };
  changing_ = predictor.pages_with_share(kShareWorthReading);
  std::erase_if(changing_, is_constant);
  std::vector<Address> constants = predictor.pages_with_share(0);
  std::erase_if(constants, std::not_fn(is_constant));
  constants_ = memory.pages_at(constants);
  std::set<Address> unwanted = mapped_;
  for (const Page& page : constants_) {
    put(page, *page.bytes);
    unwanted.erase(page.address);
  }
  for (const Address page : changing_) {
    // Written, so that the kernel has allocated it before the hold.
    if (unwanted.erase(page) == 0) put({page}, kZeroes);
  }
  for (const Address page : unwanted) close(page);
  ticks_per_ms_ = static_cast<uint64_t>(kMillisecond / ns_per_tick());
  for (const auto& [site, trap] : checker.traps()) sandbox_.add_trap(memory, site, trap);
  std::set<Address> code = checker.code_used();
  code.insert(entry);
  load_code(memory, code);
  sandbox_.runner().flush();
  is_prepared_ = true;
}

// One hold.
class PageFinder::Search {
 public:
  Search(PageFinder& finder, LiveMemory& memory, const Call& call, HeldThread& thread,
         bool fears_races)
      : finder_(finder), memory_(memory), call_(call), thread_(thread), fears_races_(fears_races) {}

  HeldState run() {
    Tape& tape = state_.tape;
    tape.start = {clock_ns(CLOCK_REALTIME), monotonic_ns(),        static_cast<uint64_t>(call_.cpu),
                  __builtin_ia32_rdtsc(),   finder_.ticks_per_ms_, {}};
    const std::vector<Address>& changing = finder_.changing_;
    add(memory_.pages_at(changing));
    for (const Address page : changing) {
      if (!std::ranges::binary_search(state_.pages, page, {}, &Page::address)) finder_.close(page);
    }
    for (walk(); std::exchange(wants_rerun_, false); walk()) {
      for (const Page& page : state_.pages) finder_.put(page, *with_buffers(page, call_.buffers));
    }
    std::ranges::move(finder_.constants_, std::back_inserter(state_.pages));
    return std::move(state_);
  }

 private:
  // Runs the call from its entry. If it does not return, the shadow run will find the reason again.
  void walk() {
    CallStart start = input_of(call_);
    if (finder_.sandbox_.set_stops(memory_, start)) return;
    start.tape = std::make_shared<const Bytes>(encode_tape(state_.tape));
    start.is_tape_growing = true;
    start.fetching = runner::Fetching::kPlain;
    tape_size_ = start.tape_size();
    const auto on_trap = [this](const runner::Trap& trap) {
      collect_fetched_pages();
      const bool goes_on =
          monotonic_ns() < thread_.deadline_ns() &&
          (trap.signal == SIGSYS
               ? end_leg(runner::may_wait_for_lock(trap.system_call)) && follow(trap)
               : serve_fault(trap));
      return goes_on ? std::nullopt : std::optional(Verdict());
    };
    const CallEnd end =
        run_call(finder_.sandbox_.runner(), start, thread_.deadline_ns() - monotonic_ns(), on_trap);
    collect_fetched_pages();
    if (!end.failure) end_leg(false);
  }

  void add(std::vector<Page> pages) {
    for (Page& page : pages) {
      finder_.put(page, *with_buffers(page, call_.buffers));
      state_.pages.push_back(std::move(page));
    }
  }

  void collect_fetched_pages() {
    for (auto& [page, is_write] : finder_.sandbox_.take_fetched_pages(memory_)) {
      finder_.mapped_.insert(page.address);
      if (page.bytes && page.protection != PROT_NONE) state_.pages.push_back(std::move(page));
    }
  }

  bool serve_fault(const runner::Trap& trap) {
    const Address address(trap.address);
    if (trap.is_page_fault == 0 || state_.pages.size() >= kMaxPagesPerCall ||
        finder_.mapped_.contains(address.page()) ||
        !RunnerProcess::can_map(page_range(address.page())))
      return false;
    if (const auto image = memory_.code_at(address))
      return finder_.sandbox_.load_code_at(*image, address);
    const auto page = memory_.page_at(address.page());
    if (page) add({*page});
    return page.has_value();
  }

  // The thread is about to run. It has been stopped since this leg's pages were read, so whatever
  // has changed in them was changed by others. The newer copy is nearer to what the call will find.
  // Returns false if the call is to be run again with it, since a lock may have come free.
  bool end_leg(bool is_about_to_wait) {
    constexpr int64_t kPageNs = 4 * kMicrosecond;
    constexpr int64_t kRerunNs = 400 * kMicrosecond;
    const auto has_time = [&](int64_t ns) { return monotonic_ns() + ns < thread_.deadline_ns(); };
    std::map<Address, Page*> shared;
    for (Page& page : std::span(state_.pages).subspan(leg_start_)) {
      if ((fears_races_ || is_about_to_wait) && others_can_write(page))
        shared[page.address] = &page;
    }
    std::vector<Address> addresses;
    if (has_time(2 * kPageNs * std::ssize(shared))) {
      for (const auto& [address, page] : shared) addresses.push_back(address);
    }
    bool has_changed = false;
    for (Page& now : memory_.pages_at(addresses)) {
      Page& before = *shared.at(now.address);
      const LineMask lines = differing_lines(*before.bytes, *now.bytes);
      if (lines == 0) continue;
      state_.contended[now.address] |= lines;
      has_changed = true;
      state_.first_copies.push_back(std::exchange(before, std::move(now)));
    }
    wants_rerun_ = is_about_to_wait && has_changed &&
                   has_time(kRerunNs + kPageNs * std::ssize(state_.pages)) &&
                   !std::exchange(has_rerun_, true);
    if (wants_rerun_) {
      std::erase_if(state_.first_copies,
                    [&](const Page& page) { return shared.contains(page.address); });
    } else {
      leg_start_ = state_.pages.size();
    }
    return !wants_rerun_;
  }

  // A wait ends because another thread or process has changed something. The sandbox and the thread
  // are now at the same point of the call, so wherever their memory differs, others have written.
  // The stack is left out, because another build lays it out differently.
  void add_others_writes(SystemCall& wait, Address stack_pointer) {
    const AddressRange stack{stack_pointer.page() - kPageSize,
                             call_.registers.stack_pointer().page() + kPageSize};
    std::vector<Address> addresses;
    for (const Page& page : state_.pages) {
      if (others_can_write(page) && !stack.contains(page.address))
        addresses.push_back(page.address);
    }
    RunnerProcess& runner = finder_.sandbox_.runner();
    if (addresses.empty() || !runner.has_room(addresses.size(), addresses.size() * kPageSize))
      return;
    std::ranges::sort(addresses);
    std::vector<std::pair<Page, RunnerProcess::Slot>> copies;
    for (Page& page : memory_.pages_at(addresses)) {
      const RunnerProcess::Slot slot = runner.read(page_range(page.address));
      copies.emplace_back(std::move(page), slot);
    }
    runner.flush();
    for (const auto& [page, slot] : copies) add_differences(wait, page, runner.bytes(slot));
  }

  bool others_can_write(const Page& page) const {
    return (!call_.single_threaded && (page.protection & PROT_WRITE) != 0) ||
           memory_.is_shared(page.address);
  }

  bool refuse(Status status, std::string detail) {
    state_.obstacle = {status, std::move(detail)};
    return false;
  }

  bool follow(const runner::Trap& trap) {
    const int number = trap.system_call;
    Tape& tape = state_.tape;
    if (!runner::shape_of(number, trap.arguments).is_known) {
      const bool has_commands = number == SYS_fcntl || number == SYS_ioctl || number == SYS_futex;
      return refuse(Status::kSyscall,
                    fmt::format("makes the system call {}{}, which cannot be recorded",
                                system_call_name(number),
                                has_commands ? fmt::format(" with command {:#x}",
                                                           static_cast<uint32_t>(trap.arguments[1]))
                                             : ""));
    }
    if (tape.system_calls.size() == runner::kMaxSystemCalls)
      return refuse(
          Status::kNotCaptured,
          fmt::format("makes more than the limit of {} system calls", runner::kMaxSystemCalls));
    std::optional<SystemCall> made = thread_.run_through(number);
    if (!made) {
      state_.unmade_system_call = number;
      return false;
    }
    made->clock_ns = monotonic_ns() - tape.start.monotonic_ns;
    CopiedData copied =
        copy_system_call_data(*made, memory_, finder_.mapped_, runner::kMaxTapeSize - tape_size_);
    add(std::move(copied.new_pages));
    // The tape writes the new contents of these pages, whatever the process may do with them.
    for (Page& page : state_.pages)
      page.protection |= copied.replaced.contains(page.address) ? PROT_WRITE : 0;
    if (runner::may_wait_for_lock(number)) add_others_writes(*made, Address(trap.stack_pointer));
    const Bytes entry = encode_tape_entry(*made);
    if (!copied.fits || (tape_size_ += entry.size()) > runner::kMaxTapeSize) {
      return refuse(Status::kNotCaptured,
                    fmt::format("its system calls pass more than the limit of {}",
                                format_bytes(runner::kMaxTapeSize)));
    }
    finder_.sandbox_.runner().extend_tape(entry);
    tape.system_calls.push_back(std::move(*made));
    return true;
  }

  PageFinder& finder_;
  LiveMemory& memory_;
  const Call& call_;
  HeldThread& thread_;
  bool fears_races_;
  HeldState state_;
  size_t leg_start_ = 0;  // the first of this leg's pages
  size_t tape_size_ = 0;
  bool wants_rerun_ = false;
  bool has_rerun_ = false;
};

HeldState PageFinder::find(LiveMemory& memory, const Call& call, HeldThread& thread,
                           bool fears_races) {
  is_prepared_ = false;
  return Search(*this, memory, call, thread, fears_races).run();
}

}  // namespace microflow
