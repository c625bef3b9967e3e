"""The services, as Kubernetes objects. To add one, add it to `services()`; its connection goes in `vault.py`."""

import base64
import json
import secrets
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from tests.stack import images, tools
from tests.stack.cluster import Cluster
from tests.stack.demo import samples
from tests.stack.shell import ROOT, fingerprint, run

NAMESPACE = "podyard-demo"
HERE = Path(__file__).parent
PASSWORDS = ("vault", "warehouse", "fileshare", "mailbox", "git")


@dataclass(frozen=True)
class Service:
    name: str
    port: int
    command: str = ""
    files: dict[str, str] = field(default_factory=dict)
    """Text by its path under /files. Passwords and the certificate are in /passwords."""
    container: dict = field(default_factory=dict)
    pod: dict = field(default_factory=dict)


def host(name: str) -> str:
    return f"{name}.{NAMESPACE}.svc"


def services(postgres_image: str) -> list[Service]:
    def own(name: str) -> dict[str, str]:
        return {name: (HERE / "files" / name).read_text()}

    web = {name: (ROOT / name).read_text() for name in ("tests/servers/rest.py", "tests/servers/running.py")}
    warehouse = [
        {"name": "PGDATA", "value": "/tmp/data"},
        {"name": "POSTGRES_USER", "value": "warehouse"},
        {"name": "POSTGRES_PASSWORD", "valueFrom": {"secretKeyRef": {"name": "passwords", "key": "warehouse"}}},
    ]
    token_reviewer = {"serviceAccountName": "vault", "automountServiceAccountToken": True}
    return [
        Service("vault", 8200, "sh /files/vault.sh", own("vault.sh"), pod=token_reviewer),
        Service("warehouse", 5432, container={"image": postgres_image, "env": warehouse}),
        Service("fileshare", 445, "sh /files/fileshare.sh", own("fileshare.sh") | samples.ledger()),
        Service("mailbox", 993, "sh /files/mailbox.sh", own("mailbox.sh") | samples.statements()),
        Service(
            "rates", 80, "python3 -m tests.servers.rest /files/api --host 0.0.0.0 --port 80", web | samples.rates()
        ),
        Service("smtp", 25, "python3 -m aiosmtpd --nosetuid --listen 0.0.0.0:25"),
        Service("git", 443, "python3 /files/git_server.py", web | own("git_server.py")),
    ]


def recipe() -> images.Recipe:
    package, version, binary = tools.CONDA["vault"]
    prefix, emulated = tools.conda_package(package, version, "linux")
    programs = {"programs/vault": prefix / "bin" / binary}
    if emulated:
        tools.program("vault")  # Installs qemu and the libraries.
        programs["programs/qemu"] = tools.program("qemu-x86_64-static")
        for library in tools.AMD64_LIBRARIES.glob("lib*/*.so.*"):
            programs[f"programs/{library.relative_to(tools.AMD64_LIBRARIES)}"] = library
    return images.Recipe("demo", "Dockerfile", {"Dockerfile": HERE / "Dockerfile"}, programs=programs)


def install(cluster: Cluster, image: str, postgres_image: str) -> None:
    if not cluster.core.list_namespaced_secret(NAMESPACE, field_selector="metadata.name=passwords").items:
        cluster.core.create_namespaced_secret(NAMESPACE, {"metadata": {"name": "passwords"}, "stringData": _new_keys()})
    account = {"kind": "ServiceAccount", "name": "vault", "namespace": NAMESPACE}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "system:auth-delegator"}
    objects = [
        _object("v1", "ServiceAccount", "vault"),
        _object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", NAMESPACE, roleRef=role, subjects=[account]),
        *(each for service in services(postgres_image) for each in _objects(service, image)),
    ]
    applied = {"podyard/applied": fingerprint(json.dumps(objects))}
    if not applied.items() <= (cluster.core.read_namespace(NAMESPACE).metadata.annotations or {}).items():
        cluster.apply(*objects)
        cluster.core.patch_namespace(NAMESPACE, {"metadata": {"annotations": applied}})


def passwords(cluster: Cluster) -> dict[str, str]:
    """Each service's password by its name, and `tls.crt`, which the mailbox and the git server show."""
    data = cluster.core.read_namespaced_secret("passwords", NAMESPACE).data
    return {key: base64.b64decode(value).decode() for key, value in data.items()}


def _new_keys() -> dict[str, str]:
    names = f"subjectAltName=DNS:{host('mailbox')},DNS:{host('git')},IP:127.0.0.1"
    request = "req -x509 -newkey rsa:2048 -nodes -days 3650 -subj /CN=podyard-demo -keyout tls.key -out tls.crt"
    with tempfile.TemporaryDirectory() as folder:
        run(tools.program("openssl"), *request.split(), "-addext", names, cwd=folder)
        certificate = {file.name: file.read_text() for file in Path(folder).iterdir()}
    return certificate | {name: secrets.token_hex(12) for name in PASSWORDS}


def _object(version: str, kind: str, name: str, **fields: object) -> dict:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": NAMESPACE}, **fields}


def _objects(service: Service, image: str) -> list[dict]:
    labels = {"app": service.name}
    keys = {path: path.replace("/", "-") for path in service.files}
    container = {
        "name": "main",
        "image": image,
        "command": service.command.split() or None,
        "startupProbe": {"tcpSocket": {"port": service.port}, "periodSeconds": 1, "failureThreshold": 300},
        "volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in ("files", "passwords")],
    }
    items = [{"key": key, "path": path} for path, key in keys.items()]
    pod = {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 1,
        "containers": [container | service.container],
        "volumes": [
            {"name": "files", "configMap": {"name": service.name, "items": items}},
            {"name": "passwords", "secret": {"secretName": "passwords"}},
        ],
    }
    metadata = {"labels": labels, "annotations": {"podyard/files": fingerprint(json.dumps(service.files))}}
    template = {"metadata": metadata, "spec": pod | service.pod}
    deployment = {"selector": {"matchLabels": labels}, "strategy": {"type": "Recreate"}, "template": template}
    return [
        _object("v1", "ConfigMap", service.name, data={keys[path]: text for path, text in service.files.items()}),
        _object("apps/v1", "Deployment", service.name, spec=deployment),
        _object("v1", "Service", service.name, spec={"selector": labels, "ports": [{"port": service.port}]}),
    ]
