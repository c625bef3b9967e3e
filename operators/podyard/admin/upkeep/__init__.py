"""Keeping an install for years: backups, retention, new keys and a check-up.

The work is done in the cluster, in a pod of the upkeep CronJob's kind (`python -m podyard.admin.upkeep`), where the
database and the keys are. On an operator's machine, `remote` starts such a pod through kubectl.
"""


class UpkeepError(Exception):
    """Its message is for the operator, and says what to do."""
