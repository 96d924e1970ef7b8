#include "sandbox/tape_check.h"

#include <algorithm>

#include "base/units.h"
#include "os/system_call.h"
#include "runner/system_call_table.h"

namespace microflow {
namespace {

runner::Use use_of(const SystemCall& call, size_t region) {
  const runner::SystemCallShape shape = runner::shape_of(call.number, call.arguments);
  return shape.regions.at(region % std::max<size_t>(shape.region_count, 1)).use;
}

Bytes bytes_with_use(const SystemCall& call, runner::Use use) {
  Bytes all;
  for (size_t index = 0; index < call.regions.size(); ++index) {
    const Bytes& bytes = call.regions[index].bytes;
    if (use_of(call, index) == use) all.insert(all.end(), bytes.begin(), bytes.end());
  }
  return all;
}

Bytes all_sent(const Tape& tape) {
  Bytes all;
  for (const SystemCall& call : tape.system_calls)
    std::ranges::copy(bytes_with_use(call, runner::Use::kSends), std::back_inserter(all));
  return all;
}

// Returns the offset of the first difference that no clock explains.
std::optional<size_t> first_difference(const Bytes& wanted, const Bytes& got, const Bytes& other) {
  // A time has several bytes or digits, of which the other clock changes only some.
  constexpr size_t kReach = 8;
  if (other.size() != got.size()) return std::nullopt;
  const auto is_from_clock = [&](size_t offset) {
    const size_t first = offset - std::min(offset, kReach);
    const size_t end = std::min(got.size(), offset + kReach + 1);
    return !std::equal(got.data() + first, got.data() + end, other.data() + first);
  };
  const size_t common = std::min(wanted.size(), got.size());
  // A time that has one more digit moves all that follows it.
  if (wanted.size() != got.size() && got != other) return std::nullopt;
  for (size_t offset = 0; offset < common; ++offset) {
    if (wanted[offset] != got[offset] && !is_from_clock(offset)) return offset;
  }
  return wanted.size() == got.size() ? std::nullopt : std::optional(common);
}

std::optional<std::string> other_data(const SystemCall& wanted, const SystemCall& got,
                                      const SystemCall& other) {
  const Bytes in_production = bytes_with_use(wanted, runner::Use::kSends);
  const Bytes here = bytes_with_use(got, runner::Use::kSends);
  const auto offset =
      first_difference(in_production, here, bytes_with_use(other, runner::Use::kSends));
  if (!offset) return std::nullopt;
  const std::string name = system_call_name(got.number);
  if (*offset >= std::min(in_production.size(), here.size()))
    return fmt::format("sent {} with {} where production sent {}", count_of(here.size(), "byte"),
                       name, format_count(in_production.size()));
  return fmt::format("sent {:#04x} as byte {} of a {} where production sent {:#04x}", here[*offset],
                     *offset, name, in_production[*offset]);
}

std::optional<std::string> other_parameter(const SystemCall& wanted, const SystemCall& got,
                                           const SystemCall& other) {
  const std::string name = system_call_name(got.number);
  const uint8_t values = runner::shape_of(wanted.number, wanted.arguments).values;
  const bool sends_a_time =
      bytes_with_use(got, runner::Use::kSends) != bytes_with_use(other, runner::Use::kSends);
  for (size_t index = 0; index < got.arguments.size() && !sends_a_time; ++index) {
    const auto value = [&](const SystemCall& call) {
      return static_cast<int32_t>(call.arguments.at(index));
    };
    if ((values >> index & 1) != 0 && value(got) != value(wanted) && value(got) == value(other))
      return fmt::format("passed {} as argument {} of {} where production passed {}", value(got),
                         index + 1, name, value(wanted));
  }
  const auto parameters = [](const SystemCall& call) {
    return bytes_with_use(call, runner::Use::kReads);
  };
  if (first_difference(parameters(wanted), parameters(got), parameters(other)))
    return fmt::format("passed another path or parameter to {} than production did", name);
  return std::nullopt;
}

}  // namespace

uint64_t bytes_sent(const Tape& tape) { return all_sent(tape).size(); }

std::optional<Verdict> compare_system_calls(const Tape& production, const Tape& played,
                                            const Tape* with_other_clock) {
  const std::vector<SystemCall>& wanted = production.system_calls;
  const std::vector<SystemCall>& got = played.system_calls;
  if (got.size() < wanted.size()) {
    return Verdict{Status::kSyscall,
                   fmt::format("returned without the system call {} that production made",
                               system_call_name(wanted[got.size()].number))};
  }
  const bool has_other =
      with_other_clock != nullptr && with_other_clock->system_calls.size() == got.size();
  const std::vector<SystemCall>& other = has_other ? with_other_clock->system_calls : got;
  // The same data may be divided differently among the calls.
  const bool sends_the_same = all_sent(production) == all_sent(played);
  std::optional<Verdict> found;
  for (size_t index = 0; index < wanted.size(); ++index) {
    if (const auto detail = other_data(wanted[index], got[index], other[index]))
      return Verdict{sends_the_same ? Status::kSyscall : Status::kDiverged, *detail};
    if (const auto detail = other_parameter(wanted[index], got[index], other[index]);
        detail && !found)
      found = {Status::kSyscall, *detail};
  }
  return found;
}

}  // namespace microflow
