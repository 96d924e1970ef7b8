#include "sandbox/sandbox.h"

#include <sys/mman.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/units.h"
#include "sandbox/process/call_loop.h"
#include "sandbox/process/trap.h"
#include "sandbox/process/vdso.h"

namespace microflow {
namespace {

using Ending = RunnerProcess::Ending;

// The usual limit of a thread's stack. Beyond it, a call has run away.
constexpr uint64_t kLargestStack = 8 << 20;

Verdict past_page_limit() {
  return {Status::kNotCaptured,
          fmt::format("touches more than the limit of {} pages", format_count(kMaxPagesPerCall))};
}

}  // namespace

std::shared_ptr<const PageBytes> with_buffers(const Page& page,
                                              const std::vector<Buffer>& buffers) {
  std::shared_ptr<PageBytes> copy;
  for (const Buffer& buffer : buffers) {
    const AddressRange shared = buffer.range().intersect(page_range(page.address));
    if (shared.empty()) continue;
    if (!copy) copy = std::make_shared<PageBytes>(*page.bytes);
    std::memcpy(copy->data() + shared.start.page_offset(),
                buffer.at_entry.data() + (shared.start - buffer.address), shared.size());
  }
  return copy && *copy != *page.bytes ? copy : page.bytes;
}

RunnerProcess& Sandbox::runner() {
  if (!is_running()) {
    runner_ = std::make_unique<RunnerProcess>(files_);
    page_tables_.clear();
    code_loaded_.clear();
    redirected_vdso_.clear();
    loaded_vdso_.reset();
    is_log_outdated_ = true;
  }
  return *runner_;
}

void Sandbox::set_plays_clocks(bool plays) {
  if (runner().plays_clocks() == plays) return;
  runner_->set_plays_clocks(plays);
  redirected_vdso_.clear();
  if (!loaded_vdso_) return;
  runner_->unmap(*loaded_vdso_);
  code_loaded_.erase(std::exchange(loaded_vdso_, std::nullopt)->start);
  is_log_outdated_ = true;
}

bool Sandbox::load_code_at(const CodeImage& image, Address address) {
  const AddressRange chunk = code_chunk_at(image, address);
  if (!RunnerProcess::can_map(chunk) || !code_loaded_.insert(chunk.start).second) return false;
  code_used_.insert(chunk.start);
  if (image.is_vdso) loaded_vdso_ = chunk;
  load_code(*runner_, image, chunk);
  for (auto trap = traps_.lower_bound(chunk.start); trap != traps_.end() && trap->first < chunk.end;
       ++trap)
    write_code(*runner_, trap->first, trap->second);
  write_changes(*runner_, stops_, chunk);
  return true;
}

std::optional<Verdict> Sandbox::set_stops(MemorySource& memory, const CallStart& start) {
  const auto identity = [](const std::shared_ptr<const RegionStart>& each) {
    return each ? std::pair(each->region.get(), each->start) : std::pair<const Region*, Address>();
  };
  if (identity(region_) == identity(start.region)) return std::nullopt;
  CodeChanges old;
  try {
    old = std::exchange(stops_, stop_jumps(start, runner()));
  } catch (const Error& error) {
    return Verdict{Status::kNotCaptured, error.what()};
  }
  region_ = start.region;
  is_log_outdated_ = true;
  std::map<Address, CodeImage> chunks;
  for (const CodeChanges* changes : {&old, &stops_}) {
    for (const auto& [address, bytes] : *changes) {
      for (const Address each : {address, address + bytes.size() - 1}) {
        if (const auto image = memory.code_at(each))
          chunks.emplace(code_chunk_at(*image, each).start, *image);
      }
    }
  }
  for (const auto& [chunk, image] : chunks) {
    if (code_loaded_.erase(chunk) > 0)
      runner_->protect(code_chunk_at(image, chunk), PROT_READ | PROT_WRITE);
    load_code_at(image, chunk);
  }
  return std::nullopt;
}

bool Sandbox::add_trap(MemorySource& memory, Address site, const Bytes& trap) {
  const auto image = memory.code_at(site);
  if (!image || image->is_vdso || !code_chunk_at(*image, site).contains(site + trap.size() - 1) ||
      !traps_.emplace(site, trap).second)
    return false;
  if (is_running() && !load_code_at(*image, site)) write_code(*runner_, site, trap);
  return true;
}

std::vector<Sandbox::Fetched> Sandbox::take_fetched_pages(MemorySource& memory) {
  constexpr uint64_t kBytesPerPageTable = 2 << 20;
  std::vector<Fetched> pages;
  if (!is_running()) return pages;
  for (const auto& [event, bytes] : runner_->take_fetched_pages()) {
    const Address address(event.page);
    // The call has read a constant from among its code.
    if (const auto image = memory.code_at(address)) {
      load_code_at(*image, address);
      continue;
    }
    Page& page = pages.emplace_back(Fetched{{address}, event.is_write}).page;
    page.protection = memory.protection_of(address).value_or(PROT_NONE);
    if (!event.is_new) continue;
    const auto copy = std::make_shared_for_overwrite<PageBytes>();
    std::memcpy(copy->data(), bytes.data(), kPageSize);
    page.bytes = copy;
    page_tables_.insert(event.page / kBytesPerPageTable);
    if ((page.protection & PROT_EXEC) != 0)
      runner_->protect(page_range(address), page.protection | PROT_WRITE);
  }
  return pages;
}

void Sandbox::retire_bloated_runner() {
  constexpr size_t kMostPageTables = 4096;
  if (page_tables_.size() > kMostPageTables) runner_.reset();
}

Trial::Trial(Sandbox& sandbox, MemorySource& memory, const Call& call)
    : sandbox_(sandbox), runner_(sandbox.runner()), memory_(memory), call_(call) {
  sandbox.set_plays_clocks(call.tape != nullptr);
  std::vector<std::pair<Address, ByteView>> overlays;
  overlays.reserve(call.buffers.size());
  for (const Buffer& buffer : call.buffers) overlays.emplace_back(buffer.address, buffer.at_entry);
  if (memory.is_live() && runner_.set_overlays(overlays))
    fetching_ = runner::Fetching::kNotingWrites;
  // Pages that the call is known to need save a fault each.
  for (Page page : call.pages) {
    if (pages_.size() >= kMaxPagesPerCall || !RunnerProcess::can_map(page_range(page.address)))
      continue;
    if (const auto lent = page.absent != 0 ? memory.page_at(page.address) : std::nullopt)
      page.complete_from(*lent);
    add_page(page, false);
  }
}

void Sandbox::unmap_data(const std::vector<Address>& pages) {
  // One step clears many pages and the gaps between them, as long as no code is in the way.
  for (size_t first = 0, last = 0; first < pages.size() && runner_->alive(); first = ++last) {
    const auto code = code_loaded_.upper_bound(pages[first]);
    while (last + 1 < pages.size() && (code == code_loaded_.end() || pages[last + 1] < *code) &&
           RunnerProcess::can_map({pages[first], pages[last + 1]})) {
      ++last;
    }
    runner_->discard({pages[first], pages[last] + kPageSize});
  }
}

Trial::~Trial() {
  try {
    std::vector<Address> addresses;
    for (const auto& [address, page] : pages_) {
      addresses.push_back(address);
      if (page.is_protected && sandbox_.files_.target_memory >= 0 && runner_.alive())
        runner_.protect(page_range(address), PROT_READ | PROT_WRITE);
    }
    sandbox_.unmap_data(addresses);
  } catch (const Error&) {
    // The runner is dead, which frees the pages too.
  }
}

// Pages start read-only, so that even a store of the value already there is noticed.
void Trial::add_page(const Page& page, bool written) {
  TouchedPage& touched = pages_[page.address] = {page, with_buffers(page, call_.buffers), written};
  const int protection = written ? page.protection : page.protection & ~PROT_WRITE;
  runner_.map(page_range(page.address));
  runner_.write(page.address, *touched.at_entry);
  touched.is_protected = protection != (PROT_READ | PROT_WRITE);
  if (touched.is_protected) runner_.protect(page_range(page.address), protection);
}

std::optional<Verdict> Trial::add_fetched_pages() {
  std::optional<Verdict> failure;
  if (fetching_ == runner::Fetching::kNone) return failure;
  for (const auto& [page, is_write] : sandbox_.take_fetched_pages(memory_)) {
    if (page.bytes)
      pages_[page.address] = {page, with_buffers(page, call_.buffers), is_write,
                              (page.protection & PROT_EXEC) != 0};
    if (const auto known = pages_.find(page.address); known != pages_.end())
      known->second.written = is_write;
    if ((page.protection & (is_write ? PROT_WRITE : PROT_READ)) == 0)
      failure = {Status::kFault, fmt::format("{} {}, which the process could not",
                                             is_write ? "wrote to" : "read", page.address.hex())};
  }
  return pages_.size() > kMaxPagesPerCall ? past_page_limit() : failure;
}

std::optional<Verdict> Trial::serve_fault(const runner::Trap& trap) {
  if (trap.is_page_fault == 0) return describe_trap(trap, memory_);
  const Address address(trap.address);
  const AddressRange range = page_range(address.page());

  if (const auto known = pages_.find(range.start); known != pages_.end()) {
    TouchedPage& page = known->second;
    // The runner's list was full, so it could not note this write. It now has room again.
    if (trap.signal == SIGBUS && !page.written &&
        std::exchange(retried_, range.start) != range.start)
      return std::nullopt;
    if (page.written || trap.is_write == 0 || (page.fetched.protection & PROT_WRITE) == 0) {
      return describe_trap(trap, memory_);
    }
    page.written = true;
    page.is_protected = page.fetched.protection != (PROT_READ | PROT_WRITE);
    runner_.protect(range, page.fetched.protection);
    return std::nullopt;
  }
  if (const auto image = memory_.code_at(address)) {
    if (sandbox_.load_code_at(*image, address)) return std::nullopt;
    return describe_trap(trap, memory_);
  }
  if (!RunnerProcess::can_map(range)) return describe_trap(trap, memory_);
  if (pages_.size() >= kMaxPagesPerCall) return past_page_limit();
  if (const auto page = memory_.page_at(range.start)) {
    add_page(*page, trap.is_write != 0 && (page->protection & PROT_WRITE) != 0);
    return std::nullopt;
  }
  // Another build may use more stack than was recorded. Unused stack has no meaningful contents, so
  // it gets zeroes.
  const AddressRange frames{Address(trap.stack_pointer - kRedZoneSize),
                            call_.registers.stack_pointer().page()};
  if (!frames.contains(address) || frames.size() > kLargestStack)
    return memory_.explain_missing(address);
  static const auto kZeroes = std::make_shared<const PageBytes>();
  add_page({range.start, PROT_READ | PROT_WRITE, kZeroes}, trap.is_write != 0);
  pages_[range.start].is_made_up = true;
  return std::nullopt;
}

bool Trial::is_in_buffer(Address address) const {
  return std::ranges::any_of(
      call_.buffers, [&](const Buffer& buffer) { return buffer.range().contains(address); });
}

ByteView Trial::code_at(Address address) {
  const Address own = runner_.vdso_address();
  if (address - own < own_vdso().size()) return own_vdso().subspan(address - own);
  if (const auto image = memory_.code_at(address)) {
    Bytes& redirected = sandbox_.redirected_vdso_;
    if (image->is_vdso && redirected.empty())
      redirected = redirect_vdso(image->bytes, own, runner_.plays_clocks());
    const ByteView bytes = image->is_vdso ? ByteView(redirected) : image->bytes;
    if (address - image->range.start < bytes.size())
      return bytes.subspan(address - image->range.start);
  }
  // Generated code, which may differ in the next call. An instruction can span two pages.
  sandbox_.is_log_outdated_ = true;
  generated_code_.clear();
  for (const Address start : {address.page(), address.page() + kPageSize}) {
    const auto page = pages_.find(start);
    if (page == pages_.end() || (page->second.fetched.protection & PROT_EXEC) == 0) break;
    const PageBytes& bytes = *page->second.at_entry;
    generated_code_.insert(generated_code_.end(), bytes.begin(), bytes.end());
  }
  if (generated_code_.empty()) fail("goes to {}, where there is no object's code", address.hex());
  return ByteView(generated_code_).subspan(address.page_offset());
}

std::optional<Verdict> Trial::read_written_pages(Outcome& outcome, int64_t limit_ns) {
  for (auto next = pages_.begin(); next != pages_.end();) {
    std::map<Address, RunnerProcess::Slot> slots;
    for (; next != pages_.end() && runner_.has_room(1, kPageSize); ++next) {
      if (next->second.written) slots[next->first] = runner_.read(page_range(next->first));
    }
    if (slots.empty()) break;
    const auto result = runner_.submit(limit_ns);
    if (result.ending != Ending::kDone) return describe_failed_batch(result, limit_ns);
    for (const auto& [address, slot] : slots) {
      std::memcpy(outcome.written[address].data(), runner_.bytes(slot).data(), kPageSize);
    }
  }
  return std::nullopt;
}

void Trial::lay_buffers_again() {
  for (auto& [address, page] : pages_) {
    const auto before = std::exchange(page.at_entry, with_buffers(page.fetched, call_.buffers));
    if (before == page.at_entry || *before == *page.at_entry || page.written) continue;
    runner_.protect(page_range(address), PROT_READ | PROT_WRITE);
    runner_.write(address, *page.at_entry);
    runner_.protect(page_range(address), page.fetched.protection & ~PROT_WRITE);
  }
}

Outcome Trial::run_until_end(CallStart input, int64_t limit_ns, TraceLog* log) {
  input.fetching = fetching_;
  for (const auto& [address, page] : pages_) {
    if (page.written) runner_.write(address, *page.at_entry);
  }
  Outcome outcome;
  const CallEnd end =
      run_call(runner_, input, limit_ns, [&](const runner::Trap& trap) -> std::optional<Verdict> {
        if (auto failure = add_fetched_pages()) return failure;
        if (log != nullptr && log->serve(trap)) return std::nullopt;
        outcome.is_cut = log != nullptr && log->is_overflow(trap);
        return outcome.is_cut ? Verdict() : serve_fault(trap);
      });
  outcome.frame = end.frame;
  if (!outcome.is_cut) outcome.failure = end.failure;
  if (auto failure = add_fetched_pages()) outcome.failure = std::move(failure);
  if (log == nullptr && !outcome.failure) outcome.failure = read_written_pages(outcome, limit_ns);
  return outcome;
}

Outcome Trial::run(CallStart input, int64_t limit_ns) {
  input.logs_tape = input.tape != nullptr;
  Outcome outcome = run_until_end(input, limit_ns, nullptr);
  if (!input.tape || outcome.failure) return outcome;
  const runner::Playback& played = outcome.frame.played;
  const auto accesses = runner_.kernel_accesses(played);
  outcome.kernel_accesses.assign(accesses.begin(), accesses.end());
  try {
    outcome.played = decode_tape(runner_.tape_log(played));
  } catch (const Error&) {
    outcome.failure = {Status::kSyscall,
                       fmt::format("passes more than the limit of {} to system calls",
                                   format_bytes(runner::kMaxTapeSize))};
  }
  return outcome;
}

Outcome Trial::run_traced(CallStart input, int64_t limit_ns) {
  sandbox_.read_code_ = [this](Address address) { return code_at(address); };
  if (std::exchange(sandbox_.is_log_outdated_, false)) {
    // The copies outlast this trial, so they get their code from whichever trial is running.
    sandbox_.log_ = std::make_unique<TraceLog>(
        runner_, [&sandbox = sandbox_](Address address) { return sandbox.read_code_(address); },
        sandbox_.detail_, sandbox_.limit_);
    sandbox_.log_->copier().stop_at(stop_addresses(input));
  }
  TraceLog& log = *sandbox_.log_;
  log.clear();
  Outcome outcome;
  const auto attempt = [&](const auto& action) {
    try {
      action();
    } catch (const Error& error) {
      // The copier has begun a block that it cannot finish, or the call has overwritten it.
      sandbox_.is_log_outdated_ = true;
      outcome.failure = {Status::kFault, error.what()};
    }
  };
  attempt([&] {
    input.entry = log.copier().copy_of(Address(input.entry)).value();
    outcome = run_until_end(input, limit_ns, &log);
  });
  if (runner_.alive()) attempt([&] { log.fetch(); });
  return outcome;
}

const Trace& Trial::trace(const CallStart& input, int64_t limit_ns) {
  Trace& trace = sandbox_.trace_;
  trace.clear();
  trace.is_whole = false;
  if (!runner_.alive()) return trace;
  const Outcome outcome = run_traced(input, limit_ns);
  try {
    sandbox_.log_->decode(input.tls_base, !outcome.is_cut && !outcome.failure, trace);
  } catch (const Error&) {
    // The call has overwritten the log, so only the start of it can be used.
    trace.is_whole = false;
  }
  return trace;
}

}  // namespace microflow
