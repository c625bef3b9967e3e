from pydantic import Field

from podyard.settings.base import Section


class Monitoring(Section):
    history_days: int = Field(default=90, ge=1)
    """How long the hub keeps each try's record."""
    metrics: bool = False
    """Serve Prometheus metrics, with no login, at `<release>-metrics:9090`."""
    canary: bool = False
    """Run each team's canary DAG, which tries its runner and its secret store, every five minutes."""
    prometheus_operator: bool = False
    """Add a ServiceMonitor, alert rules and a Grafana dashboard. Needs `metrics` and `runbookUrl`."""
    labels: dict[str, str] = Field(default_factory=dict)
    """By which your Prometheus selects the ServiceMonitor and the rules."""
    runbook_url: str = ""
    """Where those on call can read docs/runbooks.md."""
    sentry_dsn: str = ""
    """Send each failed try's exception, masked, to Sentry."""
    json_logs: bool = False
    """Pods log JSON lines, their tasks' logs included, for a collector such as Fluentd."""
