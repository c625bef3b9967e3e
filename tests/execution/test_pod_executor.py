"""The real executor, watcher and pod hook, with a real database and a Kubernetes in memory."""

import json
import random
import threading
import uuid
from queue import Queue
from types import SimpleNamespace
from unittest.mock import Mock

import jwt
import pytest
from airflow import settings as airflow_settings
from airflow.configuration import conf
from airflow.executors import workloads
from airflow.executors.workloads import ExecuteTask
from airflow.models import TaskInstance
from airflow.providers.cncf.kubernetes import kube_client
from airflow.providers.cncf.kubernetes.executors import kubernetes_executor_utils as stock
from airflow.providers.cncf.kubernetes.executors.kubernetes_executor import KubernetesExecutor
from kubernetes.client import V1ObjectMeta, V1Pod
from sqlalchemy import func, select
from urllib3.exceptions import ProtocolError

from podyard.compat import kubernetes_executor
from podyard.execution import log_messages, pending_pods, pod_executor
from podyard.execution.pod_executor import PodExecutor
from podyard.k8s import wait_deadline
from podyard.policies.pods import apply_defaults
from podyard.settings import Settings
from tests.k8s.fakes import FITS_NOWHERE, NO_ROOM, Clock, Kubernetes, container_in, full_quota, refusal, unschedulable
from tools.stack.shell import wait_for

SETTINGS = Settings.model_validate({"teams": [{"name": "sales"}]})
ODD_TEXTS = ["", "eu-west", "1.5", "-1", "9" * 5000, "a\0b", "売上", "%s {0}", "True", str(uuid.UUID(int=1))]
ANNOTATIONS = ["dag_id", "task_id", "run_id", "try_number", "map_index", "logical_date", "task_instance_id"]
ANNOTATIONS += ["callback_id", "connection_test_id", "ti", "callback"]


class Team:
    """One team's executor. The test takes the place of its watcher's process and of its periodic threads."""

    def __init__(self, kubernetes, metadata, make_workload, template):
        self.kubernetes, self.metadata, self.make_workload, self.template = (
            kubernetes,
            metadata,
            make_workload,
            template,
        )
        self.executor = None
        self.restart(job_id=1)

    def restart(self, job_id):
        self.executor = executor = PodExecutor(team_name="sales")
        executor.job_id, executor._threads = job_id, [None]
        config = executor.kube_config
        config.pod_template_file, config.kube_image = str(self.template), "app:1"
        config.delete_worker_pods_on_failure, config.worker_pods_creation_batch_size = True, 16
        config.worker_pod_pending_fatal_container_state_reasons = []
        executor.start()

    def submit(self, executor_config=None, **ids):
        """Returns a new task's key, after one loop of the scheduler."""
        task = self.metadata.add_task(state="queued", queued_by_job_id=self.executor.job_id)
        workload = self.make_workload(**task | ids, executor_config=executor_config)
        self.executor.queue_workload(workload, session=None)
        self.executor.heartbeat()
        return self.executor.get_workload_key(workload)

    def pod_of(self, key):
        pods = list(self.kubernetes.pods.values())
        return next((pod for pod in pods if pod["metadata"]["labels"].get("ti_id") == str(key)), None)

    def watch(self):
        (watcher,) = self.executor.kube_scheduler.kube_watchers.values()
        watcher._run(self.kubernetes, "0", watcher.scheduler_job_id, watcher.kube_config)
        self.executor.heartbeat()

    def check_pending(self):
        self.executor._check_pending_pods()
        self.executor.heartbeat()

    def failed(self):
        """The failures since the last call. The scheduler stores their texts, so PostgreSQL must take them."""
        failures = {key: text for key, (state, text) in self.executor.get_event_buffer().items() if state == "failed"}
        for text in failures.values():
            self.metadata.execute(select(func.length(str(text))))
        return set(failures)

    def adopt(self, *keys):
        """Returns the ids of the tasks that Airflow would give a new try."""
        with self.metadata.sessions() as session, session.begin():
            tis = [session.get(TaskInstance, key.id) for key in keys]
            reset = [ti.id for ti in self.executor.try_adopt_task_instances(tis)]
        self.executor.heartbeat()
        return reset, [ti.state for ti in tis]

    def set_state(self, key, state):
        self.metadata.execute(TaskInstance.__table__.update().filter_by(id=key.id).values(state=state))


@pytest.fixture
def kubernetes():
    return Kubernetes()


@pytest.fixture
def notes(monkeypatch):
    notes = []
    monkeypatch.setattr(log_messages, "add_note", lambda team, path, text, level: notes.append(text))
    return notes


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch, wait_deadline, pending_pods, pod_executor)


