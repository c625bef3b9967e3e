"""The Monitoring page, the Prometheus metrics and the reconciler of task records."""
