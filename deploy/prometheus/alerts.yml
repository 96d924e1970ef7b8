# Alerts on the textfile of `perf microflow watch`. The limits in the first group are a start: set
# them to what your service promises.
groups:
  - name: microflow-latency
    rules:
      - record: instance:microflow_watch_latency_seconds:p99_10m
        # With too few timed calls a p99 is noise, so there is none.
        expr: >
          histogram_quantile(0.99, sum by (instance, target, function, le)
            (rate(microflow_watch_latency_seconds_bucket[10m])))
          and on (instance, target, function)
          sum by (instance, target, function)
            (increase(microflow_watch_probed_calls_total{outcome="completed"}[10m])) >= 1000

      - alert: MicroflowHostIsSlow
        expr: >
          instance:microflow_watch_latency_seconds:p99_10m
          > on (target, function) group_left
          2 * quantile by (target, function) (0.5, instance:microflow_watch_latency_seconds:p99_10m)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The p99 of {{ $labels.function }} on {{ $labels.instance }} is twice the fleet's.
          next: perf microflow diff FOLDERS --by host --since 1h

      - alert: MicroflowStalls
        expr: >
          sum by (instance, target, function, cause)
            (increase(microflow_watch_stall_seconds_total[5m])) > 0.5
        labels: {severity: warning}
        annotations:
          summary: Calls on {{ $labels.instance }} have stalled, with the cause {{ $labels.cause }}.
          next: perf microflow report -i FOLDER --tails --since 10m

  - name: microflow-health
    rules:
      - alert: MicroflowWatchIsDown
        expr: time() - microflow_watch_updated_timestamp_seconds > 120
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The watch of {{ $labels.target }} on {{ $labels.instance }} has stopped.

      - alert: MicroflowIsNotRecording
        # A node on which the service does not run is no fault.
        expr: >
          sum by (instance, target) (microflow_watch_processes{state="recorded"}) == 0
          and sum by (instance, target) (microflow_watch_processes) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Nothing of {{ $labels.target }} on {{ $labels.instance }} is being recorded.

      - alert: MicroflowErrors
        # A service's helper programs lack the functions, so they are refused all the time.
        expr: increase(microflow_watch_errors_total{kind!="refused"}[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: The watch on {{ $labels.instance }} has errors of the kind {{ $labels.kind }}.

      - alert: MicroflowIsOverBudget
        expr: >
          sum by (instance, target) (rate(microflow_watch_overhead_seconds_total[10m]))
          / sum by (instance, target) (rate(microflow_watch_recorded_seconds_total[10m]))
          > 1.2 * max by (instance, target) (microflow_watch_budget_ratio)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Recording {{ $labels.target }} on {{ $labels.instance }} is over its budget.
