#include "model/tape.h"

#include "../property.h"

namespace microflow {
namespace {

std::vector<TapeBytes> some_chunks() {
  std::vector<TapeBytes> chunks(pick(0, 4));
  for (TapeBytes& chunk : chunks)
    chunk = {Address(*rc::gen::arbitrary<uint64_t>()), *rc::gen::arbitrary<Bytes>()};
  return chunks;
}

Tape some_tape() {
  Tape tape;
  tape.start.ticks = *rc::gen::arbitrary<uint64_t>();
  tape.system_calls.resize(pick(1, 6));
  for (SystemCall& call : tape.system_calls) {
    call = {pick(0, 460),
            *rc::gen::arbitrary<runner::SystemCallArguments>(),
            pick(-4095, 1 << 30),
            pick(0, 2) == 0 ? std::nullopt : std::optional<int64_t>(pick(0, 1 << 30)),
            pick(0, 1 << 30),
            some_chunks(),
            some_chunks()};
  }
  return tape;
}

PROPERTY(Tape, SurvivesEncoding, ()) {
  const Tape tape = some_tape();
  const Tape again = decode_tape(encode_tape(tape));
  RC_ASSERT(again.start.ticks == tape.start.ticks);
  RC_ASSERT(again.system_calls.size() == tape.system_calls.size());
  const SystemCall& wanted = tape.system_calls.back();
  const SystemCall& got = again.system_calls.back();
  RC_ASSERT(got.arguments == wanted.arguments && got.result == wanted.result);
  RC_ASSERT((got.kernel_ns == wanted.kernel_ns));
  RC_ASSERT(
      std::ranges::equal(got.regions, wanted.regions, {}, &TapeBytes::bytes, &TapeBytes::bytes));
  RC_ASSERT(encode_tape(again) == encode_tape(tape));
}

PROPERTY(Tape, IsRefusedIfCutWithinASystemCall, ()) {
  const Tape tape = some_tape();
  Bytes bytes = encode_tape(tape);
  bytes.resize(bytes.size() - pick<size_t>(1, encode_tape_entry(tape.system_calls.back()).size()));
  RC_ASSERT(error_from([&] { decode_tape(bytes); }) ==
            "a tape of system calls ends in the middle of one");
}

TEST(Tape, IsRefusedPastTheLimitOfSystemCalls) {
  Tape tape;
  tape.system_calls.resize(runner::kMaxSystemCalls + 1);
  EXPECT_EQ(error_from([&] { decode_tape(encode_tape(tape)); }),
            "a tape has more than the limit of 256 system calls");
}

}  // namespace
}  // namespace microflow
