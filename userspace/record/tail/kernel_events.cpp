#include "record/tail/kernel_events.h"

#include <bpf/bpf.h>

#include <thread>

#include "base/error.h"
#include "os/limits.h"
#include "os/tracefs.h"
#include "timeline.h"

namespace microflow {

// Ends are attached before beginnings, so that nothing is seen to begin and never to end.
KernelEvents::KernelEvents(const BpfCollector& collector, Progress& progress)
    : collector_(collector) {
  attach_raw("on_thread_exit", "sched_process_exit");
  attach_raw("on_switch", "sched_switch");
  follow_system_calls(true);
  attach_raw("on_signal", "signal_deliver");
  attach_fault_ends();
  attach_raw("on_fault", "page_fault_user");
  attach_raw("on_softirq_end", "softirq_exit");
  attach_raw("on_softirq", "softirq_entry");
  attach_raw("on_waking", "sched_waking");
  attach_raw("on_interrupt_end", "irq_handler_exit");
  // Which of these exist depends on how the kernel was built.
  for (const std::string vector : {"local_timer", "reschedule", "call_function",
                                   "call_function_single", "irq_work", "x86_platform_ipi"}) {
    if (try_attach_raw("on_interrupt_end", vector + "_exit"))
      attach_raw("on_vector", vector + "_entry");
  }
  try {
    attach_device_interrupts();
  } catch (const Error& error) {
    progress.warn(
        fmt::format("{}. Device interrupts will count as what they interrupt.", error.what()));
  }
}

// Each close() waits for an RCU grace period, so several threads close the links in parallel.
KernelEvents::~KernelEvents() {
  constexpr size_t kMostThreads = 16;
  std::vector<std::jthread> threads;
  threads.reserve(kMostThreads);
  for (size_t first = 0; first < kMostThreads; ++first) {
    threads.emplace_back([this, first] {
      for (size_t index = first; index < links_.size(); index += kMostThreads)
        links_[index].reset();
    });
  }
}

void KernelEvents::follow_system_calls(bool follows) {
  if (!follows) return system_call_links_.clear();
  if (!system_call_links_.empty()) return;
  for (const auto& [program, tracepoint] :
       {std::pair("on_syscall_exit", "sys_exit"), std::pair("on_syscall_entry", "sys_enter")}) {
    attach_raw(program, tracepoint);
    system_call_links_.push_back(std::move(links_.back()));
    links_.pop_back();
  }
}

bool KernelEvents::try_attach_raw(const char* program, const std::string& tracepoint) {
  const int link = bpf_raw_tracepoint_open(tracepoint.c_str(), collector_.program_fd(program));
  if (link >= 0) links_.emplace_back(link);
  return link >= 0;
}

void KernelEvents::attach_raw(const char* program, const std::string& tracepoint) {
  if (!try_attach_raw(program, tracepoint))
    fail_errno("--tail cannot attach to the tracepoint {}", tracepoint);
}

// The link keeps the event open.
bool KernelEvents::try_attach(const char* program, UniqueFd event, uint64_t cookie) {
  if (!event) return false;
  bpf_link_create_opts options{.sz = sizeof options};
  options.perf_event.bpf_cookie = cookie;
  const int link =
      bpf_link_create(collector_.program_fd(program), event.get(), BPF_PERF_EVENT, &options);
  if (link >= 0) links_.emplace_back(link);
  return link >= 0;
}

void KernelEvents::attach_fault_ends() {
  // The BPF programs, with their maps and links, take about a hundred.
  need_descriptors(112 + 4 * collector_.cpu_count());
  for (size_t cpu = 0; cpu < collector_.cpu_count(); ++cpu) {
    for (const uint64_t kind : {PERF_COUNT_SW_PAGE_FAULTS_MIN, PERF_COUNT_SW_PAGE_FAULTS_MAJ}) {
      perf_event_attr attributes = CounterEvent{"", PERF_TYPE_SOFTWARE, kind}.attributes();
      attributes.sample_period = 1;
      UniqueFd event = open_perf_event(attributes, -1, static_cast<int>(cpu));
      const bool is_offline = !event && errno == ENODEV;
      if (!event && (errno == EACCES || errno == EPERM))
        fail_with_hint(
            "--tail is not permitted to follow page faults: " + why_perf_events_are_refused(),
            "Or run it with sudo.");
      if (!is_offline && !try_attach("on_fault_served", std::move(event), 0))
        fail_errno("--tail cannot follow page faults on CPU {}", cpu);
    }
  }
}

void KernelEvents::attach_device_interrupts() {
  const TracepointLayout layout = Tracefs().layout("irq/irq_handler_entry", {"irq", "name"});
  // The BPF program runs on every CPU, even though the perf event that carries it is disabled.
  perf_event_attr attributes{
      .type = PERF_TYPE_TRACEPOINT, .size = sizeof attributes, .config = layout.id};
  attributes.disabled = 1;
  if (!try_attach("on_device_interrupt", open_perf_event(attributes, 0, -1),
                  MF_FIELDS(layout.offsets.front(), layout.offsets.back())))
    fail_errno("cannot attach to the tracepoint irq_handler_entry");
}

}  // namespace microflow