@pytest.fixture
def team(kubernetes, metadata, make_workload, notes, monkeypatch, tmp_path):
    def pod_events(watcher, client, query):
        for pod in client.list_namespaced_pod("sales", query["label_selector"]).items:
            yield {"type": "MODIFIED", "object": pod, "raw_object": {}}

    monkeypatch.setenv("AIRFLOW__SCHEDULER__NUM_STUCK_IN_QUEUED_RETRIES", "5")
    monkeypatch.setattr(airflow_settings, "Session", metadata.sessions)
    monkeypatch.setattr(airflow_settings, "pod_mutation_hook", lambda pod: apply_defaults(pod, "sales", SETTINGS))
    monkeypatch.setattr("multiprocessing.Manager", lambda: SimpleNamespace(Queue=Queue, JoinableQueue=Queue))
    monkeypatch.setattr(kube_client, "_get_executor_kube_client", lambda **_: kubernetes)
    monkeypatch.setattr(kubernetes_executor, "RETRY_SECONDS", 0.01)
    watcher = kubernetes_executor._Watcher
    monkeypatch.setattr(watcher.__base__, "_pod_events", pod_events)
    monkeypatch.setattr(watcher, "start", Mock())
    monkeypatch.setattr(watcher, "is_alive", Mock())
    for name in ("KubernetesJobWatcher", "AirflowKubernetesScheduler"):
        # The executor replaces these as it starts.
        monkeypatch.setattr(stock, name, getattr(stock, name))
    (template := tmp_path / "pod.yaml").write_text("spec: {containers: [{name: base}]}")
    yield Team(kubernetes, metadata, make_workload, template)
    kubernetes.errors.clear()


def ended(exit_code, message=None, reason="Error"):
    state = {"terminated": {"exitCode": exit_code, "message": message, "reason": reason}}
    return container_in(state, "Failed" if exit_code else "Succeeded")


def override(**metadata):
    return {"pod_override": V1Pod(metadata=V1ObjectMeta(**metadata))}


@pytest.mark.parametrize("seed", range(25))
def test_nothing_that_a_team_does_to_its_pods_raises_or_keeps_a_tasks_end_from_being_seen(team, kubernetes, seed):
    rng = random.Random(seed)

    def text():
        return rng.choice(ODD_TEXTS)

    def tamper(pod):
        pod["metadata"]["annotations"] = {name: text() for name in rng.sample(ANNOTATIONS, rng.randrange(8))}
        pod["metadata"]["labels"] |= {name: rng.choice(["", "eu-west"]) for name in rng.sample(ANNOTATIONS, 3)}

    def status():
        waiting = {"reason": rng.choice(["InvalidImageName", "ErrImagePull", text()]), "message": text()}
        return rng.choice(
            [
                ended(rng.choice([0, 1, 137]), text(), rng.choice(["OOMKilled", "StartError", text()])),
                container_in({"waiting": waiting}, image=text()),
                unschedulable(text()),
                {"phase": rng.choice(["Failed", "Succeeded", "Running", "Unknown"]), "reason": text()},
            ]
        )

    tampered, other = (team.submit(override(annotations={"map_index": text()})) for _ in range(2))
    for number in range(6):
        forged = json.loads(json.dumps(team.pod_of(other)))
        forged["metadata"] |= {"name": f"forged-{number}", "uid": str(number)}
        forged["metadata"]["labels"]["ti_id"] = "forged"
        workload = rng.choice([text(), "[" * 5000, {"ti": {"id": text()}}, {"callback": {"id": text()}}, {"ti": [1]}])
        forged["spec"]["containers"][0]["args"] = rng.choice([None, ["--json-string", json.dumps(workload)]])
        tamper(forged)
        kubernetes.pods = {forged["metadata"]["name"]: forged | {"status": status()}} | kubernetes.pods
    tamper(team.pod_of(tampered))
    team.set_state(tampered, "running")

    team.restart(job_id=2)
    team.executor._log_error = Mock()
    assert team.adopt(tampered, other) == ([], ["running", "queued"])
    assert team.executor.running >= {tampered, other}
    team.pod_of(other)["status"] = status()
    tamper(pod := team.pod_of(tampered))
    pod["status"] = ended(1, text())
    team.check_pending()
    team.watch()
    assert tampered in team.failed()
    team.executor._log_error.assert_not_called()
    assert not team.executor._results_to_retry


