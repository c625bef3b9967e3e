"""A fake Secret Manager and its two token services on loopback, built on the client library's message types.

It grants what the output of `podyard secrets policy` grants, and nothing else. An access token is its owner's name.
"""

import json
import os
import re
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qs

import google_crc32c
import grpc
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import jwt
from google.cloud.secretmanager_v1 import AccessSecretVersionRequest, AccessSecretVersionResponse

from tools.servers.running import certificate, web_server

ACCESSOR = "roles/secretmanager.secretAccessor"
TOKEN_CREATOR = "roles/iam.serviceAccountTokenCreator"
DISABLED = object()


class Name(str):
    """A resource's name, with the two functions that IAM conditions have."""

    def startsWith(self, prefix):
        return self.startswith(prefix)

    def extract(self, template):
        before, after = re.split(r"\{\w+\}", template)
        match = re.search(f"{re.escape(before)}(.*?){re.escape(after) or '$'}", self)
        return Name(match[1] if match else "")


@dataclass
class SecretManager:
    folder: Path
    endpoint: str = ""
    token_url: str = ""
    versions: dict = field(default_factory=dict)
    grants: list = field(default_factory=list)
    requests: list = field(default_factory=list)
    logins: list = field(default_factory=list)
    peers: set = field(default_factory=set)
    # Each of the next requests takes one fault from this list: a gRPC status, or "corrupt".
    faults: list = field(default_factory=list)

    def put(self, project, secret_id, *versions):
        encoded = [value.encode() if isinstance(value, str) else value for value in versions]
        self.versions[f"projects/{project}/secrets/{secret_id}"] = encoded

    def apply(self, script):
        """Run the script with a `gcloud` that only prints its arguments."""
        gcloud = "gcloud() { printf '%s\\t' \"$@\"; echo; }\n"
        ran = subprocess.run("sh", input=gcloud + script, text=True, env={"PATH": os.defpath}, capture_output=True)
        assert ran.returncode == 0, ran.stderr
        for line in ran.stdout.splitlines():
            resource, *options = line.partition("add-iam-policy-binding\t")[2].strip().split("\t")
            named = dict(option.removeprefix("--").split("=", 1) for option in options)
            expression = named["condition"].partition(",expression=")[2]
            self.grants.append((resource, named["member"], named["role"], expression))

    def allows(self, account, role, resource, name=""):
        return any(
            eval(condition.replace("||", "or").replace("&&", "and").replace("resource.name", "n"), {"n": Name(name)})
            for *grant, expression in self.grants
            if grant == [resource, f"serviceAccount:{account}", role] and (condition := expression or "True")
        )

    def key_file(self, account, path):
        key = {"type": "service_account", "client_email": account, "token_uri": f"{self.token_url}/token"}
        path.write_text(json.dumps(key | {"project_id": "any", "private_key": (self.folder / "rsa.pem").read_text()}))
        return path

    def access(self, request, call):
        self.requests.append(request.name)
        self.peers.add(call.peer())
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, grpc.StatusCode):
            call.abort(fault, "planned by the test")
        parts = re.fullmatch(r"(projects/([^/]+)/secrets/[\w-]{1,255})/versions/(latest|\d+)", request.name, re.ASCII)
        if not parts:
            call.abort(grpc.StatusCode.INVALID_ARGUMENT, "The name does not match the expected format")
        account = dict(call.invocation_metadata())["authorization"].removeprefix("Bearer ")
        if not self.allows(account, ACCESSOR, parts[2], request.name):
            call.abort(grpc.StatusCode.PERMISSION_DENIED, "Permission 'secretmanager.versions.access' denied")
        versions = self.versions.get(parts[1], [])
        number = len(versions) if parts[3] == "latest" else int(parts[3])
        if not 1 <= number <= len(versions):
            call.abort(grpc.StatusCode.NOT_FOUND, f"Secret [{parts[1]}] not found or has no versions.")
        if (data := versions[number - 1]) is DISABLED:
            call.abort(grpc.StatusCode.FAILED_PRECONDITION, f"Secret Version [{request.name}] is in DISABLED state.")
        payload = {"data": data[::-1] if fault == "corrupt" else data, "data_crc32c": google_crc32c.value(data)}
        return AccessSecretVersionResponse(name=request.name, payload=payload)


def _token_service(manager):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            if self.path == "/token":
                account = jwt.decode(parse_qs(body)["assertion"][0], verify=False)["iss"]
                status, reply = 200, {"access_token": account, "expires_in": 3600}
            else:
                account = re.fullmatch(r"/v1/projects/-/serviceAccounts/(.+):generateAccessToken", self.path)[1]
                status, reply = 200, {"accessToken": account, "expireTime": "2999-01-01T00:00:00Z"}
                if not manager.allows(self.headers["Authorization"].removeprefix("Bearer "), TOKEN_CREATOR, account):
                    status, reply = 403, {"error": {"message": "Permission 'iam.serviceAccounts.getAccessToken'"}}
            manager.logins.append(account)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    return Handler


@contextmanager
def serve(folder):
    """Clients trust `folder / "cert.pem"` through GRPC_DEFAULT_SSL_ROOTS_FILE_PATH and REQUESTS_CA_BUNDLE."""
    manager, (cert, key) = SecretManager(folder), certificate(folder, "127.0.0.1")
    pem = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "rsa.pem").write_bytes(rsa.generate_private_key(65537, 2048).private_bytes(*pem))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cert, key)
    method = grpc.unary_unary_rpc_method_handler(
        manager.access, AccessSecretVersionRequest.deserialize, AccessSecretVersionResponse.serialize
    )
    service = "google.cloud.secretmanager.v1.SecretManagerService"
    server = grpc.server(
        ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler(service, {"AccessSecretVersion": method})]
    )
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([(key.read_bytes(), cert.read_bytes())]))
    server.start()
    try:
        with web_server(_token_service(manager), "127.0.0.1", 0, tls) as manager.token_url:
            manager.endpoint = f"127.0.0.1:{port}"
            yield manager
    finally:
        server.stop(0).wait(10)
