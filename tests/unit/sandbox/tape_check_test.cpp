#include "sandbox/tape_check.h"

#include <sys/syscall.h>

#include "../property.h"

namespace microflow {
namespace {

Tape writes_of(const std::vector<std::string>& texts, uint64_t descriptor = 1) {
  Tape tape;
  for (const std::string& text : texts) {
    tape.system_calls.push_back({.number = SYS_write,
                                 .arguments = {descriptor, 0x1000, text.size()},
                                 .regions = {{Address(0x1000), {text.begin(), text.end()}}}});
  }
  return tape;
}

std::optional<Status> status_of(const Tape& production, const Tape& played,
                                const Tape* with_other_clock = nullptr) {
  const auto verdict = compare_system_calls(production, played, with_other_clock);
  return verdict ? std::optional(verdict->status) : std::nullopt;
}

PROPERTY(TapeCheck, FindsAnyOneByteThatWasSentDifferently, ()) {
  const auto text = *rc::gen::nonEmpty<std::string>();
  std::string other = text;
  ++reinterpret_cast<uint8_t&>(other.at(pick<size_t>(0, text.size())));
  RC_ASSERT(!status_of(writes_of({text}), writes_of({text})).has_value());
  RC_ASSERT((status_of(writes_of({text}), writes_of({other})) == Status::kDiverged));
}

TEST(TapeCheck, OtherCallsForTheSameDataAreNotWrong) {
  const Tape production = writes_of({"ab", "cd"});
  EXPECT_EQ(status_of(production, writes_of({"a", "bcd"})), Status::kSyscall);
  EXPECT_EQ(status_of(production, writes_of({"abcd"})), Status::kSyscall);
  EXPECT_EQ(status_of(production, writes_of({"ab", "cd"}, 2)), Status::kSyscall);
}

TEST(TapeCheck, OnlyBytesNearThoseThatAClockChangesAreExcused) {
  const Tape played = writes_of({"at 1005 the total was seventeen"});
  const Tape later = writes_of({"at 1006 the total was seventeen"});
  EXPECT_EQ(status_of(writes_of({"at 0998 the total was seventeen"}), played, &later),
            std::nullopt);
  EXPECT_EQ(status_of(writes_of({"at 0998 the total was seventeer"}), played, &later),
            Status::kDiverged);
}

}  // namespace
}  // namespace microflow
