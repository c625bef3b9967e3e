"""Airflow's `[core] xcom_backend`. It keeps secrets and very large values out of the database."""

import json
from typing import Any

from airflow.sdk.bases.xcom import BaseXCom
from airflow.sdk.exceptions import AirflowFailException

from podyard.secrets.masking import holds_secret, redact

# Operators store names under these keys. The namespace `prod-sales` must not fail a task that read the secret `prod`.
_EXEMPT_KEYS = {"pod_name", "pod_namespace", "skipmixin_key", "trigger_run_id"}
MAX_XCOM_BYTES = 64 << 20


class SecretFreeXCom(BaseXCom):
    """Refuses a value that holds a secret or is too large. Changing it would hand the next task wrong data."""

    @classmethod
    def store_value(cls, coordinate: Any, key: str, value: Any) -> Any:
        stored = super().store_value(coordinate, key, value)
        size = len(json.dumps(stored, ensure_ascii=False, skipkeys=True, default=str).encode(errors="replace"))
        if size > MAX_XCOM_BYTES:
            raise AirflowFailException(
                f"The XCom {redact(key)!r} takes {size / (1 << 20):.1f} MiB as JSON, and the limit is "
                f"{MAX_XCOM_BYTES >> 20} MiB, so it was not stored. Write the data to a bucket or a table, and pass "
                "on its location."
            )
        if key not in _EXEMPT_KEYS and holds_secret([key, stored]):
            # This exception allows no retry, which would repeat the task's work and fail again.
            raise AirflowFailException(
                f"The XCom {redact(key)!r} holds a secret, so it was not stored. Pass on the secret's name, and let "
                "the next task read it. If the value is a plain setting, keep it in the pipeline's own Variable."
            )
        return stored
