#include "collect/bpf_collector.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "base/units.h"
#include "collect/privilege.h"
#include "collector.skel.h"
#include "stats/histogram.h"
#include "timeline.h"

namespace microflow {
namespace {

static_assert(MF_BUCKETS == Histogram::kBucketCount);

constexpr uint64_t kMaxHistogramBytes = 96 << 20;

int print_if_debugging(libbpf_print_level level, const char* format, va_list arguments) {
  if (level == LIBBPF_DEBUG || std::getenv("MICROFLOW_DEBUG") == nullptr) return 0;
  return std::vfprintf(stderr, format, arguments);
}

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

void BpfCollector::Closer::operator()(collector_bpf* skeleton) const {
  collector_bpf__destroy(skeleton);
}

BpfCollector::BpfCollector(UprobeMethod method, size_t function_count, size_t ring_size,
                           BpfExtras extras)
    : method_(method),
      function_count_(function_count),
      cpu_count_(possible_cpus()),
      extras_(std::move(extras)) {
  const uint64_t bytes_per_function = 2 * cpu_count_ * sizeof(mf_histogram);
  const size_t most = std::min<size_t>(MF_MAX_FUNCTIONS, kMaxHistogramBytes / bytes_per_function);
  if (function_count > most) {
    fail("{} functions are too many: with {} the limit is {}", function_count,
         count_of(cpu_count_, "CPU"), most);
  }
  libbpf_set_print(print_if_debugging);
  skeleton_.reset(collector_bpf__open());
  if (!skeleton_) fail_errno("cannot open the BPF program");
  const auto& maps = skeleton_->maps;
  skeleton_->rodata->function_count = function_count_;
  skeleton_->rodata->cpu_count = cpu_count_;
  bpf_map__set_max_entries(maps.functions, function_count_ + 2 * kProbeKindCount);
  bpf_map__set_max_entries(maps.events, ring_size);
  bpf_map__set_max_entries(maps.histograms, 2 * function_count_ * cpu_count_);
  bpf_map__set_max_entries(maps.cpus, cpu_count_);
  prepare_extras();
  if (method == UprobeMethod::kMultiLink) {
    bpf_program__set_expected_attach_type(skeleton_->progs.on_probe,
                                          static_cast<bpf_attach_type>(kUprobeMultiAttachType));
  }
  if (collector_bpf__load(skeleton_.get()) != 0) {
    const int error = errno;
    if (error == EPERM) fail_without_bpf_privilege("load the BPF program");
    if (::access("/sys/kernel/btf/vmlinux", R_OK) != 0) {
      fail("this kernel has no BTF: it must be built with CONFIG_DEBUG_INFO_BTF");
    }
    errno = error;
    fail_errno(
        "the kernel refused the BPF program, which needs Linux 5.15 or later (set "
        "MICROFLOW_DEBUG=1 to see why)");
  }
  sites_ = map_array(maps.sites);
  functions_ = map_array(maps.functions);
  histograms_ = map_array(maps.histograms);
  cpus_ = map_array(maps.cpus);
  open_counters();
}

void BpfCollector::prepare_extras() {
  const auto& maps = skeleton_->maps;
  skeleton_->rodata->counter_count = extras_.counters.size();
  bpf_map__set_max_entries(maps.counters,
                           std::max<size_t>(cpu_count_ * extras_.counters.size(), 1));
  if (!extras_.watches_tails) return;
  skeleton_->rodata->watches_tails = 1;
  bpf_map__set_max_entries(maps.stashes, MF_MAX_STASHES);
  bpf_map__set_max_entries(maps.watches, MF_MAX_WATCHED_THREADS);
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, skeleton_->obj) bpf_program__set_autoload(program, true);
}

// The map keeps them open. Calls on a CPU that is offline now will have no counts.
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

bool BpfCollector::attach(const UprobeRequest& request, Links& links) const {
  return attach_uprobes(method_, bpf_program__fd(skeleton_->progs.on_probe), request, links);
}

}  // namespace microflow
