"""Airflow's `[email] email_backend`. Failure mail quotes the exception, which Airflow does not mask."""

from collections.abc import Iterable
from typing import Any

from airflow.providers.smtp.hooks.smtp import SmtpHook

from podyard.secrets.masking import redact


def send(to: str | Iterable[str], subject: str, html_content: str, conn_id: str | None = None, **options: Any) -> None:
    with SmtpHook(smtp_conn_id=conn_id or SmtpHook.default_conn_name) as smtp:
        smtp.send_email_smtp(to=to, subject=redact(subject), html_content=redact(html_content), **options)
