"""Removes the rows, logs and DAG archives that are older than `upkeep.runDays` and that nothing needs."""

from datetime import UTC, datetime, timedelta

from podyard import metadata_db, settings
from podyard.admin.install.database import is_current
from podyard.admin.upkeep import UpkeepError, hub
from podyard.compat import queries


def remove_old() -> None:
    if not (days := settings.current().upkeep.run_days):
        return
    before = datetime.now(UTC) - timedelta(days=days)
    with metadata_db.connect() as database:
        if not is_current(database):
            raise UpkeepError("Nothing is removed while the database is being set up or restored.")
        print("Removed rows:", queries.remove_old_rows(database, before))
        kept = {
            "kept_runs": queries.runs_older_than(database, before),
            "kept_versions": queries.bundle_versions_in_use(database),
        }
    print(
        "Removed files:", hub.request("POST", "/upkeep/remove-old", json=kept | {"before": before.timestamp()}).json()
    )
