# Prometheus alert rules for `watershed watch`. docs/watching.md describes the metrics.
groups:
- name: watershed-watch
  rules:
  - alert: WatershedNewDetection
    expr: time() - watershed_watch_detection_timestamp_seconds < 86400
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.owner }} was detected on {{ $labels.suspect }}. The status page links to the report."
  # A round may start one interval after the last, and run for another.
  - alert: WatershedWatchStalled
    expr: >-
      time() - watershed_watch_last_round_timestamp_seconds
      > 2 * watershed_watch_round_interval_seconds + 7200
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: "The watch {{ $labels.watch }} has finished no round for {{ $value | humanizeDuration }}."
  - alert: WatershedWatchDown
    expr: >-
      max by (watch) (last_over_time(watershed_watch_round[7d]))
      unless max by (watch) (watershed_watch_round)
    for: 30m
    labels: {severity: critical}
    annotations:
      summary: "The watch {{ $labels.watch }} no longer exports metrics."
  - alert: WatershedEndpointDown
    expr: watershed_watch_endpoint_up == 0
    labels: {severity: warning}
    annotations:
      summary: "The watch {{ $labels.watch }} could not audit {{ $labels.suspect }} in its last round."
  - alert: WatershedWatchErrors
    expr: watershed_watch_errors > 0
    labels: {severity: warning}
    annotations:
      summary: "The watch {{ $labels.watch }} has an invalid key, ledger, spec or webhook. See its status page."
