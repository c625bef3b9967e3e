"""Creates the pyarrow file system for a location and its credentials. Sources and destinations both use it."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from tempfile import NamedTemporaryFile
from urllib.parse import urlsplit

from pyarrow import fs
from pydantic import SecretStr

from podyard.loaders.errors import TerminalError, TransientError
from podyard.loaders.sources.local import local_path
from podyard.loaders.sources.spec import Storage

_KEY_VARIABLE = "GOOGLE_APPLICATION_CREDENTIALS"
_NON_RETRYABLE = re.compile(
    r"ACCESS_DENIED|INVALID_ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH|NO_SUCH_BUCKET|HTTP status 40[013]"
    r"|UNAUTHENTICATED|PERMISSION_DENIED|INVALID_ARGUMENT"
)


def filesystem(location: str, storage: Storage) -> tuple[fs.FileSystem, str]:
    """Returns the file system that holds a path, `file://`, `s3://` or `gs://` location, and the path within it.

    A bucket's path is not URL-decoded, as in the vendors' own tools: `?`, `#` and `%` are part of the name.
    """
    scheme, separator, path = location.partition("://")
    match scheme.lower() if separator else None:
        case "s3":
            return _s3(path.partition("/")[0], storage), path.rstrip("/")
        case "gs":
            return _gcs(storage), path.rstrip("/")
    return fs.LocalFileSystem(), local_path(location)


@contextmanager
def translate_errors(location: str) -> Iterator[None]:
    """Raises a file system's error as a terminal or a transient one. pyarrow gives its cause only as text."""
    try:
        yield
    except OSError as error:
        kind = (
            TerminalError if isinstance(error, PermissionError) or _NON_RETRYABLE.search(str(error)) else TransientError
        )
        raise kind(f"{location}: {error}") from None


def _s3(bucket: str, storage: Storage) -> fs.FileSystem:
    region = storage.region or os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    endpoint = storage.endpoint or os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return fs.S3FileSystem(
        access_key=storage.access_key,
        secret_key=_reveal(storage.secret_key),
        session_token=_reveal(storage.session_token),
        anonymous=storage.anonymous,
        region=region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket)),
        connect_timeout=10,
        request_timeout=60,
        background_writes=False,  # On a slow network they would queue up in memory.
        allow_delayed_open=True,  # A small file then takes one request.
        **_endpoint(endpoint),
    )


def _gcs(storage: Storage) -> fs.FileSystem:
    options = {"retry_time_limit": timedelta(seconds=30), **_endpoint(storage.endpoint)}
    if storage.access_token:
        # The client requires an expiry. The server enforces the real one.
        expiry = datetime.now(UTC) + timedelta(days=1)
        return fs.GcsFileSystem(
            access_token=_reveal(storage.access_token), credential_token_expiration=expiry, **options
        )
    with ExitStack() as undo:
        if storage.service_account_key:
            # The client takes a key only from the file that this variable names, and reads it once.
            file = undo.enter_context(NamedTemporaryFile("w", suffix=".json"))
            file.write(storage.service_account_key.get_secret_value())
            file.flush()
            if (before := os.environ.get(_KEY_VARIABLE)) is None:
                undo.callback(os.environ.pop, _KEY_VARIABLE)
            else:
                undo.callback(os.environ.update, {_KEY_VARIABLE: before})
            os.environ[_KEY_VARIABLE] = file.name
        return fs.GcsFileSystem(anonymous=storage.anonymous, **options)


def _endpoint(url: str | None) -> dict[str, str]:
    if url is None:
        return {}
    parts = urlsplit(url)
    return {"scheme": parts.scheme, "endpoint_override": parts.netloc + parts.path.rstrip("/")}


def _reveal(secret: SecretStr | None) -> str | None:
    return None if secret is None else secret.get_secret_value()
