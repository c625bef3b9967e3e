"""The options of each destination: a Parquet data set or a PostgreSQL table."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from podyard.loaders.model import SpecModel
from podyard.loaders.sources.spec import Storage

POSTGRES_SCHEMES = ("postgresql://", "postgres://")
POSTGRES_NAME_BYTES = 63
# libpq takes an unescaped `@` or `/` in a password for the end of the login, and then quotes the rest in its errors.
_POSTGRES_URL = re.compile(r"postgres(ql)?://([^@/?#\[\]]*@)?[\w.%:,\[\]-]*(/[^@?#]*)?(\?[^@#]*)?")


class ParquetDestination(SpecModel):
    kind: Literal["parquet"] = "parquet"
    url: str = Field(min_length=1)
    """A folder, `s3://bucket/prefix` or `gs://bucket/prefix`."""
    table: str | None = None
    """A folder below `url`, so that one root can hold several data sets. It becomes part of `url`."""
    storage: Storage = Field(default_factory=Storage)

    @model_validator(mode="before")
    @classmethod
    def _add_table_to_url(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or fields.get("table") is None or not fields.get("url"):
            return fields
        # Parquet readers skip a folder whose name begins with `_` or `.`.
        if not re.fullmatch(r"[^\W_][\w.-]*", str(fields["table"])):
            raise ValueError("table names a folder: begin with a letter or digit, and use only those and _ . -")
        return fields | {"url": f"{str(fields['url']).rstrip('/')}/{fields['table']}", "table": None}

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        scheme, separator, rest = url.partition("://")
        if separator and scheme.lower() not in ("file", "s3", "gs"):
            raise ValueError("must be a folder, or a URL that starts with s3://, gs:// or postgresql://")
        if separator and scheme.lower() != "file" and not re.match(r"[\w.-]+(/|$)", rest):
            raise ValueError("must start with a bucket's name; credentials go in `storage`")
        return url

    @property
    def uri(self) -> str:
        return self.url


class PostgresDestination(SpecModel):
    kind: Literal["postgres"] = "postgres"
    url: SecretStr
    """A libpq URL: `postgresql://user:password@host:5432/database`."""
    table: str
    """`name` or `schema.name`, with its case kept."""
    password: SecretStr | None = None
    lock_timeout: float = Field(default=3600, ge=0.001, le=2_000_000)
    """Seconds to wait for another load of the same table."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: SecretStr) -> SecretStr:
        if not _POSTGRES_URL.fullmatch(url.get_secret_value()):
            raise ValueError(
                "must look like postgresql://user:password@host:5432/database, with any of @/?#[] in the login "
                "percent-encoded; or give `password` by itself"
            )
        return url

    @field_validator("table")
    @classmethod
    def _check_table(cls, table: str) -> str:
        names = table.split(".")
        if len(names) > 2 or "\0" in table or not all(0 < len(name.encode()) <= POSTGRES_NAME_BYTES for name in names):
            raise ValueError(f"must be `name` or `schema.name`, each of at most {POSTGRES_NAME_BYTES} bytes")
        return table

    @property
    def uri(self) -> str:
        """The table's URL, without credentials."""
        parts = urlsplit(self.url.get_secret_value())
        return f"postgresql://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}/{quote(self.table)}"


DestinationSpec = Annotated[ParquetDestination | PostgresDestination, Field(discriminator="kind")]


def destination_fields(argument: str) -> dict[str, Any]:
    """Converts a DEST argument to a destination's fields, without validating them."""
    return {"kind": "postgres" if argument.startswith(POSTGRES_SCHEMES) else "parquet", "url": argument}
