from typing import Annotated

from pydantic import Field

from podyard.settings.base import Section


class Bucket(Section):
    url: str = Field(default="", pattern=r"^((s3|gs)://[^/]+(/.*)?)?$")
    """Sets `s3://bucket/prefix` or `gs://bucket/prefix`, for this release only. If empty, the hub's volume is used."""
    endpoint: str = Field(default="", pattern=r"^(https?://.+)?$")
    """Sets the URL of your own S3 server, such as `https://s3.example.com`."""
    region: str = ""
    """Names the S3 bucket's region."""
    credentials_secret: str = ""
    """Names a Secret with `access-key` and `secret-key`, or `google-key.json`.

    If empty, the hub uses its cloud identity.
    """


class Upkeep(Section):
    schedule: str = Field(default="17 2 * * *", min_length=1)
    """Sets the cron schedule, in UTC, of the Job that makes a backup and then deletes old data."""
    backups: int = Field(default=7, ge=0)
    """Sets how many scheduled backups are kept. With 0, none is made."""
    backup_recipients: list[Annotated[str, Field(pattern=r"^(age1|ssh-)")]] = Field(default_factory=list)
    """Lists age or SSH public keys that can decrypt a backup, in addition to the install's own `backup-key`."""
    run_days: int = Field(default=90, ge=0)
    """Sets how long finished runs, their logs and their DAG versions are kept. With 0, they are never deleted."""
    pod_hours: float = Field(default=24, gt=0)
    """Sets how long a finished pod is kept if its task did not delete it."""
