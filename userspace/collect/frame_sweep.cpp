#include "collect/frame_sweep.h"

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

}  // namespace

void sweep_dead_frames(const BpfCollector& collector, const ProcessTable& processes) {
  for (const mf_frame_key& key : frame_keys(collector)) {
    const auto frame = find_frame(collector, key);
    const auto process = processes.find(key.process);
    if (!frame ||
        (process && process->read_word(Address(key.stack_pointer)) == frame->return_address)) {
      continue;
    }
    // The call may have ended, and another begun, while we looked.
    const auto again = find_frame(collector, key);
    mf_frame removed{};
    if (!again || again->start_ns != frame->start_ns ||
        bpf_map_lookup_and_delete_elem(collector.frames_fd(), &key, &removed) != 0) {
      continue;
    }
    bpf_map_delete_elem(collector.samples_fd(), &removed.sample);
    mf_function& function = collector.function(key.function);
    const bool unknown =
        removed.start_ns != frame->start_ns || (removed.flags & MF_FRAME_UNWATCHED) != 0;
    ++shared(unknown ? function.unpaired : function.abandoned);
  }
}

}  // namespace microflow
