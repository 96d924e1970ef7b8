#include "sandbox/output_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace microflow {
namespace {

class OutputCheck {
 public:
  OutputCheck(const Trial& trial, const Outcome& outcome, const Outcome& other, const Call& call,
              AddressRange stack)
      : trial_(trial), outcome_(outcome), other_(other), call_(call), own_stack_(stack) {}

  // Returns the first difference, in words.
  std::optional<std::string> compare(const Buffer& buffer, const Bytes& in_production) {
    if (in_production == buffer.at_entry && !is_written(buffer.range())) return std::nullopt;
    ExpectedBytes expected;
    size_t expected_size = 0;
    for (size_t i = 0; i < std::min(buffer.at_entry.size(), in_production.size()); ++i) {
      const Address address = buffer.address + i;
      const uint8_t before = buffer.at_entry[i];
      const uint8_t after = byte_after(address).value_or(before);
      if (varies(address)) {
        keep(std::exchange(expected, {}), std::exchange(expected_size, 0));
        continue;
      }
      if (!expected.bytes.empty()) expected.bytes.push_back(after);
      if ((after == before && in_production[i] == before) || !is_ours(address)) {
        continue;
      }
      if (after != in_production[i] && !is_in_moved_pointer(address, buffer, in_production)) {
        return fmt::format("left {:#04x} at {} where production left {:#04x}", after, address.hex(),
                           in_production[i]);
      }
      if (expected.bytes.empty()) expected = {address, {after}};
      expected_size = expected.bytes.size();
      compared_.insert(address);
    }
    keep(std::move(expected), expected_size);
    return std::nullopt;
  }

  OutputComparison result(std::optional<std::string> difference) {
    return {std::move(difference), compared_.size(), std::move(outputs_), has_moved_pointers_};
  }

 private:
  void keep(ExpectedBytes expected, size_t size) {
    expected.bytes.resize(size);
    if (size > 0) outputs_.push_back(std::move(expected));
  }

  bool is_written(AddressRange range) const {
    const auto page = outcome_.written.lower_bound(range.start.page());
    return page != outcome_.written.end() && page->first < range.end;
  }

  // Whether the other run left another value in that word.
  bool varies(Address address) const {
    const auto page = trial_.pages().find(address.page());
    if (&other_ == &outcome_ || page == trial_.pages().end()) return false;
    const auto word_in = [&](const Outcome& outcome) {
      const auto written = outcome.written.find(address.page());
      return load<uint64_t>(
          written != outcome.written.end() ? written->second : *page->second.at_entry,
          address.page_offset() / kWord * kWord);
    };
    return word_in(outcome_) != word_in(other_);
  }

  std::optional<uint8_t> byte_after(Address address) const {
    const auto page = outcome_.written.find(address.page());
    if (page == outcome_.written.end()) return std::nullopt;
    return page->second[address.page_offset()];
  }

  bool is_in_moved_pointer(Address address, const Buffer& buffer, const Bytes& in_production) {
    const Address word(address.value() / kWord * kWord);
    const auto page = outcome_.written.find(word.page());
    const auto wanted = load<uint64_t>(in_production, word - buffer.address);
    const bool is_moved =
        page != outcome_.written.end() && wanted &&
        trial_.memory().is_same_constant(
            *wanted, load<uint64_t>(page->second, word.page_offset()).value_or(0));
    has_moved_pointers_ |= is_moved;
    return is_moved;
  }

  // Whether a changed byte should be attributed to this call. A buffer's length is often a guess,
  // and other threads may change whatever lies next to the real object.
  bool is_ours(Address address) const {
    const auto page = trial_.pages().find(address.page());
    if (page == trial_.pages().end() || own_stack_.contains(address)) return false;
    if (call_.single_threaded) return true;
    const auto after = outcome_.written.find(address.page());
    if (after == outcome_.written.end()) return false;
    // In a threaded program, the byte counts only if the replay changed its cache line. Writes to
    // the call's own stack do not count, and neither does a difference between two buffers that
    // were copied a moment apart.
    const uint64_t line = address.page_offset() / kLineSize * kLineSize;
    for (uint64_t offset = line; offset < line + kLineSize; ++offset) {
      if ((*page->second.at_entry)[offset] != after->second[offset] &&
          !own_stack_.contains(address.page() + offset))
        return true;
    }
    return false;
  }

  const Trial& trial_;
  const Outcome& outcome_;
  const Outcome& other_;
  const Call& call_;
  AddressRange own_stack_;
  std::set<Address> compared_;
  std::vector<ExpectedBytes> outputs_;
  bool has_moved_pointers_ = false;
};

}  // namespace

OutputComparison compare_outputs(const Trial& trial, const Outcome& outcome, const Outcome& other,
                                 const Call& call, AddressRange own_stack) {
  OutputCheck check(trial, outcome, other, call, own_stack);
  std::optional<std::string> difference;
  for (const Buffer& buffer : call.buffers) {
    if (!difference && buffer.at_exit) difference = check.compare(buffer, *buffer.at_exit);
  }
  return check.result(std::move(difference));
}

}  // namespace microflow
