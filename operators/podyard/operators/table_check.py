"""A load's profile and checks, on a table that another task wrote."""

from typing import Any

from airflow.sdk import Connection

from podyard.loaders.spec import UNREAD_SOURCE
from podyard.operators.loader import Loader
from podyard.operators.option_precedence import UNSET
from podyard.operators.plan import Fields

_OPTIONS = ("table", "destination", "checks", "profile", "lock_timeout")


class TableCheck(Loader):
    """Profiles a PostgreSQL table or a Parquet data set, named as for a loader, and fails if it breaks a check.

    :param checks: such as `{"not_null": ["id"], "min_rows": 1}`.
    """

    command = "check-table"
    source_options = frozenset[str]()
    named_options = ("checks",)

    def __init__(self, *, checks: Any = UNSET, asset: bool = False, **kwargs: Any) -> None:
        super().__init__(checks=checks, asset=asset, **kwargs)

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        return super().partial(**{"asset": False} | kwargs)

    @classmethod
    def source(cls, options: Fields, connection: Connection | None) -> Fields:
        return dict(UNREAD_SOURCE)

    @classmethod
    def inapplicable_options(cls, options: Fields) -> frozenset[str]:
        return frozenset(options).difference(_OPTIONS)

    @classmethod
    def stand_in(cls, options: Fields, conn_id: str | None) -> None:
        # `partial` stands in for a merge's `key`, which may yet come.
        if others := options.keys() - {*_OPTIONS, "key"}:
            raise ValueError(f"{min(others)} is for a load; the options here are {', '.join(_OPTIONS)}")