def test_a_cause_that_postgresql_would_refuse_is_cleaned(team):
    key = team.submit()
    team.pod_of(key)["status"] = container_in({"waiting": {"reason": "InvalidImageName"}}, image="a\0b")
    team.check_pending()
    assert team.failed() == {key}


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"pod_override": {"spec": {}}}, "must be a V1Pod"),
        ({"size": 5}, "executor_config is not valid"),
        ({"size": "vast"}, "no size 'vast'"),
        (override(namespace="other"), "metadata.namespace"),
        (override(labels={"a": "exceeded quota: requested: x, used: y, limited: z"}), "Kubernetes refused the pod"),
    ],
)
def test_a_wrong_executor_config_fails_only_its_task_with_the_cause(team, notes, config, words):
    wrong, right = team.submit(config), team.submit()
    assert (team.failed(), team.executor.running) == ({wrong}, {right})
    assert words in notes[0]


def test_an_override_cannot_change_the_labels_that_a_pod_is_found_by(team):
    key = team.submit(override(labels={"airflow-worker": "9", "airflow_pod_revoked": "True", "cost": "7"}))
    team.pod_of(key)["status"] = ended(1)
    assert team.pod_of(key)["metadata"]["labels"]["cost"] == "7"
    team.watch()
    assert team.failed() == {key}


def test_a_deletion_that_hangs_or_fails_holds_up_no_result_and_is_retried(team, kubernetes):
    key, answer, delete = team.submit(), threading.Event(), kubernetes.delete_namespaced_pod

    def hang_then_fail(*_, **__):
        answer.wait()
        kubernetes.delete_namespaced_pod = delete
        raise refusal(403, "a webhook denied the request")

    kubernetes.delete_namespaced_pod = hang_then_fail
    team.pod_of(key)["status"] = ended(1)
    team.watch()
    assert team.failed() == {key}
    answer.set()
    wait_for("the pod to go", lambda: not kubernetes.pods, interval=0.01)


def test_a_result_that_cannot_be_handled_is_retried_once_in_each_loop(team, monkeypatch):
    key = team.submit()
    team.pod_of(key)["status"] = ended(1)
    with monkeypatch.context() as patch:
        patch.setattr(KubernetesExecutor, "_change_state", broken := Mock(side_effect=OSError))
        team.watch()
        team.executor.heartbeat()
    team.executor.heartbeat()
    assert (broken.call_count, team.failed()) == (2, {key})


def test_the_schedulers_loop_reads_a_bounded_number_of_pods(team, kubernetes, monkeypatch):
    monkeypatch.setattr(pod_executor, "EXTRA_PODS_IN_A_LISTING", 60)
    kubernetes.pods = dict.fromkeys(range(500), team.pod_of(team.submit()))
    assert len(list(team.executor.list_pods(label_selector="dag_id"))) == team.executor.parallelism + 60


def test_one_teams_error_neither_stops_the_scheduler_nor_is_tried_at_each_loop(team, clock, monkeypatch):
    monkeypatch.setattr(KubernetesExecutor, "sync", broken := Mock(side_effect=refusal(403, "Forbidden")))
    team.executor.heartbeat()
    team.executor.heartbeat()
    assert broken.call_count == 1


def test_a_namespace_that_cannot_be_listed_stops_neither_adoption_nor_revocation(team, kubernetes, make_workload):
    key = team.submit()
    team.set_state(key, "running")
    team.restart(job_id=2)
    kubernetes.errors["list"] = refusal(403, "Forbidden")
    assert (team.adopt(key), team.executor.running) == (([], ["running"]), set())
    # The scheduler catches this exception, and leaves the task as it is.
    with pytest.raises(NotImplementedError):
        team.executor.revoke_task(ti=make_workload().ti)


@pytest.mark.parametrize("error", [full_quota(), ProtocolError("reset")], ids=["quota", "connection"])
def test_a_task_waits_until_its_pod_is_admitted_and_is_told_so_once(team, kubernetes, notes, error):
    kubernetes.errors["create"] = error
    key = team.submit()
    for kubernetes.errors["create"] in (error, None):
        team.executor.create_pods_after = None
        team.executor.heartbeat()
    assert team.pod_of(key) and not team.failed()
    assert ["at most 60 minutes" in note for note in notes] == [True]


def test_a_token_outlasts_the_whole_wait(team):
    claims = jwt.decode(ExecuteTask.generate_token("id", team.executor.jwt_generator), options={"verify_signature": 0})
    assert (claims["sub"], claims["scope"]) == ("id", "workload")
    assert (
        3600 + conf.getfloat("scheduler", "task_queued_timeout_check_interval") < claims["exp"] - claims["iat"] < 4000
    )


