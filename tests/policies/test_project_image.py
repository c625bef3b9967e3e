import sys

from airflow.dag_processing.dagbag import BundleDagBag
from airflow.serialization.serialized_objects import DagSerialization

from podyard.projects.build import build_bundle
from podyard.settings import Settings
from tests.projects.trees import write_files

PLAIN_DAG = """
from airflow.sdk import DAG, task
from kubernetes.client import V1Container, V1Pod, V1PodSpec

def pod(**container):
    return {"pod_override": V1Pod(spec=V1PodSpec(containers=[V1Container(name="base", **container)]))}

with DAG("plain___PROJECT_BASE__"):
    task(lambda: 1, task_id="bare")()
    task(lambda n: n, task_id="mapped").expand(n=[1, 2])
    task(lambda: 1, task_id="tuned", executor_config=pod(working_dir="/tmp"))()
    task(lambda: 1, task_id="chosen", executor_config=pod(image="chosen:1"))()
"""


def test_the_cluster_policy_gives_every_task_of_a_folder_its_image(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    dags = {f"{project}/deep/dag.py": PLAIN_DAG for project in ("own", "named", "none")}
    write_files(tmp_path / "dags/data_engineering", dags | {"own/Dockerfile": "", "named/config.yml": "image: named:2"})
    assert build_bundle(tmp_path / "dags", tmp_path / "bundle", Settings(), "data_engineering") == []
    bag = BundleDagBag(dag_folder=tmp_path / "bundle", bundle_path=tmp_path / "bundle")
    assert bag.import_errors == {}

    def containers(project):
        """As the scheduler sees them."""
        dag = DagSerialization.from_dict(DagSerialization.to_dict(bag.dags[f"plain_{project}"]))
        pods = {task.task_id: (task.executor_config or {}).get("pod_override") for task in dag.tasks}
        return {name: pod.spec.containers[0] for name, pod in pods.items() if pod}

    for project, image in [("own", "localhost/data_engineering-own:dev"), ("named", "named:2")]:
        images = {name: container.image for name, container in containers(project).items()}
        assert images == {"bare": image, "mapped": image, "tuned": image, "chosen": "chosen:1"}
        assert containers(project)["tuned"].working_dir == "/tmp"
    assert {name: container.image for name, container in containers("none").items()} == {
        "tuned": None,
        "chosen": "chosen:1",
    }
