"""What to read, as data: one model for each source. Nothing heavy is imported, because DAG files build these."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import AfterValidator, ConfigDict, Field, JsonValue, SecretStr, model_validator

from podyard.loaders.model import SpecModel


class _Options(SpecModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be an http:// or https:// address")
    if "@" in parts.netloc:
        raise ValueError("must not hold a login: put it in `auth`")
    return url


WebAddress = Annotated[str, AfterValidator(_web_address)]
Seconds = Annotated[float, Field(gt=0)]
Moment = Annotated[datetime, AfterValidator(lambda moment: moment if moment.tzinfo else moment.replace(tzinfo=UTC))]


class Storage(_Options):
    """How to reach S3 or GCS. With no credentials, the client uses the machine's or the pod's own identity."""

    endpoint: WebAddress | None = None
    region: str | None = None
    access_key: str | None = None
    secret_key: SecretStr | None = None
    session_token: SecretStr | None = None
    access_token: SecretStr | None = None
    service_account_key: SecretStr | None = None
    anonymous: bool = False

    @model_validator(mode="after")
    def _keys_come_in_pairs(self) -> Self:
        if (self.access_key is None) != (self.secret_key is None):
            raise ValueError("give both access_key and secret_key, or neither")
        return self


class Settling(_Options):
    """When a file counts as finished."""

    settle_seconds: float = Field(default=0, ge=0)
    """How long a freshly written file must stay unchanged."""
    open_seconds: float = Field(default=30, ge=0)
    """The same for a file that another program has open for writing."""
    timeout: Seconds = 60


class FileSource(Settling):
    """Files by path or glob: on disk, or under `s3://` or `gs://`."""

    kind: Literal["file"] = "file"
    path: str = Field(min_length=1)
    storage: Storage = Field(default_factory=Storage)


class SmbSource(Settling):
    """Files by path or glob in a Windows or Samba share."""

    kind: Literal["smb"] = "smb"
    host: str = Field(min_length=1)
    port: int = 445
    share: str = Field(min_length=1)
    path: str = Field(min_length=1)
    username: str | None = None
    password: SecretStr | None = None
    domain: str | None = None
    encrypt: bool = False
    settle_seconds: float = Field(default=3, ge=0)


class ImapSource(_Options):
    """The attachments of the mails that pass every filter."""

    kind: Literal["imap"] = "imap"
    host: str = Field(min_length=1)
    port: int | None = None
    tls: Literal["implicit", "starttls"] = "implicit"
    ca: str | None = None
    username: str = Field(min_length=1)
    password: SecretStr | None = None
    access_token: SecretStr | None = None
    oauth2: "OAuth2 | None" = None
    folder: str = "INBOX"
    sender: str | None = None
    subject: str | None = None
    since: Moment | None = None
    before: Moment | None = None
    unseen: bool = False
    attachment: str | None = None
    mark_seen: bool = False
    move_to: str | None = None
    timeout: Seconds = 60

    @model_validator(mode="after")
    def _one_way_to_log_in(self) -> Self:
        if sum(way is not None for way in (self.password, self.access_token, self.oauth2)) != 1:
            raise ValueError("give exactly one of password, access_token and oauth2")
        return self


class Bearer(_Options):
    kind: Literal["bearer"] = "bearer"
    token: SecretStr


class Basic(_Options):
    kind: Literal["basic"] = "basic"
    username: str
    password: SecretStr


class ApiKey(_Options):
    kind: Literal["api_key"] = "api_key"
    key: SecretStr
    name: str = "X-API-Key"
    location: Literal["header", "query"] = "header"


class OAuth2(_Options):
    """The client credentials grant, or the refresh token grant where a `refresh_token` is given."""

    kind: Literal["oauth2"] = "oauth2"
    token_url: WebAddress
    client_id: str
    client_secret: SecretStr
    scope: str | None = None
    audience: str | None = None
    refresh_token: SecretStr | None = None
    location: Literal["body", "header"] = "body"


Auth = Annotated[Bearer | Basic | ApiKey | OAuth2, Field(discriminator="kind")]


class Web(_Options):
    """What a download and an API call share."""

    url: WebAddress
    params: dict[str, str | list[str]] = Field(default_factory=dict)
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    auth: Auth | None = None
    ca: str | None = None
    retries: int = Field(default=5, ge=0)
    timeout: Seconds = 60


class HttpSource(Web):
    """One file at a web address."""

    kind: Literal["http"] = "http"


class SinglePage(_Options):
    """Load the first reply alone, even if it points to more."""

    kind: Literal["single"] = "single"


class _Paged(_Options):
    total_path: str | None = None
    """Where a reply states how many rows there are in all. By default the usual places; empty for nowhere."""


class Positioned(_Paged):
    location: Literal["query", "body"] | None = None
    """Where the paging parameters go. By default in the JSON body if there is one."""


class Linked(_Paged):
    stop_on_empty: bool = False
    """For an API that names a next page even after the last row."""


class PageNumber(Positioned):
    kind: Literal["page"] = "page"
    param: str = "page"
    start: int | None = None
    """By default 1, with a check that page 0 holds no other rows."""
    size_param: str = "per_page"
    size: int | None = Field(default=None, gt=0)


class Offset(Positioned):
    kind: Literal["offset"] = "offset"
    param: str = "offset"
    start: int = 0
    size_param: str = "limit"
    size: int | None = Field(default=None, gt=0)


class Cursor(Positioned, Linked):
    kind: Literal["cursor"] = "cursor"
    path: str
    param: str = "cursor"


class NextUrl(Linked):
    kind: Literal["next_url"] = "next_url"
    path: str = "next"


class LinkHeader(Linked):
    kind: Literal["link"] = "link"


Paging = Annotated[SinglePage | PageNumber | Offset | Cursor | NextUrl | LinkHeader, Field(discriminator="kind")]


class RestSource(Web):
    """The pages of an API's answer."""

    kind: Literal["rest"] = "rest"
    method: Literal["GET", "POST"] = "GET"
    body: dict[str, JsonValue] | str | None = None
    paging: Paging | None = None
    concurrency: int = Field(default=8, ge=1, le=64)
    requests_per_second: float | None = Field(default=None, gt=0)
    max_pages: int = Field(default=100_000, gt=0)

    @model_validator(mode="after")
    def _a_body_is_posted(self) -> Self:
        if self.body is not None and self.method != "POST":
            raise ValueError("a body needs method POST")
        if isinstance(self.paging, Positioned) and self.paging.location == "body" and not isinstance(self.body, dict):
            raise ValueError("paging.location=body needs a JSON object as the body")
        return self


