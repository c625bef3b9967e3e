# The panels of the Grafana dashboard, three to a row.
- title: Since the last heartbeat
  expr: max by (component) (podyard_heartbeat_age_seconds{SCOPE})
  legend: "{{component}}"
  unit: s
- title: Since the canary succeeded
  expr: max by (team) (podyard_canary_age_seconds{SCOPE})
  legend: "{{team}}"
  unit: s
- title: Import errors
  expr: max by (team) (podyard_import_errors{SCOPE})
  legend: "{{team}}"
  unit: short
- title: Unfinished tasks
  expr: sum by (state) (max by (team, state) (podyard_tasks{SCOPE}))
  legend: "{{state}}"
  unit: short
- title: Longest wait in the queue
  expr: max by (team) (podyard_oldest_queued_task_seconds{SCOPE})
  legend: "{{team}}"
  unit: s
- title: Tries in the last hour
  expr: sum by (state) (max by (team, state) (increase(podyard_tries_total{SCOPE}[1h])))
  legend: "{{state}}"
  unit: short
- title: Time running in the last hour
  expr: max by (team) (increase(podyard_task_seconds_total{SCOPE}[1h]))
  legend: "{{team}}"
  unit: s
- title: Time queued in the last hour
  expr: max by (team) (increase(podyard_queue_seconds_total{SCOPE}[1h]))
  legend: "{{team}}"
  unit: s
- title: CPU time in the last hour
  expr: max by (team) (increase(podyard_cpu_seconds_total{SCOPE}[1h]))
  legend: "{{team}}"
  unit: s
- title: Rows profiled in the last hour
  expr: max by (team) (increase(podyard_profiled_rows_total{SCOPE}[1h]))
  legend: "{{team}}"
  unit: short
- title: Data drift in the last hour
  expr: max by (team, kind) (increase(podyard_data_findings_total{SCOPE}[1h]))
  legend: "{{team}}: {{kind}}"
  unit: short
- title: Secret store failures in the last hour
  expr: max by (team) (increase(podyard_secret_store_failures_total{SCOPE}[1h]))
  legend: "{{team}}"
  unit: short
