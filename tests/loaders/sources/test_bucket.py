import base64
import json
import os
import shutil
import subprocess

import pytest

from podyard.loaders.errors import TerminalError, TransientError
from tests.loaders.sources.fetching import contents, fetched

NAMES = ["in/a.csv", "in/report[1].csv", "in/2026/отчёт #1 100%.csv", "in/_SUCCESS", "in/b.csv.gz", "top.csv"]


def put(server, url, content):
    with server.files.open_output_stream(url.partition("://")[2], compression=None) as stream:
        stream.write(content)


@pytest.fixture(scope="module", params=["s3", "gcs"])
def store(request):
    server = request.getfixturevalue(request.param)
    bucket = server.bucket()
    for name in NAMES:
        put(server, f"{bucket}/{name}", name.encode())
    return server, bucket


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("/in/a.csv", ["in/a.csv"]),
        ("/in/report[1].csv", ["in/report[1].csv"]),
        ("/in/b.csv.gz", ["in/b.csv.gz"]),
        ("/in/*.csv", ["in/a.csv", "in/report[1].csv"]),
        ("/in/**/*.csv", ["in/2026/отчёт #1 100%.csv", "in/a.csv", "in/report[1].csv"]),
        ("/*/2026/*", ["in/2026/отчёт #1 100%.csv"]),
        ("/in/2026/", ["in/2026/отчёт #1 100%.csv"]),
        ("", sorted(set(NAMES) - {"in/_SUCCESS"})),
        ("/in/missing.csv", []),
        ("/missing/*.csv", []),
    ],
)
def test_objects_are_found_by_path_or_glob(store, pattern, expected):
    server, bucket = store
    found = fetched(kind="file", path=bucket + pattern, storage=server.storage)
    assert list(found.items()) == [(f"{bucket}/{name}", [name.encode()]) for name in expected]


def test_an_object_of_several_chunks_arrives_whole(store):
    server, _ = store
    put(server, url := f"{server.bucket()}/large.csv", content := os.urandom(9 * 2**20))
    assert contents(kind="file", path=url, storage=server.storage) == [content]


@pytest.mark.parametrize("pattern", ["in/a.csv", "in/*.csv"])
def test_wrong_credentials_are_terminal(store, pattern):
    server, bucket = store
    wrong = {"secret_key" if bucket.startswith("s3") else "access_token": "wrong"}
    with pytest.raises(TerminalError, match=bucket):
        fetched(kind="file", path=f"{bucket}/{pattern}", storage=server.storage | wrong)


def test_a_missing_bucket_is_an_error_rather_than_no_input(store):
    server, bucket = store
    with pytest.raises(TerminalError, match="no such bucket"):
        fetched(kind="file", path=f"{bucket}-typo/*.csv", storage=server.storage)


def test_an_s3_object_that_is_replaced_during_the_download_is_transient(s3, monkeypatch):
    put(s3, url := f"{s3.bucket()}/a.csv", b"old")
    copy = shutil.copyfileobj
    monkeypatch.setattr(shutil, "copyfileobj", lambda *arguments: (put(s3, url, b"newer"), copy(*arguments)))
    with pytest.raises(TransientError, match="was replaced"):
        fetched(kind="file", path=url, storage=s3.storage)


def test_gcs_takes_a_service_account_key(gcs, monkeypatch):
    def issuer(token):
        return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["iss"]

    account = "loader@project.example"
    monkeypatch.setattr(gcs, "accepts", lambda token: issuer(token) == account)
    pem = subprocess.run(["openssl", "genrsa", "2048"], capture_output=True, text=True, check=True, timeout=60).stdout
    key = {"type": "service_account", "client_email": account, "private_key_id": "1", "private_key": pem}
    key["token_uri"] = f"{gcs.endpoint}/token"
    put(gcs, url := f"{gcs.bucket()}/a.csv", b"a")
    before = dict(os.environ)
    storage = {"endpoint": gcs.endpoint, "service_account_key": json.dumps(key)}
    assert contents(kind="file", path=url, storage=storage) == [b"a"]
    assert dict(os.environ) == before
