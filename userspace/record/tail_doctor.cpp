#include "record/tail_doctor.h"

#include <unistd.h>

#include "base/text.h"
#include "os/clock_pairing.h"
#include "paths/pt/pt_session.h"
#include "record/doctor.h"
#include "record/tail/kernel_events.h"

namespace microflow {
namespace {

class KeptNotes : public Progress {
 public:
  void status(const std::string& /*text*/) override {}
  void note(const std::string& text) override { notes.push_back(text); }

  std::vector<std::string> notes;
};

Finding try_kernel_events() {
  try {
    const BpfCollector collector(detect_uprobe_method(), 1, kPageSize, {.watches_tails = true});
    KeptNotes progress;
    const KernelEvents events(collector, progress);
    pair_clocks();
    if (progress.notes.empty())
      return {"tail", Finding::State::kOk, "every tracepoint and event of `--tail` attaches"};
    return {"tail", Finding::State::kLimited, join(progress.notes, " "),
            "Make /sys/kernel/tracing readable, or grant CAP_SYS_ADMIN."};
  } catch (const Error& error) {
    return finding_from("tail", Finding::State::kMissing, error);
  }
}

Finding try_intel_pt() {
  if (const auto obstacle = why_pt_is_unavailable()) {
    return {"intel_pt", Finding::State::kMissing, *obstacle,
            "Use an Intel CPU from Broadwell on, on bare metal or with PT passed through."};
  }
  try {
    const PtSession session({.pid = ::getpid()});
    return {"intel_pt", Finding::State::kOk, "perf starts tracing with it"};
  } catch (const Error& error) {
    return {"intel_pt", Finding::State::kMissing, error.what(),
            "Install perf, and run `record` with sudo, or add CAP_IPC_LOCK to its capabilities."};
  }
}

}  // namespace

std::vector<Finding> examine_tail_support() { return {try_kernel_events(), try_intel_pt()}; }

}  // namespace microflow
