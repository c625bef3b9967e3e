"""Reads which entries a call of the REST API writes. An entry is a Connection, a Variable or a pool."""

from dataclasses import dataclass
from typing import Any, Literal

from starlette.exceptions import HTTPException

from podyard.api_server.teams.rules import Call

EntryKind = Literal["connection", "variable", "pool"]
KINDS: tuple[EntryKind, ...] = ("connection", "variable", "pool")

_NAME_FIELDS = {"connection": ["connection_id"], "variable": ["key"], "pool": ["name", "pool"]}


@dataclass
class Write:
    name: str
    fields: dict[str, Any]
    """The entry in the call's parsed body. A change here is a change of `call.json()`."""
    creates: bool = False
    """Whether Airflow adds the entry if it is missing."""
    replaces: bool = False
    """Whether Airflow changes the entry if it exists. A write that does neither is a deletion."""
    update_mask: list[str] | None = None


def _name(kind: EntryKind, fields: dict[str, Any]) -> str:
    return next((str(fields[each]) for each in _NAME_FIELDS[kind] if each in fields), "")


async def single_writes(call: Call, kind: EntryKind) -> list[Write]:
    """Returns nothing for a body that is no JSON object, which Airflow refuses."""
    try:
        fields = await call.json()
    except (ValueError, RecursionError):
        return []
    if not isinstance(fields, dict):
        return []
    if call.method == "POST":
        return [Write(_name(kind, fields), fields, creates=True)]
    update_mask = call.query_params.getlist("update_mask")
    return [Write(call.path_params["name"], fields, replaces=True, update_mask=update_mask)]


async def connection_test_writes(call: Call, kind: EntryKind) -> list[Write]:
    """A test uses its body in place of the stored Connection, and can save it."""
    return [Write(each.name, each.fields, creates=True, replaces=True) for each in await single_writes(call, kind)]


async def bulk_writes(call: Call, kind: EntryKind) -> list[Write]:
    try:
        return [
            _bulk_write(kind, each, entity) for each in (await call.json())["actions"] for entity in each["entities"]
        ]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise HTTPException(422, "The body must be JSON with `actions`, each with `action` and `entities`") from None


def _bulk_write(kind: EntryKind, action: dict[str, Any], entity: Any) -> Write:
    if action["action"] == "delete":
        return Write(_name(kind, entity) if isinstance(entity, dict) else str(entity), {})
    if not isinstance(entity, dict):
        raise TypeError("an entity must be an object")
    creates = action["action"] == "create"
    replaces = not creates or action.get("action_on_existence") == "overwrite"
    # Airflow ignores the mask in a bulk update of Connections.
    update_mask = [] if kind == "connection" else list(action.get("update_mask") or ())
    return Write(_name(kind, entity), entity, creates, replaces, update_mask)


def routes(kind: EntryKind) -> dict[str, Any]:
    """Maps each route that writes this kind to the function that reads its writes."""
    tests = dict.fromkeys(["POST /connections/test", "POST /connections/enqueue-test"], connection_test_writes)
    return (tests if kind == "connection" else {}) | {
        f"POST /{kind}s": single_writes,
        f"PATCH /{kind}s": bulk_writes,
        f"PATCH /{kind}s/{{name:path}}": single_writes,
    }
