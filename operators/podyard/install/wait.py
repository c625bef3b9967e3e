"""The init container: `python -m podyard.install.wait TEAM…` ends once the setup Job has done its work."""

import sys

from podyard.install.database import Connection, has_table, schema_stamp, wait_until


def _obstacle(database: Connection) -> str | None:
    stamps = database.execute("SELECT stamp FROM podyard_schema") if has_table(database, "podyard_schema") else []
    if (schema_stamp(),) not in stamps:
        return f"the setup Job has not yet made the schema for {schema_stamp()}"
    if missing := set(sys.argv[1:]) - {name for (name,) in database.execute("SELECT name FROM team")}:
        return f"the setup Job has not yet added {', '.join(sorted(missing))}"
    return None


if __name__ == "__main__":
    wait_until(_obstacle)
