"""New keys for a live install.

The Secret's entry `rotation` names the step that its keys belong to, and is written with them. Each step can be
repeated, so after an interruption the next run goes on from there.
"""

import os
import subprocess
import time

from podyard import metadata_db
from podyard.admin.install.control_plane import ControlPlane
from podyard.admin.install.keys import MAKERS, KeyStore
from podyard.admin.upkeep import UpkeepError, dump
from podyard.compat import queries


def rotate_fernet_key(store: KeyStore, control_plane: ControlPlane) -> None:
    keys, version = store.read()
    if keys.get("rotation") not in ("accepted", "in-use"):
        store.write({"fernet-key": f"{keys['fernet-key']},{MAKERS['fernet-key']()}", "rotation": "accepted"}, version)
    keys, version = store.read()
    if keys["rotation"] == "accepted":
        print("Restarting Airflow, so that all of it can read with the new Fernet key.")
        control_plane.roll(keys["fernet-key"])
        *old, new = keys["fernet-key"].split(",")
        store.write({"fernet-key": ",".join([new, *old]), "rotation": "in-use"}, version)
    keys, version = store.read()
    print("Restarting Airflow, so that all of it writes with the new Fernet key.")
    control_plane.roll(keys["fernet-key"])
    _encrypt_again(keys["fernet-key"])
    store.write({"fernet-key": keys["fernet-key"].partition(",")[0], "rotation": None}, version)
    print("The Fernet key is replaced.")


def _encrypt_again(fernet_keys: str) -> None:
    # At the usual level, Airflow's command would undo a task's change to a row that it has already read.
    isolated = {"AIRFLOW__DATABASE__SQL_ALCHEMY_ENGINE_ARGS": '{"isolation_level": "REPEATABLE READ"}'}
    environment = os.environ | isolated | {"AIRFLOW__CORE__FERNET_KEY": fernet_keys}
    for _ in range(10):
        done = subprocess.run(["airflow", "rotate-fernet-key"], env=environment, capture_output=True, text=True)
        if not done.returncode:
            return
        if "could not serialize" not in done.stderr:
            break
    if "InvalidToken" in done.stderr:
        raise UpkeepError(
            "A stored value fits none of the Fernet keys. `podyard doctor` names it; then run this again."
        )
    raise UpkeepError(f"Both Fernet keys stay in use, as the rows could not be encrypted again: {done.stderr[-600:]}")


def rotate_signing_keys(store: KeyStore, control_plane: ControlPlane, wait_minutes: float) -> None:
    with metadata_db.connect() as database:
        dump.refuse_pooler(database)
        # A scheduler that cannot get this lock queues no task and does all else. It ends with this process.
        database.execute("SELECT pg_advisory_lock(%s)", [queries.SCHEDULER_LOCK])
        _let_tasks_finish(database, wait_minutes)
        print("Restarting the API servers and the schedulers with new signing keys.")
        store.write({name: MAKERS[name]() for name in ("jwt-secret", "api-secret")})
        # All at once: one with the old key would refuse the others' tokens.
        control_plane.stop(("api", "scheduler"))
        control_plane.wait_until_ready()
    print("The signing keys are replaced. Everyone must log in again.")


def _let_tasks_finish(database: metadata_db.Connection, wait_minutes: float) -> None:
    deadline, tell_at = time.monotonic() + wait_minutes * 60, 0.0
    while names := queries.active_workloads(database):
        tasks = f"{len(names)} tasks ({', '.join(sorted(set(names))[:5])})"
        if time.monotonic() > deadline:
            raise UpkeepError(
                f"The signing keys are as they were, and new tasks start again: {tasks} have not finished. "
                "Try later with --only signing, or raise --wait-minutes."
            )
        if time.monotonic() > tell_at:
            tell_at = time.monotonic() + 30
            print(f"No new task starts. Waiting for {tasks}.")
        time.sleep(1)
