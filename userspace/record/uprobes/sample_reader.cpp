#include "collect/sample_reader.h"

#include <algorithm>

namespace microflow {
namespace {

// Calls whose end we never hear of must not pile up.
constexpr size_t kMaxInFlight = 2048;
// Past this, events stay in the ring buffer, and BPF counts what does not fit as lost.
constexpr size_t kMaxAtOnce = 2048;

}  // namespace

SampleReader::SampleReader(const BpfCollector& collector)
    : collector_(collector), ring_(collector.events_fd(), [this](ByteView bytes) {
        on_event(bytes);
        return !is_full();
      }) {}

void SampleReader::read(int timeout_ms) {
  const auto is_awake = shared(collector_.control().reader_is_awake);
  if (timeout_ms > 0) is_awake = 0;
  ring_.read(timeout_ms);
  is_awake = 1;
}

bool SampleReader::is_full() const { return finished_.size() >= kMaxAtOnce; }

Sample* SampleReader::find(uint64_t id) {
  if (const auto found = in_flight_.find(id); found != in_flight_.end()) return &found->second;
  const auto found = std::ranges::find(finished_, id, &Sample::id);
  return found == finished_.end() ? nullptr : &*found;
}

void SampleReader::on_event(ByteView bytes) {
  const auto header = load<mf_event>(bytes).value_or(mf_event{MF_EVENT_ABANDONED, 0, 0});
  switch (header.type) {
    case MF_EVENT_ENTRY:
      if (const auto event = load<mf_entry_event>(bytes)) on_entry(*event);
      break;
    case MF_EVENT_BUFFER:
      if (const auto event = load<mf_buffer_event>(bytes))
        on_buffer(header.sample, *event, bytes.subspan(sizeof *event));
      break;
    case MF_EVENT_EXIT:
      if (const auto event = load<mf_exit_event>(bytes)) on_exit(*event);
      break;
    case MF_EVENT_RETURN_SITE:
      if (const auto event = load<mf_return_site_event>(bytes))
        return_sites_.push_back(event->site);
      break;
    case MF_EVENT_TICKET:
      if (const auto event = load<mf_ticket_event>(bytes)) tickets_.push_back(*event);
      break;
    case MF_EVENT_TIMELINE:
    case MF_EVENT_STASH:
    case MF_EVENT_STACK: on_slow_call(header, bytes); break;
    default: in_flight_.erase(header.sample);
  }
}

void SampleReader::on_entry(const mf_entry_event& event) {
  if (in_flight_.size() >= kMaxInFlight) in_flight_.erase(in_flight_.begin());
  Sample& sample = in_flight_[event.header.sample];
  sample.function = event.header.function;
  sample.process = event.process;
  sample.layout = {event.code_start, event.code_end, event.stack_start};
  sample.id = event.header.sample;
  sample.entered_ns = static_cast<int64_t>(event.time_ns);
  Call& call = sample.call;
  const std::string_view name(event.thread_name, sizeof event.thread_name);
  call.thread = {static_cast<int>(event.thread), std::string(name.substr(0, name.find('\0'))),
                 event.tls_base};
  call.single_threaded = event.thread_count == 1;
  call.entry = Address(event.entry);
  call.origin = event.is_held != 0 ? Origin::kHeld : Origin::kSampled;
  std::ranges::copy(event.registers, call.registers.general.begin());
}

void SampleReader::on_buffer(uint64_t id, const mf_buffer_event& event, ByteView bytes) {
  const auto sample = in_flight_.find(id);
  if (sample == in_flight_.end()) return;
  std::vector<Buffer>& buffers = sample->second.call.buffers;
  bytes = bytes.first(std::min<size_t>(bytes.size(), event.size));
  if (event.at_exit == 0) {
    buffers.push_back(
        {event.index, Address(event.pointer - event.lead), {bytes.begin(), bytes.end()}, {}});
    sample->second.wishes[event.index] = {Address(event.pointer), event.wanted};
  } else if (const auto buffer = std::ranges::find(buffers, event.index, &Buffer::slot);
             buffer != buffers.end()) {
    buffer->at_exit.emplace(bytes.begin(), bytes.end());
  }
}

void SampleReader::on_slow_call(const mf_event& header, ByteView bytes) {
  const auto found = in_flight_.find(header.sample);
  if (found == in_flight_.end()) return;
  Sample& sample = found->second;
  sample.call.origin = Origin::kTail;
  if (!sample.slow) sample.slow = std::make_unique<SlowCall>();
  SlowCall& slow = *sample.slow;
  slow.registers = sample.call.registers;
  if (header.type == MF_EVENT_TIMELINE) {
    if (const auto event = load<mf_timeline_event>(bytes)) slow.event = *event;
  } else if (header.type == MF_EVENT_STASH) {
    size_t offset = sizeof header;
    while (const auto event = load<mf_buffer_event>(bytes, offset)) {
      on_buffer(header.sample, *event, bytes.subspan(offset + sizeof *event));
      offset += sizeof *event + (event->size + 7UL) / 8 * 8;
    }
  } else if (const auto page = load<mf_buffer_event>(bytes)) {
    if (slow.stack.empty()) slow.stack_address = Address(page->pointer);
    slow.stack.insert(slow.stack.end(), bytes.begin() + sizeof *page, bytes.end());
  }
}

void SampleReader::on_exit(const mf_exit_event& event) {
  auto found = in_flight_.extract(event.header.sample);
  if (!found) {
    ++shared(collector_.function(event.header.function).lost);
    return;
  }
  Sample& sample = finished_.emplace_back(std::move(found.mapped()));
  sample.key = event.key;
  Call& call = sample.call;
  call.weight = static_cast<double>(MF_KEY_RANGE) / static_cast<double>(event.threshold);
  const bool is_held = call.origin == Origin::kHeld;
  call.start_ns = is_held ? sample.entered_ns : static_cast<int64_t>(event.start_ns);
  if (!is_held) call.raw_latency_ns = event.latency_ns;
  call.cpu = static_cast<int>(event.cpu);
  call.returned = {event.rax, event.rdx};
  const CounterEvents& events = collector_.counted_events();
  for (size_t index = 0; event.has_counts != 0 && index < events.size(); ++index)
    call.counters[events[index].name] = event.counts[index];
}

}  // namespace microflow
