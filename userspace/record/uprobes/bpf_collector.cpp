#include "record/uprobes/bpf_collector.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "collector.skel.h"
#include "record/uprobes/bpf_refusal.h"
#include "stats/histogram.h"
#include "timeline.h"

namespace microflow {
namespace {

static_assert(MF_BUCKETS == Histogram::kBucketCount);

constexpr uint64_t kMaxHistogramBytes = 96 << 20;

MemoryMapping map_array(const bpf_map* map) {
  return {bpf_map__fd(map), size_t{bpf_map__value_size(map)} * bpf_map__max_entries(map),
          PROT_READ | PROT_WRITE};
}

size_t possible_cpus() {
  const int count = libbpf_num_possible_cpus();
  if (count <= 0) fail("cannot count the CPUs; is /sys mounted?");
  return count;
}

}  // namespace

TailRoom TailRoom::for_threads(size_t count) {
  constexpr size_t kRingBytesPerCpu = 1 << 20;
  const TailRoom most;
  const size_t threads = std::max<size_t>(4 * count, 256);
  return {std::min(most.calls, threads / 2), std::min(most.threads_in_calls, threads),
          std::min(most.waiting_threads, 4 * threads),
          std::min(most.stack_ring_size, std::bit_ceil(possible_cpus()) * kRingBytesPerCpu)};
}

void BpfCollector::Closer::operator()(collector_bpf* skeleton) const {
  collector_bpf__destroy(skeleton);
}

BpfCollector::BpfCollector(UprobeMethod method, size_t function_count, size_t ring_size,
                           BpfExtras extras)
    : method_(method),
      function_count_(function_count),
      cpu_count_(possible_cpus()),
      extras_(std::move(extras)) {
  const uint64_t bytes_per_function =
      (extras_.may_hold ? 4 : 2) * cpu_count_ * sizeof(mf_histogram);
  const size_t most = std::min<size_t>(MF_MAX_FUNCTIONS, kMaxHistogramBytes / bytes_per_function);
  if (function_count > most) {
    fail("{} functions are too many: with {} the limit is {}", function_count,
         count_of(cpu_count_, "CPU"), most);
  }
  try {
    load(ring_size);
  } catch (const Error& error) {
    // Some kernels do not let a uprobe's program read counters. Calls can be timed without them.
    if (extras_.counters.empty() || error.kind() == ErrorKind::kNotPermitted) throw;
    std::vector<std::string> names;
    for (const CounterEvent& event : std::exchange(extras_.counters, {}))
      names.push_back(event.name);
    load(ring_size);
    dropped_features_.push_back(
        fmt::format("{} will not be counted: {}", join(names, " and "), error.cause()));
  }
  const auto& maps = skeleton_->maps;
  sites_ = map_array(maps.sites);
  functions_ = map_array(maps.functions);
  histograms_ = map_array(maps.histograms);
  cpus_ = map_array(maps.cpus);
  sampled_cpus_ = map_array(maps.sampled_cpus);
  open_counters();
}

void BpfCollector::load(size_t ring_size) {
  const BpfLoadLog log;
  skeleton_.reset(collector_bpf__open());
  if (!skeleton_) fail_errno("cannot open the BPF program");
  const auto& maps = skeleton_->maps;
  skeleton_->rodata->function_count = function_count_;
  skeleton_->rodata->histogram_rows = histogram_rows();
  skeleton_->rodata->cpu_count = cpu_count_;
  bpf_map__set_max_entries(maps.functions, function_count_ + 2 * kProbeKindCount);
  bpf_map__set_max_entries(maps.events, ring_size);
  bpf_map__set_max_entries(maps.histograms,
                           2 * (histogram_rows() * cpu_count_ + function_count_ * MF_DISTURBANCES));
  bpf_map__set_max_entries(maps.cpus, cpu_count_);
  bpf_map__set_max_entries(maps.sampled_cpus, cpu_count_);
  prepare_extras();
  if (method_ == UprobeMethod::kMultiLink) {
    bpf_program__set_expected_attach_type(skeleton_->progs.on_probe,
                                          static_cast<bpf_attach_type>(kUprobeMultiAttachType));
  }
  if (const int result = collector_bpf__load(skeleton_.get()); result != 0) log.fail_with(-result);
}

void BpfCollector::prepare_extras() {
  const auto& maps = skeleton_->maps;
  skeleton_->rodata->has_stubs = extras_.has_stubs ? 1 : 0;
  skeleton_->rodata->counter_count = extras_.counters.size();
  bpf_map__set_max_entries(maps.counters,
                           std::max<size_t>(cpu_count_ * extras_.counters.size(), 1));
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, skeleton_->obj) {
    const bool times_kernel = std::string_view(bpf_program__name(program)).starts_with("time_");
    if (times_kernel ? extras_.may_hold : extras_.watches_tails)
      bpf_program__set_autoload(program, true);
  }
  bpf_program__set_autoload(skeleton_->progs.on_probe, extras_.has_probes);
  // Stubs report a few calls even so.
  if (!extras_.samples_calls) bpf_map__set_max_entries(maps.samples, 256);
  if (!extras_.watches_tails) return;
  const TailRoom& room = extras_.tail_room;
  skeleton_->rodata->watches_tails = 1;
  skeleton_->rodata->stash_count = extras_.has_probes ? room.calls : 1;
  bpf_map__set_max_entries(maps.stashes, skeleton_->rodata->stash_count);
  bpf_map__set_max_entries(maps.watches, room.threads_in_calls);
  bpf_map__set_max_entries(maps.waits, room.waiting_threads);
  bpf_map__set_max_entries(maps.stack_events, room.stack_ring_size);
}

