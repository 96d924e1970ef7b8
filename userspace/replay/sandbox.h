// Runs calls in a runner that starts out empty, supplying each page when the call faults on it.
// That is how we learn which memory a call needs, and that it needs no other.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "replay/memory_source.h"
#include "replay/runner_process.h"

namespace microflow {

inline constexpr size_t kMaxPagesPerCall = 4096;

// A runner for one address space. Code stays loaded from call to call.
class Sandbox {
 public:
  // Starts a new runner if the last one is dead.
  RunnerProcess& runner();
  bool is_running() const { return runner_ && runner_->alive(); }

  // False if that chunk was loaded already.
  bool load_code_at(const CodeImage& image, Address address);
  // `pages` are in ascending order.
  void unmap_data(const std::vector<Address>& pages);
  // An address in each chunk that any call has needed.
  const std::set<Address>& code_used() const { return code_used_; }

 private:
  std::unique_ptr<RunnerProcess> runner_;
  std::set<Address> code_loaded_;
  std::set<Address> code_used_;
};

// The page as it was at the entry.
std::shared_ptr<const PageBytes> with_buffers(const Page& page, const std::vector<Buffer>& buffers);

struct TouchedPage {
  Page fetched;
  std::shared_ptr<const PageBytes> at_entry;  // with the call's buffers laid over it
  bool written = false;
};

struct Outcome {
  std::optional<Verdict> failure;
  runner::CallFrame frame{};
  std::map<Address, PageBytes> written;  // as the call left them
};

// One call's memory in a sandbox.
class Trial {
 public:
  Trial(Sandbox& sandbox, MemorySource& memory, const Call& call);
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial();

  // True if it has dealt with the trap, so that the call can go on.
  using TrapHandler = std::function<bool(const runner::Trap&)>;

  // Each run starts from the same memory. After a failure, there are no more runs.
  Outcome run(const runner::CallInput& input, int64_t limit_ns, const TrapHandler& handler = {});
  // For when the contents of the call's buffers have changed.
  void lay_buffers_again();

  const std::map<Address, TouchedPage>& pages() const { return pages_; }
  const MemorySource& memory() const { return memory_; }

 private:
  void add_page(const Page& page, bool written);
  std::optional<Verdict> serve_fault(const runner::Trap& trap);
  std::optional<Verdict> read_written_pages(Outcome& outcome, int64_t limit_ns);

  Sandbox& sandbox_;
  RunnerProcess& runner_;
  MemorySource& memory_;
  const Call& call_;
  std::map<Address, TouchedPage> pages_;
};

}  // namespace microflow
