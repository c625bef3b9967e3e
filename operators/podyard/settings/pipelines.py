from pydantic import Field

from podyard.settings.base import Section


class Pipelines(Section):
    timezone: str = "UTC"
    """Sets the time zone of schedules and intervals, for projects whose `config.yml` names none."""
    retries: int = Field(default=2, ge=0)
    """Sets the retries of the tasks that `make_pipeline` builds, unless the project or the task sets them."""
    service_account: str = "project-service-account@{project_id}.iam.gserviceaccount.com"
    """Names the account that Google operators impersonate in a project with a `project_id`. If empty, they do not."""
    base_packages: list[str] = Field(default_factory=list)
    """Lists the Python packages that you have added to the Airflow image, so that `podyard check` accepts them."""


class TeamAlerts(Section):
    slack_connection: str = ""
    """Names the team's connection whose password is a Slack webhook's URL. If empty, Slack gets no alerts."""
    emails: list[str] = Field(default_factory=list)
    """Lists the addresses that get an email when a task has failed and has no retry left."""
    smtp_connection: str = "smtp_default"
    """Names the team's connection through which those emails are sent."""
