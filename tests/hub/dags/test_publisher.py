import errno
import shutil
import subprocess
import sys

import pytest

from podyard.hub.dags.publisher import Publisher
from podyard.hub.dags.store import DagArchiveStore
from podyard.projects.build import ImageNames, build
from podyard.projects.files import File
from podyard.settings import Settings
from tests.projects.trees import TEAMS, make_settings, write_files

PROJECTS = ["first/a/x.py", "first/b/x.py", "second/c/x.py", "common/x.py"]


@pytest.fixture
def dags(tmp_path):
    return write_files(tmp_path / "dags", dict.fromkeys(PROJECTS, "old"))


@pytest.fixture
def store(tmp_path):
    return DagArchiveStore(tmp_path / "volume")


def publish(store, dags):
    publisher = Publisher(make_settings(dags={"maxSizeMb": 1}), store, dags)
    publisher.poll()
    return publisher


def updated_projects(store):
    """Of PROJECTS, those delivered in their new form. None may be missing."""
    files = store.latest_files("first") | store.latest_files("second")
    return [path for path in PROJECTS if files[path].data == b"new"]


@pytest.mark.parametrize(
    ("fault", "cause", "held"),
    [
        ({"first/a/config.yml": "retries: many"}, "first/a/config.yml: retries", PROJECTS[:1]),
        ({"first/a/q.sql": "__PROJECT_ID__"}, "has no value", PROJECTS[:1]),
        ({"first/a/Dockerfile": ""}, "podyard build", PROJECTS[:1]),
        ({"first/a/config.yml": "[" * 5000}, "first/", None),
        ({"first/a/dump.csv": "x" * 2**20}, "dump.csv", PROJECTS[:2]),
    ],
)
def test_a_fault_holds_back_only_its_own_folder_and_is_reported_to_its_team(store, dags, fault, cause, held):
    publish(store, dags)
    write_files(dags, dict.fromkeys(PROJECTS, "new") | fault)
    hub = publish(store, dags)
    assert cause in hub.notices("first")[0]
    assert hub.notices("second") == []
    assert "second/c/x.py" in updated_projects(store) and "first/a/x.py" not in updated_projects(store)
    assert held is None or updated_projects(store) == [path for path in PROJECTS if path not in held]
    (dags / next(iter(fault))).unlink()
    assert publish(store, dags).notices("first") == []
    assert updated_projects(store) == PROJECTS


def test_a_project_that_never_built_is_absent(store, dags):
    publish(store, write_files(dags, {"first/a/q.sql": "__PROJECT_ID__"}))
    assert sorted(store.latest_files("first")) == [
        "common/x.py",
        "first/_podyard_canary.py",
        "first/b/x.py",
        "podyard-build.json",
    ]


@pytest.mark.parametrize("fault", ["__IMAGE__", "x" * 2**20], ids=["placeholder", "size"])
def test_broken_shared_code_stays_as_it_was_and_every_team_is_told(store, dags, fault):
    publish(store, dags)
    hub = publish(store, write_files(dags, dict.fromkeys(PROJECTS, "new") | {"common/y.py": fault}))
    assert updated_projects(store) == PROJECTS[:3]
    assert "common/y.py" in hub.notices("first")[0] and "common/y.py" in hub.notices("second")[0]


def test_an_unknown_team_is_reported_unless_ignored_and_changes_no_version(store, dags):
    publish(store, dags)
    versions = store.latest("first"), store.latest("second")
    hub = publish(store, write_files(dags, {"third/a/config.yml": "", "third/a/x.py": ""}))
    assert "third: not delivered, as no team has this name" in hub.notices("second")[0]
    assert (store.latest("first"), store.latest("second")) == versions
    assert publish(store, write_files(dags, {".airflowignore": "third/  # moved away"})).notices("second") == []


def test_a_built_tree_passes_through_but_only_into_its_own_environment(store, dags, tmp_path):
    write_files(dags, {"first/a/Dockerfile": "", "first/a/x.py": "__IMAGE__"})
    build(dags, tmp_path / "test", make_settings(), ImageNames("t1"))
    build(dags, tmp_path / "prod", make_settings(environment="prod"), ImageNames("t2"))
    assert publish(store, tmp_path / "test").notices("first") == []
    assert "built for 'prod', not for 'test'" in publish(store, tmp_path / "prod").notices("first")[0]
    assert store.latest_files("first")["first/a/x.py"].data == b"localhost/first-a:t1"


def test_an_absent_folder_removes_no_dag(store, dags):
    publish(store, dags)
    shutil.rmtree(dags)
    assert "is not a folder" in publish(store, dags).notices("first")[0]
    assert "first/a/x.py" in store.latest_files("first")


def test_a_full_volume_is_reported_and_tried_again(store, dags, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    publish(store, dags)
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        hub = publish(store, write_files(dags, dict.fromkeys(PROJECTS, "new")))
    assert "No space left" in hub.notices("first")[0] and updated_projects(store) == []
    hub.poll()
    assert (hub.notices("first"), updated_projects(store)) == ([], PROJECTS)


def test_removing_versions_spares_the_kept_the_latest_and_the_recent(store):
    kept, unused, latest = (store.publish("first", {"x": File(bytes([number]))}) for number in range(3))
    assert store.remove_versions(keep={kept}) == []
    assert store.remove_versions(keep={kept}, grace_seconds=0) == [store.archive("first", unused)]
    assert {path.stem for path in store.root.glob("*/*.zip")} == {kept, latest}


def test_the_stored_format_stays_as_it_is(store, tmp_path):
    store.publish("first", {"first/a/x.py": File(b"1"), "run.sh": File(b"2", executable=True)})
    version = (tmp_path / "volume/dags/v1/first/latest").read_text()
    assert version == "3b48643f10c3996a23979891"
    assert (tmp_path / f"volume/dags/v1/first/{version}.zip").read_bytes().startswith(b"PK")


def test_the_hub_imports_no_airflow():
    code = "import sys, podyard.hub.dags.routes; sys.exit('airflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=120).returncode == 0


def test_by_default_only_the_folder_named_shared_goes_to_every_team(store, tmp_path):
    dags = write_files(tmp_path / "dags", dict.fromkeys(["first/a/x.py", "shared/x.py", "former/a/x.py"], ""))
    hub = Publisher(Settings.model_validate({"teams": TEAMS}), store, dags)
    hub.poll()
    for team in ("first", "second"):
        assert {"shared/x.py", "former/a/x.py"} & store.latest_files(team).keys() == {"shared/x.py"}
        [notice] = hub.notices(team)
        assert notice.startswith("former: not delivered") and "`dags.shared`" in notice
