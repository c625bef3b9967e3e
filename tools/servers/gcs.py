"""A fake Google Cloud Storage in memory. It implements the part of the JSON API that pyarrow's client uses."""

import json
import re
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import unquote, urlsplit

from pyarrow import fs

from tools.servers.rest import Reply, answering
from tools.servers.running import main

_PAGE = 50


@dataclass
class Gcs:
    endpoint: str = ""
    access_token: str = "gcs-test-token"
    accepts: object = None
    """An optional function that decides whether to accept any other bearer token."""
    buckets: dict = field(default_factory=dict, repr=False)
    uploads: dict = field(default_factory=dict, repr=False)

    @property
    def storage(self):
        """The fields of a Storage for this server."""
        return {"endpoint": self.endpoint, "access_token": self.access_token}

    @property
    def files(self):
        login = {"access_token": self.access_token, "credential_token_expiration": datetime(2100, 1, 1, tzinfo=UTC)}
        return fs.GcsFileSystem(scheme="http", endpoint_override=urlsplit(self.endpoint).netloc, **login)

    def bucket(self):
        """The URL of a new, empty bucket."""
        self.buckets[name := f"test-{uuid.uuid4().hex[:12]}"] = {}
        return f"gs://{name}"

    def answer(self, request):
        token = (request.headers["Authorization"] or "").removeprefix("Bearer ")
        if token != self.access_token and not (self.accepts and self.accepts(token)):
            return _error(401, "Invalid Credentials")
        path = [unquote(part) for part in urlsplit(request.target).path.partition("/v1/")[2].split("/")]
        try:
            return self._route(request, path)
        except KeyError:
            return _error(404, "Not Found")

    def _route(self, request, path):
        match request.method, path:
            case "GET", ["b", bucket]:
                return {"kind": "storage#bucket", "name": bucket, "objects": len(self.buckets[bucket])}
            case "GET", ["b", bucket, "o"]:
                return self._list(bucket, request.query)
            case "GET", ["b", bucket, "o", name]:
                entry, content = self.buckets[bucket][name]
                if request.query.get("generation", entry["generation"]) != entry["generation"]:
                    raise KeyError(name)
                return _download(entry, content, request) if request.query.get("alt") == "media" else entry
            case "DELETE", ["b", bucket, "o", name]:
                del self.buckets[bucket][name]
                return Reply(status=204)
            case "POST", ["b", bucket, "o", name, "rewriteTo", "b", to_bucket, "o", to_name]:
                entry = self._store(to_bucket, to_name, self.buckets[bucket][name][1])
                return {"done": True, "resource": entry}
            case "POST", ["b", bucket, "o"] if request.query["uploadType"] == "resumable":
                name = request.query.get("name") or request.json["name"]
                self.uploads[upload := uuid.uuid4().hex] = bucket, name, bytearray()
                return Reply(headers={"Location": f"{self.endpoint}/upload/storage/v1/uploads/{upload}"})
            case "POST", ["b", bucket, "o"]:
                boundary = b"--" + request.headers.get_param("boundary").encode()
                entry, content = (part.partition(b"\r\n\r\n")[2][:-2] for part in request.body.split(boundary)[1:3])
                entry = json.loads(entry)
                return self._store(bucket, request.query.get("name") or entry["name"], content, entry.get("metadata"))
            case "PUT", ["uploads", upload]:
                bucket, name, content = self.uploads[upload]
                content += request.body
                if request.headers["Content-Range"].endswith("/*"):
                    return Reply(status=308, headers={"Range": f"bytes=0-{len(content) - 1}"})
                return self._store(bucket, name, bytes(content))
        return _error(400, f"The fake server does not implement {request.method} {request.path}")

    def _store(self, bucket, name, content, metadata=None):
        now = datetime.now(UTC).isoformat()
        entry = {"bucket": bucket, "name": name, "size": str(len(content)), "generation": str(time.time_ns() // 1000)}
        entry |= {"updated": now, "timeCreated": now, "metadata": metadata or {}}
        self.buckets[bucket][name] = entry, content
        return entry

    def _list(self, bucket, query):
        prefix, found = query.get("prefix", ""), {}
        for name, (entry, _) in list(self.buckets[bucket].items()):
            if name.startswith(prefix):
                head, slash, _ = name.removeprefix(prefix).partition("/")
                found |= {f"{prefix}{head}/": None} if slash and "delimiter" in query else {name: entry}
        names = [name for name in sorted(found) if name > query.get("pageToken", "")]
        page = names[:_PAGE]
        more = {"nextPageToken": page[-1]} if names[_PAGE:] else {}
        return {"items": [found[n] for n in page if found[n]], "prefixes": [n for n in page if not found[n]], **more}


def _download(entry, content, request):
    headers = {"x-goog-generation": entry["generation"], "x-goog-stored-content-length": entry["size"]}
    if not (wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers["Range"] or "")):
        return Reply(content, headers=headers)
    start = int(wanted[1])
    part = content[start : int(wanted[2] or len(content)) + 1]
    return Reply(part, 206, headers | {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(content)}"})


def _error(status, message):
    return Reply({"error": {"code": status, "message": message}}, status)


@contextmanager
def serve(folder=None, host="127.0.0.1", port=0):
    """Serve a fake GCS."""
    gcs = Gcs()
    with answering(gcs.answer, host, port) as server:
        gcs.endpoint = server.url
        yield gcs


if __name__ == "__main__":
    main(serve)
