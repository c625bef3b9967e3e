from typing import Annotated

from pydantic import Field

from podyard.settings.base import Section


class Bucket(Section):
    url: str = Field(default="", pattern=r"^((s3|gs)://[^/]+(/.*)?)?$")
    """`s3://bucket/prefix` or `gs://bucket/prefix`, for this release alone. Empty: all stays on the hub's volume."""
    endpoint: str = Field(default="", pattern=r"^(https?://.+)?$")
    """For an S3 server of your own, such as `https://s3.example.com`."""
    region: str = ""
    credentials_secret: str = ""
    """A Secret with `access-key` and `secret-key`, or `google-key.json`. Empty: the hub's cloud identity."""


class Upkeep(Section):
    schedule: str = Field(default="17 2 * * *", min_length=1)
    """When to back up, and then to remove what is old. Cron, in UTC."""
    backups: int = Field(default=7, ge=0)
    """How many scheduled backups to keep. 0: make none."""
    backup_recipients: list[Annotated[str, Field(pattern=r"^(age1|ssh-)")]] = Field(default_factory=list)
    """age or SSH public keys that open a backup, besides the install's own `backup-key`."""
    run_days: int = Field(default=90, ge=0)
    """How long to keep finished runs, their logs and their DAG versions. 0: for ever."""
    pod_hours: float = Field(default=24, gt=0)
    """How long to keep a finished pod that its task did not remove."""
