"""Keeps the stored secret when a Variable or Connection comes back with the mask that the API showed.

Airflow does this only on some routes, and matches list items by position, which can give a secret to another item.
"""

import json
from functools import partial
from typing import Any

from airflow.providers.fab.auth_manager.models import User
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.responses import Response

from podyard.api_server.teams import entry_writes, unmasking
from podyard.api_server.teams.callers import may_use_entry
from podyard.api_server.teams.entry_writes import EntryKind, Write
from podyard.api_server.teams.rules import Call, Rule, content_of, with_content
from podyard.compat.api_auth import user_of
from podyard.compat.masked_fields import as_shown, stored_entries

_SECRET_FIELDS: dict[EntryKind, list[str]] = {"variable": ["value"], "connection": ["password", "extra"]}


def _parse(field: str, value: Any) -> Any:
    return unmasking.parse(value) if isinstance(value, str) and field != "password" else value


def _masked_fields(kind: EntryKind, write: Write) -> list[str]:
    written = [field for field in _SECRET_FIELDS[kind] if not write.update_mask or field in write.update_mask]
    return [field for field in written if unmasking.has_mask(_parse(field, write.fields.get(field)))]


def _restored(write: Write, field: str, stored_text: str | None) -> Any:
    new = _parse(field, write.fields[field])

    def show(text: str) -> Any:
        return _parse(field, as_shown(write.name, field, text))

    if stored_text is None or (field == "extra" and not stored_text):
        unmasking.refuse_masked_secrets(new, show, field)
        return write.fields[field]
    stored = _parse(field, stored_text)
    restored = unmasking.restore(new, stored, show(stored_text), field)
    # A value that is unchanged, or in which nothing was restored, keeps its formatting.
    texts = {json.dumps(new): write.fields[field], json.dumps(stored): stored_text}
    return texts.get(json.dumps(restored), json.dumps(restored, indent=2))


def _restore_all(user: User, kind: EntryKind, writes: list[Write]) -> bool:
    """Changes the writes in place. Returns whether any of them had a mask."""
    if not (masked := {write.name for write in writes if _masked_fields(kind, write)}):
        return False
    entries, changed = stored_entries(kind, masked), set()
    for write in writes:
        # A mask cannot stand for a value that an earlier action of this call has replaced or deleted.
        entry = None if write.name in changed else entries.get(write.name)
        if entry:
            is_applied = write.replaces and may_use_entry(user, "PUT", kind, entry.team)
        else:
            is_applied = write.creates or write.name in changed
        for field in _masked_fields(kind, write) if is_applied else ():
            try:
                write.fields[field] = _restored(write, field, entry.fields[field] if entry else None)
            except unmasking.UnmatchedMask as error:
                raise HTTPException(422, f"The {kind.title()} {write.name} was not saved: {error}") from None
        if is_applied or not write.fields:
            changed.add(write.name)
    return True


async def _keep_secrets(call: Call, *, kind: EntryKind, read_writes: Any) -> Response:
    writes = await read_writes(call, kind)
    try:
        has_masks = await run_in_threadpool(_restore_all, await user_of(call), kind, writes)
    except RecursionError:
        raise HTTPException(422, f"The {kind.title()} has a value that is nested too deeply.") from None
    if not has_masks:
        return await call.forward()
    response = await call.forward(await call.json())
    if response.status_code != 422 or not isinstance(errors := content_of(response)["detail"], list):
        return response
    # A validation error quotes its input, which now holds the secrets.
    return with_content(response, {"detail": [error | {"input": None} for error in errors]})


RULES: dict[str, Rule | None] = {
    route: partial(_keep_secrets, kind=kind, read_writes=read_writes)
    for kind in _SECRET_FIELDS
    for route, read_writes in entry_writes.routes(kind).items()
}
