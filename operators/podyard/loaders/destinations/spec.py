"""The destinations' part of a load's spec."""

from typing import Annotated, Any, Literal
from urllib.parse import quote, urlsplit

from pydantic import Field, SecretStr

from podyard.loaders.model import SpecModel

POSTGRES_SCHEMES = ("postgresql://", "postgres://")


class ParquetDestination(SpecModel):
    kind: Literal["parquet"] = "parquet"
    url: str = Field(min_length=1)
    """A folder, `s3://bucket/prefix` or `gs://bucket/prefix`."""
    endpoint: str | None = None
    region: str | None = None
    access_key: str | None = None
    secret_key: SecretStr | None = None
    session_token: SecretStr | None = None
    access_token: SecretStr | None = None
    """An OAuth2 token for GCS. Without one, Google's default credentials are used."""

    @property
    def uri(self) -> str:
        return self.url


class PostgresDestination(SpecModel):
    kind: Literal["postgres"] = "postgres"
    url: SecretStr
    """A libpq URL: `postgresql://user:password@host:5432/database`."""
    table: str = Field(min_length=1)
    """`name` or `schema.name`, with its case kept."""
    password: SecretStr | None = None
    lock_timeout: float = Field(default=3600, gt=0)
    """Seconds to wait for another load of the same table."""

    @property
    def uri(self) -> str:
        """The table's address, without credentials."""
        parts = urlsplit(self.url.get_secret_value())
        return f"postgresql://{parts.netloc.rpartition('@')[2]}{parts.path}/{quote(self.table)}"


DestinationSpec = Annotated[ParquetDestination | PostgresDestination, Field(discriminator="kind")]


def destination_from_url(url: str) -> dict[str, Any]:
    return {"kind": "postgres" if url.startswith(POSTGRES_SCHEMES) else "parquet", "url": url}
