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
    """Write a backup, and return the name to store it under."""
    install, now = settings.current(), datetime.now(UTC)
    with metadata_db.connect() as database, tempfile.TemporaryDirectory() as name:
        dump.refuse_pooler(database)
        if not is_current(database):
            raise UpkeepError("The database is being set up or restored. Try again when that is done.")
        folder, earlier = Path(name), store.read()[0]
        [revision] = queries.schema_revisions(database)
        dump.save(folder / archive.DATABASE)
        # The keys may have been rotated meanwhile.
        keys = store.read()[0]
        keys["fernet-key"] = fernet_keys(keys, earlier)
        (folder / archive.KEYS).write_text(json.dumps(keys))
        hub.download("/upkeep/volume", folder / archive.HUB, with_logs=with_logs)
        facts = {"made": now.isoformat(timespec="seconds"), "release": f"{install.namespace}/{install.release}"}
        manifest = {"format": archive.FORMAT, "revision": revision, "versions": schema_stamp(), **facts}
        (folder / archive.MANIFEST).write_text(json.dumps(manifest))
        archive.seal(folder, file, keys["backup-key"], install.upkeep.backup_recipients)
    return f"{now:%Y%m%dT%H%M%SZ}-{hashlib.sha256(keys['backup-key'].encode()).hexdigest()[:8]}.age"


def make_and_store(store: KeyStore) -> None:
    with tempfile.TemporaryDirectory() as folder:
        # Logs on the volume gain nothing from a copy beside them.
        name = make(store, file := Path(folder, "backup"), with_logs=bool(settings.current().bucket.url))
        hub.upload(f"/upkeep/backups/{name}", file)
        print(f"Stored the backup {name}, of {file.stat().st_size / 1e6:.1f} MB.")