def test_a_new_scheduler_keeps_the_try_of_a_task_that_waited_for_quota(team, kubernetes):
    kubernetes.errors["create"] = full_quota()
    waiting, lost = team.submit(), team.submit()
    team.set_state(lost, "running")
    team.restart(job_id=2)
    assert team.adopt(waiting, lost) == ([lost.id], ["scheduled", "running"])
    assert not team.executor.running


@pytest.mark.parametrize(
    ("status", "event", "fails", "words"),
    [
        (container_in({"waiting": {"reason": "ErrImagePull", "message": "timeout"}}), None, True, "cannot be pulled"),
        (unschedulable(FITS_NOWHERE), None, True, "No node"),
        (unschedulable(FITS_NOWHERE), "TriggeredScaleUp", False, "autoscaler"),
        (unschedulable(NO_ROOM), None, False, "at most 60 minutes"),
    ],
)
def test_a_pod_that_cannot_start_fails_its_task_within_a_minute(
    team, kubernetes, clock, notes, status, event, fails, words
):
    key = team.submit()
    (pod := team.pod_of(key))["status"] = status
    clock.sleep(pending_pods.SLOW_START.total_seconds() + pod_executor.CHECK_SECONDS)
    while clock.now < 60:
        if event and clock.now > 45:
            kubernetes.add_event(pod["metadata"]["uid"], event)
        team.check_pending()
        clock.sleep(pod_executor.CHECK_SECONDS)
    assert team.failed() == ({key} if fails else set())
    assert words in notes[-1]
    assert len(notes) == len(set(notes))
    assert ("airflow_pod_revoked" in pod["metadata"]["labels"]) is fails


def test_the_periodic_check_runs_in_a_thread_that_outlasts_an_error(team, kubernetes, monkeypatch):
    key = team.submit()
    team.set_state(key, "failed")
    monkeypatch.setattr(pod_executor, "CHECK_SECONDS", 0.01)
    monkeypatch.setattr(pod_executor, "SWEEP_SECONDS", 3600)
    executor, kubernetes.errors["list"] = team.executor, refusal(500, "unavailable")
    executor._threads, executor._log_error = [], lambda error: kubernetes.errors.clear()
    try:
        wait_for("the pod to go", lambda: executor.heartbeat() or not kubernetes.pods, interval=0.01)
    finally:
        executor._ended.set()
        for thread in executor._threads:
            thread.join()
    assert not executor.running


@pytest.mark.parametrize("name", ["売上" * 45, "_", "x" * 250])
def test_a_pod_is_created_and_revoked_for_any_id(team, kubernetes, name):
    key = team.submit(dag_id=name, task_id=name, run_id="~" * 250)
    assert team.pod_of(key)["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true"
    team.executor.revoke_task(ti=team.executor.pod_launch_attempts[key].job.command[0].ti)
    wait_for("the pod to go", lambda: not kubernetes.pods, interval=0.01)


def test_the_end_of_a_callbacks_and_of_a_connection_tests_pod_is_seen(team, kubernetes):
    callback = {"id": uuid.uuid4(), "fetch_method": "import_path", "data": {}}
    place = {"dag_rel_path": "sales/a/b.py", "bundle_info": {"name": "sales"}, "log_path": "log"}
    both = [
        workloads.ExecuteCallback(callback=callback, token="", **place),
        workloads.TestConnection(connection_test_id=uuid.uuid4(), connection_id="bank", timeout=9, token=""),
    ]
    for workload in both:
        team.executor.queue_workload(workload, session=None)
    team.executor.heartbeat()
    for pod in kubernetes.pods.values():
        pod["status"], pod["metadata"]["annotations"] = ended(1), {}
    team.watch()
    assert team.failed() == {workload.key for workload in both}


@pytest.mark.parametrize(
    ("state", "hostname", "is_latest_try", "unwanted"),
    [
        ("queued", "", True, False),
        ("failed", "", True, True),
        ("queued", "an-earlier-pod", False, True),
        ("success", "this-pod", True, False),
        ("failed", "this-pod", False, False),
    ],
)
def test_a_pending_pod_is_removed_only_if_its_task_neither_awaits_it_nor_ran_in_it(
    metadata, make_workload, state, hostname, is_latest_try, unwanted
):
    task = metadata.add_task(state=state, hostname=hostname, working_set=is_latest_try or None)
    assert pending_pods._is_unwanted(V1Pod(metadata=V1ObjectMeta(name="this-pod")), make_workload(**task)) is unwanted
