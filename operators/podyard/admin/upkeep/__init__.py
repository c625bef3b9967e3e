"""Backups, restores, retention, key rotation and `podyard doctor`.

The work runs in a maintenance pod (`python -m podyard.admin.upkeep`), because the database and the keys are in the
cluster. The upkeep CronJob starts that pod each night, and the `podyard` command starts it through kubectl.
"""


class UpkeepError(Exception):
    """An error whose message tells the operator what to do."""
