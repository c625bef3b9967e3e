from pydantic import Field

from podyard.settings.base import Section


class Pipelines(Section):
    timezone: str = "UTC"
    """Of schedules and intervals, where a project's `config.yml` names none."""
    retries: int = Field(default=2, ge=0)
    """Of each task that `make_pipeline` builds, where neither the project nor the task says."""
    service_account: str = "project-service-account@{project_id}.iam.gserviceaccount.com"
    """Whom Google operators impersonate in a project that has a `project_id`. Empty: nobody."""
    base_packages: list[str] = Field(default_factory=list)
    """Python packages that you have added to the Airflow image, so that `podyard check` knows of them."""


class TeamAlerts(Section):
    slack_connection: str = ""
    """A connection of the team whose password is a Slack webhook's URL. Empty: no Slack alerts."""
    emails: list[str] = Field(default_factory=list)
    """Who is mailed when a task has failed for good."""
    smtp_connection: str = "smtp_default"
    """The team's connection that sends those mails."""
