"""The init container of the control plane's pods. It exits once the schema and the teams in its arguments exist."""

import sys

from podyard.admin.install.database import is_current, schema_stamp, wait_until
from podyard.compat import queries
from podyard.metadata_db import Connection


def _find_problem(database: Connection) -> str | None:
    if not is_current(database):
        return f"the setup Job has not yet made the schema for {schema_stamp()}"
    if missing := set(sys.argv[1:]) - queries.team_names(database):
        return f"the setup Job has not yet added {', '.join(sorted(missing))}"
    return None


if __name__ == "__main__":
    wait_until(_find_problem)
