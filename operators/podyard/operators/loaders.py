"""The four loaders. Each says only how its arguments and its connection become the spec's `source`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowFailException
from pydantic import BaseModel

from podyard.loaders.sources.spec import FileSource, HttpSource, ImapSource, RestSource, SmbSource
from podyard.operators import connections, project_files
from podyard.operators.loader import Loader
from podyard.operators.option_precedence import UNSET
from podyard.operators.options import is_deferred
from podyard.operators.plan import Fields
from podyard.operators.pod import runs_locally

if TYPE_CHECKING:
    from airflow.sdk import Context


def _keywords(*models: type[BaseModel], more: tuple[str, ...] = ()) -> frozenset[str]:
    # `params` and `retries` are Airflow's own arguments.
    return frozenset(more).union(*(model.model_fields for model in models)) - {"kind", "url", "params", "retries"}


class CsvLoader(Loader):
    """Loads files of any format.

    :param path: a file or glob in the DAG's folder (if relative), in a volume, or under `s3://` or `gs://`; or a
        file's `https://` address.
    """

    source_options = _keywords(FileSource, HttpSource, more=("query",))
    named_options = ("path",)

    def __init__(self, *, path: Any = UNSET, **kwargs: Any) -> None:
        super().__init__(path=path, **kwargs)

    @classmethod
    def source(cls, options: Fields, connection: Connection | None) -> Fields:
        path = options.get("path")
        path = os.fspath(path) if isinstance(path, os.PathLike) else path
        scheme = path.partition("://")[0].lower() if isinstance(path, str) and "://" in path else None
        if scheme in ("http", "https") or (is_deferred(path) and options.keys() - FileSource.model_fields.keys()):
            return {"kind": "http", **_web(options, "path", connection)}
        if scheme not in (None, "file", "s3", "gs") and not is_deferred(path):
            raise ValueError(f"path: {scheme}:// is not for CsvLoader, which reads s3, gs, http and https")
        if connection and scheme not in ("s3", "gs"):
            raise ValueError("conn_id is for a `path` under s3://, gs:// or https://")
        storage = {"storage": connections.bucket(connection, str(path))} if connection else {}
        return {"kind": "file", **storage, **options, "path": path}

    @classmethod
    def stand_in(cls, options: Fields, conn_id: str | None) -> None:
        return None

    @classmethod
    def inapplicable_options(cls, options: Fields) -> frozenset[str]:
        path = options.get("path")
        if path is None or is_deferred(path):
            return frozenset()
        is_web = str(path).lower().startswith(("http://", "https://"))
        return cls.source_options - (_keywords(HttpSource, more=("path", "query")) if is_web else _keywords(FileSource))

    def place_source(self, source: Fields, context: "Context") -> dict[str, bytes]:
        if source["kind"] != "file" or source["path"].lower().startswith(("s3://", "gs://")):
            return {}
        if source["path"].lower().startswith(("/", "file://")):
            # A part of the path may come from a run's conf, and the pod holds the spec with its passwords.
            if ".." in unquote(source["path"]).split("/"):
                raise AirflowFailException(f"{source['path']}: an absolute path may not hold `..`")
            return {}
        dag = context["dag"]
        if runs_locally():
            source["path"] = str(Path(dag.fileloc).parent / source["path"])
            return {}
        try:
            source["path"], files = project_files.gather(source["path"], dag.fileloc, dag.relative_fileloc or "dag.py")
        except ValueError as error:
            raise AirflowFailException(str(error)) from None
        return files


class SmbLoader(Loader):
    """Loads files from a Windows or Samba share.

    :param path: a file or glob within the share, which is the connection's schema unless `share` names it.
    """

    source_options = _keywords(SmbSource)
    named_options = ("path",)

    def __init__(self, *, path: Any = UNSET, **kwargs: Any) -> None:
        super().__init__(path=path, **kwargs)

    @classmethod
    def source(cls, options: Fields, connection: Connection | None) -> Fields:
        assert connection
        return {"kind": "smb", **connections.smb(connection), **options}


class EmailLoader(Loader):
    """Loads the attachments of the mails that pass every filter. `since` and `before` also take a span: `7d`."""

    source_options = _keywords(ImapSource)
    named_options = ("folder", "sender", "subject", "attachment")

    def __init__(
        self, *, folder: Any = UNSET, sender: Any = UNSET, subject: Any = UNSET, attachment: Any = UNSET, **kwargs: Any
    ) -> None:
        super().__init__(folder=folder, sender=sender, subject=subject, attachment=attachment, **kwargs)

    @classmethod
    def source(cls, options: Fields, connection: Connection | None) -> Fields:
        assert connection
        fields = connections.imap(connection)
        if options.keys() & {"access_token", "oauth2"} or fields.keys() & {"access_token", "oauth2"}:
            fields.pop("password", None)
        return {"kind": "imap", **fields, **options}


class RestLoader(Loader):
    """Loads the pages of an API's answer.

    :param endpoint: a path under the connection's address. Without a connection, the whole address.
    :param query: the address's parameters. `params` is Airflow's own argument.
    :param body: what a POST sends.
    """

    source_options = _keywords(RestSource, more=("endpoint", "query"))
    named_options = ("endpoint", "query", "body")

    def __init__(self, *, endpoint: Any = UNSET, query: Any = UNSET, body: Any = UNSET, **kwargs: Any) -> None:
        super().__init__(endpoint=endpoint, query=query, body=body, **kwargs)
        dag = self.get_dag()
        inherited = {*(dag.params if dag else ()), *kwargs["default_args"].get("params", ())}
        # Else a `params` meant for the request would be dropped in silence, and the wrong rows loaded.
        if set(self.params) - inherited and "params" not in repr([getattr(self, f) for f in self.template_fields]):
            raise ValueError(f"RestLoader {self.task_id!r}: no template uses `params`. A request's go in `query`.")

    @classmethod
    def source(cls, options: Fields, connection: Connection | None) -> Fields:
        return {"kind": "rest", **_web(options, "endpoint", connection)}

    @classmethod
    def stand_in(cls, options: Fields, conn_id: str | None) -> Connection | None:
        endpoint = options.get("endpoint", "")
        is_relative = isinstance(endpoint, str) and "://" not in endpoint
        return super().stand_in(options, conn_id) if conn_id and is_relative else None


def _web(options: Fields, address: str, connection: Connection | None) -> Fields:
    rest = {"params" if name == "query" else name: value for name, value in options.items() if name != address}
    url = options.get(address, "")
    fields = connections.http(connection, url) if connection else {"url": url}
    if isinstance(rest.get("headers"), dict):
        rest["headers"] = fields.get("headers", {}) | rest["headers"]
    return fields | rest
