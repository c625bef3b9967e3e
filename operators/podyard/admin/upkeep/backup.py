"""Makes a backup of the database, the keys and the hub's volume."""

import hashlib
import json
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from podyard import metadata_db, settings
from podyard.admin.install.database import is_current, schema_stamp
from podyard.admin.install.keys import KeyStore, fernet_keys
from podyard.admin.upkeep import UpkeepError, archive, dump, hub
from podyard.compat import queries


def make(store: KeyStore, file: Path, *, with_logs: bool) -> str:
    """Writes a backup to `file`, and returns the name to store it under."""
    release_settings, now = settings.current(), datetime.now(UTC)
    with metadata_db.connect() as database, tempfile.TemporaryDirectory() as name:
        dump.refuse_pooler(database)
        if not is_current(database):
            raise UpkeepError("The database is being set up or restored. Try again when that is done.")
        folder, earlier_keys = Path(name), store.read()[0]
        [revision] = queries.schema_revisions(database)
        dump.save(folder / archive.DATABASE)
        # The keys may have been rotated meanwhile.
        keys = store.read()[0]
        keys["fernet-key"] = fernet_keys(keys, earlier_keys)
        (folder / archive.KEYS).write_text(json.dumps(keys))
        hub.download("/upkeep/volume", folder / archive.HUB, with_logs=with_logs)
        origin = {
            "made": now.isoformat(timespec="seconds"),
            "release": f"{release_settings.namespace}/{release_settings.release}",
        }
        manifest = {"format": archive.FORMAT, "revision": revision, "versions": schema_stamp(), **origin}
        (folder / archive.MANIFEST).write_text(json.dumps(manifest))
        archive.write_backup(folder, file, keys["backup-key"], release_settings.upkeep.backup_recipients)
    return f"{now:%Y%m%dT%H%M%SZ}-{hashlib.sha256(keys['backup-key'].encode()).hexdigest()[:8]}.age"


def make_and_store(store: KeyStore) -> None:
    with tempfile.TemporaryDirectory() as folder:
        # Without a bucket the backup is stored on the same volume as the logs, so it leaves them out.
        name = make(store, file := Path(folder, "backup"), with_logs=bool(settings.current().bucket.url))
        hub.upload(f"/upkeep/backups/{name}", file)
        print(f"Stored the backup {name}, of {file.stat().st_size / 1e6:.1f} MB.")
