"""Tell a team, by Slack and by mail, that a task has failed for good."""

import html
import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from podyard import settings
from podyard.authoring.placement import team_of
from podyard.settings.pipelines import TeamAlerts

if TYPE_CHECKING:
    from airflow.sdk import Context

log = logging.getLogger(__name__)

MAX_CAUSE = 1500
_NO_EXCEPTION = "The task raised no error of its own: its pod died or it was stopped from outside."


@dataclass(frozen=True)
class Alert:
    title: str
    cause: str
    link: str


def add_alert(task: Any) -> None:
    """Add the alert to a task's own failure callbacks, once. Airflow runs these only when no retry is left."""
    callbacks = task.on_failure_callback or []
    callbacks = [callbacks] if callable(callbacks) else list(callbacks)
    if alert_on_failure not in callbacks:
        task.on_failure_callback = [*callbacks, alert_on_failure]


def alert_on_failure(context: "Context") -> None:
    install, instance, error = settings.current(), context["ti"], context.get("exception")
    # When the pod has died, this runs in the dag-processor, which is no team's.
    team = settings.own_team() or team_of(context["dag"])
    if team is None:
        return
    index = f"[{instance.map_index}]" if instance.map_index not in (None, -1) else ""
    title = f"[{install.environment}] {instance.dag_id}.{instance.task_id}{index} failed in run {instance.run_id}"
    cause = f"{type(error).__name__}: {error}" if isinstance(error, BaseException) else error or _NO_EXCEPTION
    send(install.team(team).alerts, Alert(title, cause, instance.log_url))


def send(channels: TeamAlerts, alert: Alert) -> None:
    """Send to each channel that the team has. A channel that fails is logged, and stops nothing."""
    from podyard.secrets.masking import redact

    cause = redact(alert.cause)
    cause = cause if len(cause) <= MAX_CAUSE else f"{cause[:MAX_CAUSE]}…"
    safe = Alert(" ".join(redact(alert.title).split()), cause, alert.link)
    for name, wanted, deliver in (("Slack", channels.slack_connection, _to_slack), ("mail", channels.emails, _to_mail)):
        if wanted:
            try:
                deliver(channels, safe)
            except Exception as error:
                log.error("The alert by %s was not sent: %s", name, redact(f"{type(error).__name__}: {error}"))


def _to_slack(channels: TeamAlerts, alert: Alert) -> None:
    import httpx
    from airflow.sdk import Connection

    # Slack reads `<...>` as a link or a mention, and a fence would end the quoted cause.
    title, cause, link = (html.escape(text, quote=False) for text in (alert.title, alert.cause, alert.link))
    text = f"{title}\n```{cause.replace('`', 'ˋ')}```\n<{link}|Open the log>"
    response = httpx.post(Connection.get(channels.slack_connection).password or "", json={"text": text}, timeout=10)
    if not response.is_success:
        # Not `raise_for_status`, whose message holds the webhook's URL.
        raise ConnectionError(f"the webhook answered {response.status_code}")


def _to_mail(channels: TeamAlerts, alert: Alert) -> None:
    from airflow.providers.smtp.hooks.smtp import SmtpHook

    title, cause, link = (html.escape(text) for text in (alert.title, alert.cause, alert.link))
    body = f'<p>{title}</p><pre>{cause}</pre><p><a href="{link}">Open the log</a></p>'
    with SmtpHook(channels.smtp_connection) as smtp:
        smtp.send_email_smtp(to=channels.emails, subject=alert.title, html_content=body)
