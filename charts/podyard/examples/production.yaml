monitoring:
  metrics: true
  canary: true
  prometheusOperator: true
  # What your Prometheus selects ServiceMonitors and rules by.
  labels: {release: kube-prometheus-stack}
  runbookUrl: https://git.example.com/platform/podyard/blob/main/docs/runbooks.md
  jsonLogs: true
