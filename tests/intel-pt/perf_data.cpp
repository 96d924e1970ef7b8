#include "perf_data.h"

#include <linux/perf_event.h>
#include <sys/mman.h>

namespace microflow {
namespace {

constexpr uint32_t kPmuType = 8;
constexpr uint64_t kEventId = 1;
constexpr uint64_t kCycBit = 0x2;
constexpr uint64_t kTscBit = 0x400;
constexpr uint32_t kAuxtraceInfoRecord = 70;
constexpr uint32_t kAuxtraceRecord = 71;
constexpr uint64_t kAuxtraceFeature = 1 << 18;

template <typename... Values>
Bytes pack(const Values&... values) {
  Bytes bytes;
  const auto add = [&]<typename T>(const T& value) {
    if constexpr (std::is_same_v<T, Bytes>) {
      for (const uint8_t byte : value) bytes.push_back(byte);
    } else {
      for (const uint8_t byte : bytes_of(value)) bytes.push_back(byte);
    }
  };
  (add(values), ...);
  return bytes;
}

// With at least one zero at the end.
Bytes padded(std::string_view text) {
  Bytes bytes(text.begin(), text.end());
  bytes.resize(text.size() / 8 * 8 + 8);
  return bytes;
}

Bytes record(uint32_t type, const Bytes& body) {
  const auto size = static_cast<uint16_t>(sizeof(perf_event_header) + body.size());
  return pack(perf_event_header{type, PERF_RECORD_MISC_USER, size}, body);
}

Bytes trace_description() {
  const std::array<uint64_t, 17> fields = {
      kPmuType,  0,       1, 0, 1,        // the time's shift, factor and zero, and that they hold
      kTscBit,   0x800,   0, 0, 0,        // no switch events, snapshots or per-CPU buffers
      0x200,     0x3c000, 0, 0, kCycBit,  // the MTC bits, and no ratio for them
      kBusRatio, 0};
  return record(kAuxtraceInfoRecord, pack(uint32_t{1}, uint32_t{0}, fields));
}

Bytes code_mappings(const ElfFile& program, uint32_t thread, uint64_t time) {
  const auto mapping = [&](uint64_t address, uint64_t size, uint64_t offset,
                           std::string_view path) {
    const std::array<uint64_t, 3> no_inode{};
    return record(
        PERF_RECORD_MMAP2,
        pack(thread, thread, address, size, offset, no_inode, uint32_t{PROT_READ | PROT_EXEC},
             uint32_t{MAP_PRIVATE}, padded(path), thread, thread, time, uint64_t{0}, kEventId));
  };
  Bytes records = mapping(kSteppingPage, kPageSize, 0, "[uprobes]");
  for (const Segment& segment : program.segments()) {
    if (!segment.executable) continue;
    records = pack(
        records, mapping(segment.address, segment.file_size, segment.file_offset, program.path()));
  }
  return records;
}

}  // namespace

Bytes wrap_in_perf_data(ByteView packets, const ElfFile& program, uint32_t thread,
                        uint64_t first_ns, uint64_t last_ns) {
  perf_event_attr event{};
  event.type = kPmuType;
  event.size = sizeof event;
  event.config = 0x2001 | kTscBit | kCycBit;
  event.sample_period = 1;
  event.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
                      PERF_SAMPLE_IDENTIFIER;
  event.sample_id_all = event.exclude_kernel = 1;

  const Bytes payload = padded(as_text(packets));
  const Bytes trace_header =
      record(kAuxtraceRecord, pack(uint64_t{payload.size()}, uint64_t{0}, last_ns + 1, uint32_t{0},
                                   thread, int32_t{-1}, uint32_t{0}));
  const Bytes data = pack(trace_description(), code_mappings(program, thread, first_ns - 1),
                          trace_header, payload);

  constexpr uint64_t kHeaderSize = 104;
  const Bytes events = pack(event, kHeaderSize, sizeof kEventId);
  const uint64_t events_at = kHeaderSize + sizeof kEventId;
  const uint64_t data_at = events_at + events.size();
  const std::array<uint64_t, 12> header = {kHeaderSize,     events.size(), events_at, events.size(),
                                           data_at,         data.size(),   0,         0,
                                           kAuxtraceFeature};
  // The one feature is an index with no entries.
  const std::array<uint64_t, 3> features = {data_at + data.size() + 16, 8, 0};
  const std::array<char, 8> magic = {'P', 'E', 'R', 'F', 'I', 'L', 'E', '2'};
  return pack(magic, header, kEventId, events, data, features);
}

}  // namespace microflow