// The BPF map keeps the counters open. Calls on a CPU that is offline now will have no counts.
void BpfCollector::open_counters() {
  const CounterEvents& events = extras_.counters;
  for (uint32_t index = 0; index < cpu_count_ * events.size(); ++index) {
    const UniqueFd counter = open_perf_event(events[index % events.size()].attributes(), -1,
                                             static_cast<int>(index / events.size()));
    const int fd = counter.get();
    if (counter) bpf_map_update_elem(bpf_map__fd(skeleton_->maps.counters), &index, &fd, BPF_ANY);
  }
}

mf_control& BpfCollector::control() const { return skeleton_->bss->control; }

mf_sampling& BpfCollector::sampling() const { return skeleton_->bss->sampling; }
int BpfCollector::stack_events_fd() const { return bpf_map__fd(skeleton_->maps.stack_events); }
int BpfCollector::events_fd() const { return bpf_map__fd(skeleton_->maps.events); }
int BpfCollector::alarms_fd() const { return bpf_map__fd(skeleton_->maps.alarms); }
int BpfCollector::frames_fd() const { return bpf_map__fd(skeleton_->maps.frames); }
int BpfCollector::samples_fd() const { return bpf_map__fd(skeleton_->maps.samples); }
int BpfCollector::return_sites_fd() const { return bpf_map__fd(skeleton_->maps.return_sites); }
int BpfCollector::triggers_fd() const { return bpf_map__fd(skeleton_->maps.triggers); }

int BpfCollector::program_fd(const char* name) const {
  const bpf_program* program = bpf_object__find_program_by_name(skeleton_->obj, name);
  if (program == nullptr) fail("there is no BPF program {}", name);
  return bpf_program__fd(program);
}

void BpfCollector::watch_forks(pid_t pid, bool of_descendants) {
  bpf_link*& link = skeleton_->links.on_fork;
  if (link == nullptr) link = bpf_program__attach(skeleton_->progs.on_fork);
  if (link == nullptr) fail_errno("cannot attach to the tracepoint sched_process_fork");
  const uint32_t value = of_descendants ? 1 : 0;
  bpf_map_update_elem(bpf_map__fd(skeleton_->maps.watched), &pid, &value, BPF_ANY);
}

void BpfCollector::stop_watching_forks(pid_t pid) const {
  bpf_map_delete_elem(bpf_map__fd(skeleton_->maps.watched), &pid);
}

uint32_t BpfCollector::new_site() {
  const uint32_t index = site_count_++;
  if (index >= MF_MAX_SITES)
    fail("these functions need more than the limit of {} probes", MF_MAX_SITES);
  return index;
}

std::set<uint32_t> BpfCollector::functions_with(mf_role role, const UprobeRequest& request) const {
  std::set<uint32_t> functions;
  for (const uint64_t cookie : request.cookies) {
    const mf_site& each = site(MF_SITE_OF(cookie));
    for (const mf_action& action : std::span(each.actions, each.action_count)) {
      if (action.role == role) functions.insert(action.function);
    }
  }
  return functions;
}

// The kernel puts probes in one by one while the process runs. A call that met its entry probe too
// early would miss its exit probe and count as abandoned, so no call begins until all are in.
bool BpfCollector::attach(const UprobeRequest& request, Links& links) const {
  const auto half_attached = shared(control().half_attached);
  const std::set<uint32_t> entered = functions_with(MF_ENTER, request);
  const std::set<uint32_t> returning = functions_with(MF_RETURN, request);
  if (!entered.empty()) half_attached = MF_ATTACHMENT_OF(request.cookies.front());
  const bool is_alive =
      attach_uprobes(method_, bpf_program__fd(skeleton_->progs.on_probe), request, links);
  const bool uretprobes_follow = std::ranges::any_of(entered, [&](uint32_t function) {
    return !returning.contains(function) && has_uretprobe(function);
  });
  if (!uretprobes_follow) half_attached = 0;
  return is_alive;
}

bool BpfCollector::has_uretprobe(uint32_t function) const {
  const std::span sites(&site(0), std::min<size_t>(site_count_, MF_MAX_SITES));
  return std::ranges::any_of(sites, [&](const mf_site& each) {
    return each.trap == MF_TRAP_URETPROBE && each.actions[0].function == function;
  });
}

}  // namespace microflow
