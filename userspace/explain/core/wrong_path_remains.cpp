#include "explain/core/wrong_path_remains.h"

#include "explain/core/memory_hierarchy.h"

namespace microflow {

WrongPathRemains::WrongPathRemains(const Outcomes& outcomes) {
  if (!outcomes.wrong_paths.empty()) first_ = outcomes.at_start;
}

TlbResult WrongPathRemains::translation_of(const WrongStep& step) const {
  const uint64_t page = step.data.value() / kPageSize;
  if (first_->data_tlb.contains(page)) return TlbResult::kFirstTlb;
  return pages_.contains(page) ? TlbResult::kSecondTlb
                               : std::max(step.translation, TlbResult::kSecondTlb);
}

Level WrongPathRemains::level_of(const WrongStep& step) const {
  const uint64_t line = step.data.value() / kLineSize;
  if (first_->data_cache.contains(line)) return Level::kL1;
  return lines_.contains(line) ? Level::kL2 : std::max(step.data_level, Level::kL2);
}

void WrongPathRemains::touch_page(Address address, TlbResult found) {
  first_->data_tlb.touch(address.value() / kPageSize);
  if (found != TlbResult::kFirstTlb) pages_[address.value() / kPageSize] = uses.size() - 1;
}

void WrongPathRemains::touch_line(Address address, Level found) {
  first_->data_cache.touch(address.value() / kLineSize);
  if (found == Level::kL1) return;
  lines_[address.value() / kLineSize] = uses.size() - 1;
  ++uses.back().lines;
}

Cycle WrongPathRemains::fetch_code(Address address, Cycle cycle) {
  const auto [request, is_new] = code_.try_emplace(address.value() / kLineSize, cycle);
  uses.back().code_lines += is_new ? 1 : 0;
  return std::min(request->second, cycle);
}

std::optional<Cycle> WrongPathRemains::take_code_request(Address line) {
  const auto request = code_.extract(line.value() / kLineSize);
  return request ? std::optional(request.mapped()) : std::nullopt;
}

std::span<const LineMiss> WrongPathRemains::correct(std::span<const Access> accesses,
                                                    std::span<const LineMiss> misses,
                                                    StepEvents& events) {
  if (!first_) return misses;
  corrected_.clear();
  for (const Access& access : accesses) {
    for_each_line(access.range, [&](Address line) {
      LineMiss miss{line, access.step};
      if (!misses.empty() && misses.front().line == line)
        miss = std::exchange(misses, misses.subspan(1)).front();
      const uint64_t page = line.value() / kPageSize;
      const bool was_walked = !pages_.empty() && pages_.erase(page) > 0;
      if (first_->data_tlb.touch(page)) {
        miss.translation = TlbResult::kFirstTlb;
      } else if (was_walked || miss.translation == TlbResult::kFirstTlb) {
        miss.translation = TlbResult::kSecondTlb;
      }
      const auto fetched = lines_.extract(line.value() / kLineSize);
      const bool is_cached = first_->data_cache.touch(line.value() / kLineSize);
      if (fetched && miss.level != Level::kL1) {
        ++uses[fetched.mapped()].useful_lines;
        events.was_fetched_by_wrong_path = true;
      }
      events.was_evicted_by_wrong_path |= !is_cached && miss.level == Level::kL1;
      if (is_cached || fetched || miss.level == Level::kL1)
        miss.level = is_cached ? Level::kL1 : Level::kL2;
      if (miss.level != Level::kL1 || miss.translation != TlbResult::kFirstTlb)
        corrected_.push_back(miss);
    });
  }
  return corrected_;
}

}  // namespace microflow
