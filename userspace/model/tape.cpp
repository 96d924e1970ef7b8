#include "model/tape.h"

#include "base/error.h"

namespace microflow {
namespace {

void append_padded(Bytes& to, ByteView bytes) {
  to.insert(to.end(), bytes.begin(), bytes.end());
  to.resize(runner::padded_to_word(to.size()));
}

class TapeCursor {
 public:
  explicit TapeCursor(ByteView bytes) : rest_(bytes) {}

  bool is_at_end() const { return rest_.empty(); }

  template <typename T>
  T take() {
    return load<T>(take_bytes(sizeof(T))).value();
  }

  std::vector<TapeBytes> take_chunks(size_t count) {
    std::vector<TapeBytes> chunks;
    while (chunks.size() < count) {
      const auto chunk = take<runner::TapeChunk>();
      const ByteView bytes = take_bytes(chunk.size);
      chunks.push_back({Address(chunk.address), {bytes.begin(), bytes.end()}});
    }
    return chunks;
  }

 private:
  ByteView take_bytes(uint64_t size) {
    if (size > rest_.size() || runner::padded_to_word(size) > rest_.size())
      fail("a tape of system calls ends in the middle of one");
    return std::exchange(rest_, rest_.subspan(runner::padded_to_word(size))).first(size);
  }

  ByteView rest_;
};

}  // namespace

Bytes encode_tape_entry(const SystemCall& call) {
  Bytes bytes;
  const runner::TapeEntry entry{static_cast<uint32_t>(call.number),
                                static_cast<uint16_t>(call.regions.size()),
                                static_cast<uint16_t>(call.updates.size()),
                                call.result,
                                call.kernel_ns.value_or(-1),
                                call.clock_ns,
                                call.arguments};
  append_padded(bytes, bytes_of(entry));
  for (const auto* chunks : {&call.regions, &call.updates}) {
    for (const TapeBytes& chunk : *chunks) {
      const runner::TapeChunk header{chunk.address.value(), chunk.bytes.size()};
      append_padded(bytes, bytes_of(header));
      append_padded(bytes, chunk.bytes);
    }
  }
  return bytes;
}

Bytes encode_tape(const Tape& tape) {
  Bytes bytes;
  append_padded(bytes, bytes_of(tape.start));
  for (const SystemCall& call : tape.system_calls) append_padded(bytes, encode_tape_entry(call));
  return bytes;
}

Tape decode_tape(ByteView bytes) {
  // Sums of these times must not overflow.
  constexpr int64_t kLongestNs = int64_t{1} << 48;
  constexpr uint32_t kMostNumbers = 1024;
  if (bytes.size() > runner::kMaxTapeSize) fail("a tape of system calls is past the limit of size");
  TapeCursor cursor(bytes);
  Tape tape{cursor.take<runner::TapeHeader>()};
  while (!cursor.is_at_end()) {
    const auto entry = cursor.take<runner::TapeEntry>();
    if (entry.number >= kMostNumbers || entry.kernel_ns < -1 || entry.kernel_ns > kLongestNs ||
        entry.clock_ns < 0 || entry.clock_ns > kLongestNs)
      fail("system call {} of a tape has an impossible number or time",
           tape.system_calls.size() + 1);
    if (tape.system_calls.size() == runner::kMaxSystemCalls)
      fail("a tape has more than the limit of {} system calls", runner::kMaxSystemCalls);
    tape.system_calls.push_back(
        {static_cast<int>(entry.number), entry.arguments, entry.result,
         entry.kernel_ns < 0 ? std::nullopt : std::optional(entry.kernel_ns), entry.clock_ns,
         cursor.take_chunks(entry.region_count), cursor.take_chunks(entry.update_count)});
  }
  return tape;
}

}  // namespace microflow