SourceSpec = Annotated[FileSource | HttpSource | SmbSource | ImapSource | RestSource, Field(discriminator="kind")]


def source_from_url(argument: str, kind: str | None = None) -> dict[str, Any]:
    """Turn a SOURCE argument into a source's fields, unvalidated, so that further options can be laid over them."""
    scheme = match[1].lower() if (match := re.match(r"([A-Za-z][A-Za-z0-9+]+)://", argument)) else None
    if scheme in (None, "file", "s3", "gs"):
        return {"kind": "file", "path": argument}
    if scheme not in ("http", "https", "rest+http", "rest+https", "smb", "imap", "imaps"):
        raise ValueError(f"unknown source {scheme}://: use a path, s3, gs, http(s), rest+http(s), smb or imap(s)")
    if scheme == "smb":
        argument = re.sub(r"\\(?!.*@)", "/", argument)  # But for the one in `DOMAIN\user@`.
    try:
        parts = urlsplit(argument)
        port = {"port": parts.port} if parts.port else {}
    except ValueError:  # Its message would quote what may be half of a password.
        raise ValueError("the source's address is not valid: percent-encode any / ? # [ ] in a password") from None
    login = {"username": parts.username, "password": parts.password}
    login = {name: unquote(value) for name, value in login.items() if value is not None}
    if "http" in scheme:
        url = parts._replace(scheme=scheme.removeprefix("rest+"), netloc=parts.netloc.rpartition("@")[2]).geturl()
        auth = {"auth": {"kind": "basic", **login}} if login else {}
        return {"kind": kind or ("rest" if scheme.startswith("rest+") else "http"), "url": url, **auth}
    server = {"host": parts.hostname, **port, **login}
    if scheme == "smb":
        # Taken as typed: `?`, `#` and `%` are part of a glob or a file's name.
        share, _, path = argument.partition(parts.netloc)[2].replace("\\", "/").lstrip("/").partition("/")
        return {"kind": "smb", **server, "share": share, "path": path}
    folder = unquote(parts.path).strip("/") or "INBOX"
    tls = "implicit" if scheme == "imaps" else "starttls"
    return {**dict(parse_qsl(parts.query.replace("+", "%2B"))), "kind": "imap", **server, "tls": tls, "folder": folder}
