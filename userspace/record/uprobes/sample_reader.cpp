#include "record/uprobes/sample_reader.h"

#include <algorithm>

#include "base/clock.h"
#include "os/tick_rate.h"

namespace microflow {
namespace {

// Calls whose end we never hear of must not pile up.
constexpr size_t kMaxInFlight = 2048;
// Past this, events stay in the ring buffer, and BPF counts what does not fit as lost.
constexpr size_t kMaxAtOnce = 2048;

// BPF heard of this slow call only from its stub, when it was over. The kernel's events in it are
// the latest of those that its thread has had.
void place_in_timeline(Sample& sample, uint64_t start_ticks, uint64_t latency_ns) {
  sample.entered_ns = sample.call.start_ns = TickRate::monotonic_ns_at(start_ticks, ns_per_tick());
  mf_timeline_event& event = sample.slow->event;
  event.end_ns = sample.entered_ns + latency_ns;
  mf_totals& before = event.before = event.timeline.totals;
  for (; event.is_followed != 0 && before.spans > 0; --before.spans) {
    if (event.timeline.totals.spans - before.spans == MF_RECENT_SPANS) event.is_followed = 0;
    const mf_span& span = event.timeline.recent[(before.spans - 1) % MF_RECENT_SPANS];
    if (static_cast<int64_t>(span.start_ns + span.duration_ns) <= sample.entered_ns) break;
    before.ns[span.cause % MF_CAUSES] -= span.duration_ns;
    --before.counts[span.cause % MF_CAUSES];
  }
  sample.page_faults = event.timeline.totals.counts[MF_PAGE_FAULT] - before.counts[MF_PAGE_FAULT];
}

}  // namespace

SampleReader::SampleReader(const BpfCollector& collector, WantedReturnSites& return_sites,
                           PatchSet& patches)
    : collector_(collector),
      return_sites_(return_sites),
      patches_(patches),
      ring_(collector.events_fd(), [this](ByteView bytes) {
        on_event(bytes);
        return !is_full();
      }) {}

uint64_t SampleReader::entries(size_t function) const {
  if (patches_.is_patched(function)) return patches_.counts(function).entries;
  return shared(collector_.function(function).entries);
}

void SampleReader::set_threshold(size_t function, uint64_t threshold, uint64_t burst) {
  static_assert(MF_KEY_RANGE == kSampleKeyRange);
  mf_function& state = collector_.function(function);
  shared(state.sample_threshold) = is_stopped_.at(function) ? 0 : threshold;
  patches_.set_threshold(function, shared(state.sample_threshold));
  shared(state.sample_burst) = burst;
  shared(state.recent_entries) = 0;
}

void SampleReader::start_holding(size_t function) {
  shared(collector_.function(function).flags) |= MF_HOLDS;
}

int64_t SampleReader::slow_call_threshold_ns(size_t function) const {
  return static_cast<int64_t>(shared(collector_.function(function).tail_threshold_ns).load());
}

void SampleReader::ask_for_ticket() {
  if (shared(collector_.control().is_hold_pending) == 0)
    shared(collector_.control().wants_ticket) = 1;
}

std::vector<Sample> SampleReader::take_samples() {
  // The end of a held call may never be heard of, and must then not keep the probes in for long.
  constexpr int64_t kLongestHeldCallNs = 250 * kMillisecond;
  mf_control& control = collector_.control();
  const auto held = in_flight_.find(shared(control.hold.sample));
  const bool is_running =
      held != in_flight_.end() && monotonic_ns() - held->second.entered_ns < kLongestHeldCallNs;
  // A ticket that comes just now is still used, but the probes may not wait for its hold.
  if (!is_running && !ticket_ && shared(control.wants_ticket) == 0)
    shared(control.is_hold_pending) = 0;
  return std::exchange(finished_, {});
}

void SampleReader::request_hold(const HoldTicket& ticket, uint32_t calls_to_skip, int signal) {
  shared(collector_.control().wants_ticket) = 0;
  mf_hold& hold = collector_.control().hold;
  hold = {.threshold = ticket.threshold,
          .key = ticket.key,
          .function = ticket.function,
          .skip = calls_to_skip,
          .signal = static_cast<uint32_t>(signal),
          .resemblance = condition_for_bpf(ticket.resemblance)};
  // The thread is set last, because that is what tells BPF that there is a request.
  shared(hold.thread) = ticket.thread;
  patches_.report_all_calls(ticket.function);
}

HoldOutcome SampleReader::end_hold_request() {
  mf_hold& hold = collector_.control().hold;
  const bool was_claimed = shared(hold.thread).exchange(0) == 0;
  patches_.report_all_calls(std::nullopt);
  return {shared(hold.sample), was_claimed, shared(hold.skip)};
}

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
      if (const auto event = load<mf_return_site_event>(bytes)) return_sites_.add(event->site);
      break;
    case MF_EVENT_TICKET:
      if (const auto event = load<mf_ticket_event>(bytes)) {
        ticket_ = {header.function,       event->process, static_cast<pid_t>(event->thread),
                   Address(event->entry), event->key,     event->threshold};
      }
      break;
    case MF_EVENT_SYSTEM_CALL:
      if (const auto event = load<mf_system_call_event>(bytes)) on_system_call(*event);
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
  sample.pass.flags = event.flags;
  call.cpu = event.cpu;
  call.exactness = event.is_held != 0 ? Exactness::kAtEntry : Exactness::kReadAfter;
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
    sample->second.buffer_requests[event.index] = {Address(event.pointer), event.wanted};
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
  if (!sample.slow) sample.slow = std::make_shared<SlowCall>();
  SlowCall& slow = *sample.slow;
  slow.registers = sample.call.registers;
  if (header.type == MF_EVENT_TIMELINE) {
    if (const auto event = load<mf_timeline_event>(bytes)) slow.event = *event;
    if (slow.event.is_followed != 0) {
      sample.page_faults = slow.event.timeline.totals.counts[MF_PAGE_FAULT] -
                           slow.event.before.counts[MF_PAGE_FAULT];
    }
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

void SampleReader::on_system_call(const mf_system_call_event& event) {
  if (const auto sample = in_flight_.find(event.header.sample); sample != in_flight_.end())
    sample->second.system_calls.push_back(
        {static_cast<int>(event.number), static_cast<int64_t>(event.duration_ns)});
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
  const bool is_held = !call.is_live();
  call.start_ns = is_held ? sample.entered_ns : static_cast<int64_t>(event.start_ns);
  if (is_held) sample.returned_ns = static_cast<int64_t>(event.start_ns);
  if (!is_held) call.raw_latency_ns = event.latency_ns;
  sample.nested_ns = static_cast<double>(event.nested_ns);
  if (sample.slow && patches_.is_patched(sample.function))
    place_in_timeline(sample, event.start_ns, event.latency_ns);
  call.cpu = static_cast<int>(event.cpu);
  std::ranges::copy(event.registers, sample.pass.at_end.general.begin());
  call.returned = {event.registers[kRax], event.registers[kRdx]};
  const CounterEvents& events = collector_.counted_events();
  for (size_t index = 0; event.has_counts != 0 && index < events.size(); ++index)
    call.counters[events[index].name] = event.counts[index];
}

}  // namespace microflow
