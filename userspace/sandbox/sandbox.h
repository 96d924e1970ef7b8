// Runs calls in a runner that starts out empty, supplying each page when the call faults on it.
// That is how we learn which memory a call needs, and that it needs no other.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>

#include "sandbox/process/memory_source.h"
#include "sandbox/process/region_stops.h"
#include "sandbox/process/runner_process.h"
#include "sandbox/trace/allocator_calls.h"
#include "sandbox/trace/trace_log.h"

namespace microflow {

inline constexpr size_t kMaxPagesPerCall = 4096;

// A runner for one address space. Code stays loaded from call to call.
class Sandbox {
 public:
  // Enough for about 200,000 instructions, so that tracing adds little to the check of a long call.
  static constexpr TraceLimit kShortTrace{.words = 256 << 10};

  // The detail and the limit are those of Trial::run_traced().
  explicit Sandbox(TraceDetail detail = TraceDetail::kEffects, TraceLimit limit = kShortTrace)
      : detail_(detail), limit_(limit) {}

  // Its runners will fetch a live process's pages through those files, which must stay open.
  explicit Sandbox(RunnerFiles files) : Sandbox() { files_ = files; }

  // Starts a new runner if the last one is dead.
  RunnerProcess& runner();
  bool is_running() const { return runner_ && runner_->alive(); }

  // Call this with whether the next call has a tape. The two kinds need different vDSOs.
  void set_plays_clocks(bool plays);
  // False if that chunk was loaded already.
  bool load_code_at(const CodeImage& image, Address address);
  // Replaces an instruction that reads the machine, now and whenever its code is loaded again.
  // False if that has been done already.
  bool add_trap(MemorySource& memory, Address site, const Bytes& trap);
  const std::map<Address, Bytes>& traps() const { return traps_; }
  // Call this before each call. It puts in the jumps that end a region, and takes out those of the
  // last one. Returns a verdict if it cannot.
  std::optional<Verdict> set_stops(MemorySource& memory, const CallStart& start);
  // `pages` are in ascending order.
  void unmap_data(const std::vector<Address>& pages);
  // A page that the runner has fetched by itself, or has now written for the first time.
  struct Fetched {
    Page page;  // without bytes in the second case, and with PROT_NONE if the process has lost it
    bool is_write = false;
  };
  std::vector<Fetched> take_fetched_pages(MemorySource& memory);
  // A runner keeps the page tables of the pages that it has fetched. This ends one that has too
  // many.
  void retire_bloated_runner();
  // The CPU time that its runner has used since this was last called.
  int64_t take_cpu_ns() { return is_running() ? runner_->take_cpu_ns() : 0; }
  // An address in each chunk that any call has needed.
  const std::set<Address>& code_used() const { return code_used_; }
  Allocators& allocators() { return allocators_; }

  // The log of the last traced run.
  const TraceLog& log() const { return *log_; }

 private:
  friend class Trial;

  TraceDetail detail_;
  TraceLimit limit_;
  RunnerFiles files_;
  std::unique_ptr<RunnerProcess> runner_;
  std::set<uint64_t> page_tables_;
  std::unique_ptr<TraceLog> log_;
  bool is_log_outdated_ = false;  // its copies of the code cannot be used again
  BlockCopier::CodeReader read_code_;
  Bytes redirected_vdso_;
  std::optional<AddressRange> loaded_vdso_;
  Trace trace_;
  Allocators allocators_;
  std::set<Address> code_loaded_;
  std::set<Address> code_used_;
  std::map<Address, Bytes> traps_;
  std::shared_ptr<const RegionStart> region_;
  CodeChanges stops_;
};

// The page as it was at the call's entry: `page`, with the buffers that BPF copied laid over it.
std::shared_ptr<const PageBytes> with_buffers(const Page& page, const std::vector<Buffer>& buffers);

struct TouchedPage {
  Page fetched;
  std::shared_ptr<const PageBytes> at_entry;  // with the call's buffers laid over it
  bool written = false;
  bool is_protected = false;  // it is not simply readable and writable in the runner
  bool is_made_up = false;    // zeroes, for frames deeper than the source has pages for
};

struct Outcome {
  std::optional<Verdict> failure;
  bool is_cut = false;  // a traced run filled its log, and was stopped there
  runner::CallFrame frame{};
  std::map<Address, PageBytes> written;  // as the call left them
  std::optional<Tape> played;            // what it asked for, if it has a tape and was not traced
  std::vector<runner::KernelAccess> kernel_accesses;  // likewise
};

// One call's memory in a sandbox.
class Trial {
 public:
  Trial(Sandbox& sandbox, MemorySource& memory, const Call& call);
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial();

  // Each run starts from the same memory. A trial cannot run again once its runner has died.
  Outcome run(CallStart input, int64_t limit_ns);
  // Runs instrumented copies of the code, and leaves what they logged in the sandbox's log().
  Outcome run_traced(CallStart input, int64_t limit_ns);
  // Makes a traced run and decodes it as far as it got. The trace is valid until the sandbox's
  // next.
  const Trace& trace(const CallStart& input, int64_t limit_ns);
  // Lays the call's buffers over its pages again, after their contents have changed.
  void lay_buffers_again();

  const std::map<Address, TouchedPage>& pages() const { return pages_; }
  const MemorySource& memory() const { return memory_; }
  // Whether BPF copied that byte at the entry.
  bool is_in_buffer(Address address) const;
  // The code from there on, as the runner has it. Fails if there is none.
  ByteView code_at(Address address);

 private:
  Outcome run_until_end(CallStart input, int64_t limit_ns, TraceLog* log);
  void add_page(const Page& page, bool written);
  std::optional<Verdict> add_fetched_pages();
  std::optional<Verdict> serve_fault(const runner::Trap& trap);
  std::optional<Verdict> read_written_pages(Outcome& outcome, int64_t limit_ns);

  Sandbox& sandbox_;
  RunnerProcess& runner_;
  MemorySource& memory_;
  const Call& call_;
  std::map<Address, TouchedPage> pages_;
  runner::Fetching fetching_ = runner::Fetching::kNone;
  Address retried_;  // the page of the last write that was simply made again
  Bytes generated_code_;
};

}  // namespace microflow
