"""The installed images, under a UID that they do not know and with a read-only root."""

import json

import pytest

from tools.stack.demo import services
from tools.stack.shell import wait_for

UNKNOWN_UID = 1_000_680_000

FACTS = """
import getpass, importlib.util, json, os, pathlib, sysconfig

def has_current_bytecode(source):
    cache = pathlib.Path(importlib.util.cache_from_source(source))
    if not cache.exists():
        return False
    with cache.open("rb") as file:
        return int.from_bytes(file.read(12)[8:], "little") == int(source.stat().st_mtime)

def folder(package):
    return pathlib.Path(importlib.util.find_spec(package).origin).parent

has_airflow = bool(importlib.util.find_spec("airflow"))
packages = ["podyard", "pydantic", "asyncio", "email", *(["airflow.sdk"] if has_airflow else [])]
sources = [source for package in packages for source in folder(package).rglob("*.py")]
print(json.dumps({
    "uid": os.getuid(),
    "user": getpass.getuser(),
    "root_is_read_only": bool(os.statvfs("/").f_flag & os.ST_RDONLY),
    "has_airflow": has_airflow,
    "sources": len(sources),
    "uncompiled": [str(source) for source in sources if not has_current_bytecode(source)],
}))
"""

SCRIPTS = {
    "airflow": """
        python -c "$FACTS"
        airflow version
        ssh -TG somewhere | grep '^user '
        python -m venv /tmp/venv && test -x /tmp/venv/bin/pip && echo made a virtualenv
    """,
    "loader": """
        python -c "$FACTS"
        printf 'id,name\\n1,Åse\\n2,Олег\\n' >people.csv
        podyard load people.csv /tmp/lake 2>/tmp/progress || cat /tmp/progress
        python -c "import pyarrow as a, pyarrow.compute as c
print(c.assume_timezone(a.scalar(0, a.timestamp('s')), 'US/Eastern').value)"
    """,
    "postgres": """
        export POSTGRES_USER=owner POSTGRES_PASSWORD='a b$c' POSTGRES_DB='my "db"' PGDATA=/tmp/data
        start-postgres >/tmp/log 2>&1 &
        for _ in $(seq 200); do pg_isready --quiet --username owner && break; sleep 1; done
        export PGHOST=127.0.0.1 PGUSER=owner PGDATABASE=$POSTGRES_DB
        PGPASSWORD=$POSTGRES_PASSWORD psql -Atc "SELECT current_database(), getdatabaseencoding()" || cat /tmp/log
        PGPASSWORD=wrong psql -c "" 2>&1 | grep -om1 'password authentication failed'
    """,
}


@pytest.fixture(scope="module")
def printed(stack):
    """The lines of each image's script."""
    containers = [
        {
            "name": name,
            "image": stack.images[name],
            "command": ["sh", "-c", script],
            "env": [{"name": "FACTS", "value": FACTS}],
            "securityContext": {"readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": [{"name": name, "mountPath": "/tmp"}],
        }
        for name, script in SCRIPTS.items()
    ]
    spec = {
        "restartPolicy": "Never",
        "securityContext": {"runAsUser": UNKNOWN_UID, "runAsGroup": UNKNOWN_UID},
        "containers": containers,
        "volumes": [{"name": name, "emptyDir": {}} for name in SCRIPTS],
    }
    pod = stack.core.create_namespaced_pod(services.NAMESPACE, {"metadata": {"generateName": "images-"}, "spec": spec})
    where = pod.metadata.name, services.NAMESPACE
    try:
        with stack.diagnosing(services.NAMESPACE):
            ended = ("Succeeded", "Failed")
            wait_for("the pod", lambda: stack.core.read_namespaced_pod(*where).status.phase in ended, 300, interval=2)
        return {name: stack.cluster.log(*where, container=name).splitlines() for name in SCRIPTS}
    finally:
        stack.core.delete_namespaced_pod(*where)


@pytest.fixture(scope="module")
def facts(printed):
    return {name: json.loads(printed[name][0]) for name in ("airflow", "loader")}


@pytest.mark.parametrize("image", ["airflow", "loader"])
def test_python_runs_under_any_uid_with_a_read_only_root(facts, image):
    assert (facts[image]["uid"], facts[image]["user"], facts[image]["root_is_read_only"]) == (
        UNKNOWN_UID,
        "podyard",
        True,
    )


@pytest.mark.parametrize("image", ["airflow", "loader"])
def test_our_code_its_dependencies_and_the_standard_library_are_compiled(facts, image):
    assert facts[image]["sources"] > 200
    assert facts[image]["uncompiled"] == []


def test_the_loader_holds_no_airflow(facts):
    assert (facts["airflow"]["has_airflow"], facts["loader"]["has_airflow"]) == (True, False)


def test_airflow_ssh_and_virtualenvs_work_under_an_unknown_uid(printed):
    version, *rest = printed["airflow"][-3:]
    assert version.startswith("3.")
    assert rest == ["user podyard", "made a virtualenv"]


def test_the_loader_loads_under_an_unknown_uid(printed):
    assert json.loads(printed["loader"][1])["rows"] == 2


def test_the_loader_knows_time_zones_by_their_older_names_too(printed):
    assert printed["loader"][-1] == str(5 * 3600)


def test_postgresql_starts_under_an_unknown_uid_and_asks_for_the_password(printed):
    assert printed["postgres"] == ['my "db"|UTF8', "password authentication failed"]
