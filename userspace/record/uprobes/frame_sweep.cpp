#include "record/uprobes/frame_sweep.h"

#include <bpf/bpf.h>

#include <set>
#include <tuple>

namespace microflow {
namespace {

std::vector<mf_frame_key> frame_keys(const BpfCollector& collector) {
  // Iteration starts over if BPF deletes the current key, hence the bound and the set.
  std::set<std::tuple<uint32_t, uint32_t, uint64_t>> seen;
  std::vector<mf_frame_key> keys;
  mf_frame_key key{};
  for (int step = 0; step < 2 * MF_MAX_FRAMES; ++step) {
    if (bpf_map_get_next_key(collector.frames_fd(), step == 0 ? nullptr : &key, &key) != 0) break;
    const bool is_new = seen.emplace(key.process, key.function, key.stack_pointer).second;
    if (is_new && key.process != MF_RECORDER_PROCESS) keys.push_back(key);
  }
  return keys;
}

std::optional<mf_frame> find_frame(const BpfCollector& collector, const mf_frame_key& key) {
  mf_frame frame{};
  if (bpf_map_lookup_elem(collector.frames_fd(), &key, &frame) != 0) return std::nullopt;
  return frame;
}

std::optional<mf_frame> remove_frame(const BpfCollector& collector, const mf_frame_key& key) {
  mf_frame frame{};
  if (bpf_map_lookup_and_delete_elem(collector.frames_fd(), &key, &frame) != 0) return std::nullopt;
  if (frame.sample != 0) bpf_map_delete_elem(collector.samples_fd(), &frame.sample);
  return frame;
}

bool is_counted(const mf_frame& frame) { return (frame.flags & MF_FRAME_UNCOUNTED) == 0; }

bool may_be_running(const mf_frame_key& key, const mf_frame& frame, const ProcessTable& processes) {
  const auto process = processes.find(key.process);
  const auto word = process ? process->read_word(Address(key.stack_pointer)) : std::nullopt;
  // A uretprobe's trampoline is at the start of a page, where a return address hardly ever is.
  return word &&
         (word == frame.return_address || (*word != 0 && Address(*word).page_offset() == 0));
}

}  // namespace

uint64_t count_calls_in_flight(const BpfCollector& collector) {
  // Read the ends before the entries. A call that begins and ends between the two reads then counts
  // as in flight, and cannot hide another that really is.
  uint64_t ended = 0;
  uint64_t entries = 0;
  for (mf_cpu& cpu : collector.cpus()) ended += shared(cpu.completed);
  for (size_t index = 0; index < collector.function_count(); ++index) {
    mf_function& function = collector.function(index);
    ended += shared(function.abandoned) + shared(function.unpaired);
    entries += shared(function.entries);
  }
  return entries - std::min(entries, ended);
}

std::vector<mf_return_site> sweep_dead_frames(const BpfCollector& collector,
                                              const ProcessTable& processes) {
  std::vector<mf_return_site> unwatched;
  for (const mf_frame_key& key : frame_keys(collector)) {
    const auto frame = find_frame(collector, key);
    if (!frame || may_be_running(key, *frame, processes)) continue;
    // The call may have ended, and another begun, while we looked.
    const auto again = find_frame(collector, key);
    const auto removed =
        again && again->start_ns == frame->start_ns ? remove_frame(collector, key) : std::nullopt;
    if (!removed) continue;
    const bool is_unwatched = (removed->flags & MF_FRAME_UNWATCHED) != 0;
    if (is_unwatched) unwatched.push_back({key.process, key.function, removed->return_address});
    mf_function& function = collector.function(key.function);
    const bool is_unknown = is_unwatched || removed->start_ns != frame->start_ns;
    if (is_counted(*removed)) ++shared(is_unknown ? function.unpaired : function.abandoned);
  }
  return unwatched;
}

void purge_frames(const BpfCollector& collector) {
  for (const mf_frame_key& key : frame_keys(collector)) {
    const auto removed = remove_frame(collector, key);
    if (!removed || !is_counted(*removed)) continue;
    mf_function& function = collector.function(key.function);
    ++shared(function.unpaired);
    if ((removed->flags & MF_FRAME_UNWATCHED) == 0) ++shared(function.outlasted);
  }
}

}  // namespace microflow
