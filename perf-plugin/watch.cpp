#include "watch/watch.h"

#include "base/error.h"
#include "base/units.h"
#include "commands.h"
#include "record_options.h"
#include "view/terminal.h"
#include "watch/metric_store.h"

namespace microflow {

int watch_command(Arguments arguments) {
  using Text = const std::string&;
  WatchOptions settings;
  RecordOptions& record = settings.record;
  // Only slow calls pass through it, unless calls are captured.
  const size_t usual_ring_size = std::exchange(record.ring_size, 0);
  std::optional<BucketRange> buckets;
  Options options("watch", "Keep recording a service, across its restarts, into a folder.");
  declare_function_options(options, record);
  TargetChoice choice(options, record);
  options.text("--dir", "DIR", "The folder for the recordings", settings.folder);
  options.value("--rotate", "10m", "How long each recording lasts",
                [&](Text text) { settings.rotate_ns = parse_duration_ns(text); });
  options.value("--keep", "1G", "The most that the recordings may take together",
                [&](Text text) { settings.keep_bytes = parse_size(text); });
  options.text("--textfile", "FILE", "Keep metrics for Prometheus's node-exporter in this file",
               settings.textfile);
  options.value("--buckets", "100ns..10s", "The latencies that the metrics' histogram covers",
                [&](Text text) { buckets = parse_bucket_range(text); });
  options.value("--start-delay", "500ms", "How long a new process runs before it is probed",
                [&](Text text) { settings.start_delay_ns = parse_duration_ns(text); });
  options.value("--max-programs", "4", "How many programs or containers to record at a time",
                [&](Text text) { settings.max_programs = parse_number(text, 1, 256); });
  declare_capture_options(options, record);
  declare_cost_options(options, record);
  declare_tail_options(options, record.tails);
  if (!choice.parse(arguments)) return 0;
  if (record.functions.empty())
    fail_with_hint("name a function to watch with -e", "`perf microflow why` finds one for you.");
  if (choice.count() != 1)
    fail("give one of --name, --cgroup, --unit, --container, -p PID and -- COMMAND");
  if (settings.folder.empty()) fail("name the folder for the recordings with --dir");
  settings.selector = choice.selector();
  if (record.ring_size == 0)
    record.ring_size = usual_ring_size / (record.capture == CaptureMode::kNone ? 2 : 1);
  if (record.probes == ProbeMethod::kPatch) settings.buckets.least_ns = 10;
  settings.buckets = buckets.value_or(settings.buckets);

  TerminalProgress progress;
  return exit_status_for_perf(watch(settings, progress));
}

}  // namespace microflow
