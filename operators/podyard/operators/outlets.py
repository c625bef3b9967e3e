"""A load's destination as an Asset: `<connection>/<table>`, or a data set's URL."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from airflow.sdk import Asset, AssetAlias, BaseOperator

from podyard.operators.options import is_deferred

if TYPE_CHECKING:
    from airflow.sdk import Context

# Stands for the destinations that are known only at run time. Airflow tells each one's own consumers.
_TEMPLATED = "podyard-loads"
_COUNTS = ("rows", "bytes", "files", "skipped_files", "replaced_files", "rejected_rows")


def asset_name(options: Mapping[str, Any], conn_id: str | None) -> str | None:
    """None while a part of it is unknown."""
    parts = [options["destination"]] if "destination" in options else [conn_id, options.get("table")]
    return (
        "/".join(map(str, parts)).rstrip("/") if all(isinstance(p, str) and not is_deferred(p) for p in parts) else None
    )


def with_destination(outlets: Any, name: str | None) -> list[Any]:
    given = list(outlets) if isinstance(outlets, Iterable) else [outlets] if outlets else []
    if any(getattr(outlet, "name", None) in (name, _TEMPLATED) for outlet in given):
        return given
    return [*given, _asset(name) if name else AssetAlias(_TEMPLATED)]


def announce(outlets: list[Any], name: str, result: Mapping[str, Any], context: "Context") -> None:
    extra = {key: result[key] for key in ("status", "rows", "files") if key in result}
    for outlet in outlets:
        if isinstance(outlet, Asset) and outlet.name == name:
            context["outlet_events"][outlet].extra.update(extra)
        elif isinstance(outlet, AssetAlias) and outlet.name == _TEMPLATED:
            context["outlet_events"][outlet].add(_asset(name), extra)


class LoadTotal(BaseOperator):
    """Adds up the shares of a split load. It alone has the Asset, so that consumers start once, when all is there."""

    template_fields = ("results",)

    def __init__(self, *, results: Any, queue: str = "runner", **kwargs: Any) -> None:
        super().__init__(queue=queue, **kwargs)
        self.results = results

    def execute(self, context: "Context") -> dict[str, Any]:
        results = list(self.results)
        total: dict[str, Any] = {key: sum(result[key] for result in results) for key in _COUNTS}
        total |= {"status": "loaded" if total["files"] else "already_loaded", "asset": results[0]["asset"]}
        self.log.info("%s", summary(total))
        announce(self.outlets, total["asset"], total, context)
        return total


def summary(result: Mapping[str, Any]) -> str:
    if result["status"] == "checked":
        return f"Checked {result['rows']:,} row(s) of {result['asset']}."
    earlier = f"{result['skipped_files']:,} file(s) had been loaded before"
    if result["status"] == "already_loaded":
        return f"Nothing new for {result['asset']}: {earlier}."
    loaded = f"Loaded {result['rows']:,} row(s) from {result['files']:,} file(s) into {result['asset']}"
    return f"{loaded}; {earlier}." if result["skipped_files"] else f"{loaded}."


def _asset(name: str) -> Asset:
    # A table's name is no URI: `?` and `#` would end it.
    return Asset(name=name, uri=name if "://" in name else quote(name))
