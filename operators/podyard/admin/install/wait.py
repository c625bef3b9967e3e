"""The init container: `python -m podyard.admin.install.wait TEAM…` ends once the setup Job has done its work."""

import sys

from podyard.admin.install.database import is_current, schema_stamp, wait_until
from podyard.compat import queries
from podyard.metadata_db import Connection


def _obstacle(database: Connection) -> str | None:
    if not is_current(database):
        return f"the setup Job has not yet made the schema for {schema_stamp()}"
    if missing := set(sys.argv[1:]) - queries.team_names(database):
        return f"the setup Job has not yet added {', '.join(sorted(missing))}"
    return None


if __name__ == "__main__":
    wait_until(_obstacle)
