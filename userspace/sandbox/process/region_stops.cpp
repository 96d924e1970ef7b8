#include "sandbox/process/region_stops.h"

#include <algorithm>

#include "base/error.h"
#include "binary/x86/assembler.h"
#include "sandbox/process/memory_source.h"

namespace microflow {
namespace {

constexpr uint64_t kShortReach = 120;

uint64_t distance(Address a, Address b) { return std::max(a, b) - std::min(a, b); }

class StopPlanner {
 public:
  StopPlanner(const CallStart& start, const RunnerProcess& runner) {
    const RegionStart& pass = *start.region;
    for (const auto& [from, to] : pass.region->unused) free_[pass.start + from] = pass.start + to;
    // It loads nothing, so that its time does not depend on the state of the caches.
    const Bytes store_rax = {0x48, 0xa3};
    const runner::RegionExit& exit = runner.region_exit();
    far_jump_ = Assembler()
                    .append(store_rax)
                    .append(bytes_of(exit.saved_rax))
                    .emit(Mnemonic::kMov, {kRax, static_cast<int64_t>(exit.with_rax_saved)})
                    .emit(Mnemonic::kJmp, {kRax})
                    .code();
    const std::set<Address> stops = stop_addresses(start);
    for (auto stop = stops.rbegin(); stop != stops.rend(); ++stop) reserve(*stop);
  }

  CodeChanges finish() {
    for (const Address stop : long_jumps_) add_long_jump(stop);
    for (const Address stop : short_jumps_) {
      auto target = std::ranges::find_if(
          onward_, [&](Address each) { return distance(each, stop) <= kShortReach; });
      if (target == onward_.end()) {
        const Address room = take_near(stop, Assembler::kJumpSize);
        if (distance(room, stop) > kShortReach) fail_at(stop);
        add_long_jump(room);
        target = onward_.find(room);
      }
      changes_[stop] = Assembler(stop).short_jump(*target).code();
    }
    return std::move(changes_);
  }

 private:
  [[noreturn]] static void fail_at(Address stop) {
    fail("the sandbox has no room for a jump at its end, {}", stop.hex());
  }

  // Takes `size` bytes at `at` out of the free span that begins at `start`.
  void take(Address start, Address at, uint64_t size) {
    const Address end = std::exchange(free_.at(start), at);
    if (at == start) free_.erase(start);
    if (at + size < end) free_[at + size] = end;
  }

  Address take_near(Address near, uint64_t size) {
    std::optional<std::pair<Address, Address>> best;
    for (const auto& [start, end] : free_) {
      if (end - start < size) continue;
      const Address at = std::clamp(near, start, end - size);
      if (!best || distance(at, near) < distance(best->second, near)) best = {start, at};
    }
    if (!best) fail_at(near);
    take(best->first, best->second, size);
    return best->second;
  }

  // The stops come from the highest down, so a stop's room ends at the next one.
  void reserve(Address stop) {
    auto span = free_.upper_bound(stop);
    if (span == free_.begin() || (--span)->second <= stop) fail_at(stop);
    uint64_t size = span->second - stop;
    if (size >= far_jump_.size()) {
      size = add_far_jump(stop);
    } else if (size >= Assembler::kJumpSize) {
      size = Assembler::kJumpSize;
      long_jumps_.push_back(stop);
    } else if (span->second == last_stop_) {
      changes_[stop] = Assembler().append(Assembler().emit(Mnemonic::kNop).code(), size).code();
    } else if (size >= Assembler::kShortJumpSize) {
      short_jumps_.push_back(stop);
    } else {
      fail_at(stop);
    }
    take(span->first, last_stop_ = stop, size);
  }

  uint64_t add_far_jump(Address at) {
    changes_[at] = far_jump_;
    onward_.insert(far_jumps_.emplace_back(at));
    return far_jump_.size();
  }

  void add_long_jump(Address at) {
    if (far_jumps_.empty()) add_far_jump(take_near(at, far_jump_.size()));
    changes_[at] = Assembler(at).jump(far_jumps_.front()).code();
    onward_.insert(at);
  }

  std::map<Address, Address> free_;  // from each start to its end
  Bytes far_jump_;
  Address last_stop_;
  std::vector<Address> long_jumps_;
  std::vector<Address> short_jumps_;
  std::vector<Address> far_jumps_;
  std::set<Address> onward_;  // where a long or a far jump has been put
  CodeChanges changes_;
};

}  // namespace

CodeChanges stop_jumps(const CallStart& start, const RunnerProcess& runner) {
  return start.region ? StopPlanner(start, runner).finish() : CodeChanges();
}

std::set<Address> stop_addresses(const CallStart& start) {
  std::set<Address> stops;
  if (!start.region) return stops;
  for (const int64_t stop : start.region->region->stops) stops.insert(start.region->start + stop);
  return stops;
}

void write_changes(RunnerProcess& runner, const CodeChanges& changes, AddressRange loaded) {
  for (const auto& [address, bytes] : changes) {
    const AddressRange part = loaded.intersect({address, address + bytes.size()});
    if (!part.empty())
      write_code(runner, part.start, ByteView(bytes).subspan(part.start - address, part.size()));
  }
}

}  // namespace microflow
