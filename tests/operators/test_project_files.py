import pytest
from airflow.sdk.exceptions import AirflowFailException

from podyard.operators.project_files import MAX_BYTES, locate


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "version [7]" / "team" / "project"
    for name in ("data/a.csv", "data/old/б.csv", "data/~$a.csv", "data/notes.txt", "../../shared/codes.csv"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return folder


def located(project, pattern):
    return locate(pattern, str(project / "dag.py"), "team/project/dag.py")


def test_files_keep_one_path_in_the_pod_whichever_version_of_the_bundle_they_came_from(project):
    assert located(project, "data/**/*.csv") == (
        "/dags/team/project/data/**/*.csv",
        {
            "/dags/team/project/data/a.csv": b"data/a.csv",
            "/dags/team/project/data/old/б.csv": "data/old/б.csv".encode(),
        },
    )


def test_a_shared_folders_file_can_be_loaded(project):
    path, files = located(project, "../../shared/codes.csv")
    assert [path] == list(files) == ["/dags/shared/codes.csv"]


def test_more_than_a_secret_can_carry_is_refused_with_the_limit(project):
    (project / "big.csv").write_bytes(b"x" * (MAX_BYTES + 1))
    with pytest.raises(AirflowFailException, match="900,000 bytes: put the data in a bucket"):
        located(project, "big.csv")


@pytest.mark.parametrize("pattern", ["../../../token", "data/../../../../dags/token", "*/../../../../token"])
def test_a_path_cannot_lead_out_of_the_bundle(project, pattern):
    with pytest.raises(AirflowFailException, match="leads out of"):
        located(project, pattern)
