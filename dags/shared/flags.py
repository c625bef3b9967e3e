"""Success flags: empty files that say a day's data is whole, to any system that can see the storage.

The secret `flags_url` names their folder as fsspec reads it: `smb://`, `file://`, or with its package `s3://` or `gs://`.
"""

from airflow.sdk import PokeReturnValue, task

from podyard.secrets import secret


def _locate(name: str, day: str):
    import fsspec

    files, folder = fsspec.url_to_fs(secret("flags_url"))
    return files, f"{folder}/{name}/{day}"


@task
def raise_flag(name: str, ds=None) -> None:
    files, folder = _locate(name, ds)
    files.makedirs(folder, exist_ok=True)
    files.touch(f"{folder}/_SUCCESS")


@task.sensor(mode="reschedule", poke_interval=15, timeout=6 * 3600)
def wait_for_flag(name: str, ds=None) -> PokeReturnValue:
    files, folder = _locate(name, ds)
    return PokeReturnValue(files.exists(f"{folder}/_SUCCESS"))
