"""The chart's admission policies, tried with server-side dry runs.

The module applies the policies and accounts of a release of its own, which runs no pod.
"""

import json
import uuid
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import pytest
from kubernetes import client, dynamic

from tests.chart.rendering import Release, render_text
from tools.stack.shell import wait_for

IMAGE = "allowed.invalid/tool"
FOREIGN_IMAGE = "elsewhere.invalid/tool"
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


def container(name="main", image=IMAGE):
    context = {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    return {"name": name, "image": image, "securityContext": context}


def pod(name="dry", **spec):
    return {
        "metadata": {"name": name},
        "spec": {"serviceAccountName": "podyard-task", "containers": [container()]} | spec,
    }


def tolerating(key=None, effect=None):
    toleration = {"key": key, "effect": effect, "operator": "Exists"}
    return {"tolerations": [{name: value for name, value in toleration.items() if value}]}


def avoiding(topology="topology.kubernetes.io/zone", **scope):
    term = {"topologyKey": topology, "labelSelector": {}} | scope
    return {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def mounting(image):
    return {"volumes": [{"name": "data", "image": {"reference": image}}]}


@dataclass
class Team:
    core: client.CoreV1Api
    release: str

    @property
    def namespace(self):
        return f"{self.release}-sales"

    def answer(self, call, *arguments, caller="task", **options):
        """`allowed`, or the reason for which Kubernetes refuses a dry run of the call."""
        account = f"{self.namespace}:podyard-task" if caller == "task" else f"control:{self.release}-scheduler"
        try:
            call(
                *arguments, dry_run="All", _headers={"Impersonate-User": f"system:serviceaccount:{account}"}, **options
            )
        except client.ApiException as refusal:
            return json.loads(refusal.body)["message"]
        return "allowed"

    def create(self, caller="task", **spec):
        return self.answer(self.core.create_namespaced_pod, self.namespace, pod(**spec), caller=caller)


def priority_class(name, **fields):
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": 0,
    } | fields


@pytest.fixture(scope="module")
def create(cluster):
    """Creates an object that is deleted after the module's tests, by itself or with its namespace."""
    kubernetes = dynamic.DynamicClient(cluster.api)
    with ExitStack() as cleanup:

        def create(item):
            resource = kubernetes.resources.get(api_version=item["apiVersion"], kind=item["kind"])
            resource.create(item)
            if "namespace" not in item["metadata"]:
                cleanup.callback(resource.delete, name=item["metadata"]["name"])

        yield create


@pytest.fixture(scope="module")
def team(cluster, create):
    team = Team(cluster.core, f"admission-{uuid.uuid4().hex[:6]}")
    listed, patched, unlisted = (f"{team.release}-{name}" for name in ("listed", "patched", "unlisted"))
    values = {
        "teams": [{"name": "sales"}],
        "placement": tolerating("CriticalAddonsOnly") | avoiding("example.invalid/rack", namespaceSelector={}),
        "tasks": mounting("models.invalid/weights") | {"sizes": {"edge": tolerating("node.kubernetes.io/edge")}},
        "patches": {"task": {"spec": {"priorityClassName": patched, "runtimeClassName": patched}}},
        "policies": {
            "allowedRegistries": ["allowed.invalid"],
            "allowedPriorityClasses": [listed],
            "allowedRuntimeClasses": [listed],
            "allowedSchedulers": ["listed"],
        },
    }
    release = Release(render_text(values, release=team.release))
    # No Role of the chart allows ephemeral containers. This one does, so that the request reaches the policy.
    release.one("Role", "podyard-task")["rules"].append(
        {"apiGroups": [""], "resources": ["pods/ephemeralcontainers"], "verbs": ["patch"]}
    )
    for name in (listed, patched, unlisted):
        create(priority_class(name))
        create({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": name}, "handler": "runc"})
    policies = ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
    for item in release.all("Namespace", "ServiceAccount", "Role", "RoleBinding", *policies):
        if item["metadata"].get("namespace", team.namespace) == team.namespace:
            create(item)

    def is_in_force():
        return (
            team.create("scheduler", priorityClassName=patched, runtimeClassName=patched) == "allowed"
            and "allowedPriorityClasses" in team.create(priorityClassName=unlisted)
            and "allowedRuntimeClasses" in team.create(runtimeClassName=unlisted)
            and "allowedRegistries" in team.create(containers=[container(image=FOREIGN_IMAGE)])
        )

    wait_for("the policies", is_in_force, 300, interval=1)
    return team


CASES = {
    "nothing special": ({}, "allowed"),
    "a system priority": ({"priorityClassName": "system-node-critical"}, "policies.allowedPriorityClasses"),
    "every taint": (tolerating(), "may not tolerate"),
    "every taint of one effect": (tolerating(effect="NoSchedule"), "may not tolerate"),
    "the control plane": (tolerating(CONTROL_PLANE, "NoSchedule"), "may not tolerate"),
    "a cordoned node": (tolerating("node.kubernetes.io/unschedulable"), "may not tolerate"),
    "a node that is not ready": (tolerating("node.kubernetes.io/not-ready"), "may not tolerate"),
    "Kubernetes' default toleration": (tolerating("node.kubernetes.io/not-ready", "NoExecute"), "allowed"),
    "a site's own taint": (tolerating("example.invalid/spot"), "allowed"),
    "the toleration of placement": (tolerating("CriticalAddonsOnly"), "allowed"),
    "the toleration of a size": (tolerating("node.kubernetes.io/edge", "NoSchedule"), "allowed"),
    "a named node": ({"nodeName": "node1"}, "node selector"),
    "another scheduler": ({"schedulerName": "other"}, "policies.allowedSchedulers"),
    "a listed scheduler": ({"schedulerName": "listed"}, "allowed"),
    "anti-affinity within the team": (avoiding(), "allowed"),
    "anti-affinity to all namespaces": (avoiding(namespaceSelector={}), "anti-affinity"),
    "anti-affinity to another namespace": (avoiding(namespaces=["kube-system"]), "anti-affinity"),
    "the anti-affinity of placement": (avoiding("example.invalid/rack", namespaceSelector={}), "allowed"),
    "a foreign init image": ({"initContainers": [container("first", FOREIGN_IMAGE)]}, "policies.allowedRegistries"),
    "an allowed image volume": (mounting(IMAGE), "allowed"),
    "the image volume of the values": (mounting("models.invalid/weights"), "allowed"),
}


def assert_answer(answer, expected):
    assert (answer == expected) if expected == "allowed" else (expected in answer), answer


@pytest.mark.parametrize(("spec", "expected"), CASES.values(), ids=CASES)
def test_a_new_pod_gets_the_same_answer_from_a_task_and_from_the_scheduler(team, spec, expected):
    for caller in ("task", "scheduler"):
        assert_answer(team.create(caller, **spec), expected)


@pytest.mark.parametrize("field", ["priorityClassName", "runtimeClassName"])
def test_a_class_is_allowed_only_if_the_values_list_it_or_patch_it_in(team, field):
    for name, expected in {"listed": "allowed", "patched": "allowed", "unlisted": "Classes lists"}.items():
        assert_answer(team.create(**{field: f"{team.release}-{name}"}), expected)


def test_no_pod_gets_an_image_volume_from_a_foreign_registry(team):
    stored = team.core.create_namespaced_pod(team.namespace, pod(**mounting(FOREIGN_IMAGE)), dry_run="All")
    # The embedded cluster has the feature gate ImageVolume on. A cluster that has it off drops the field.
    expected = "policies.allowedRegistries" if stored.spec.volumes[0].image else "allowed"
    assert_answer(team.create(**mounting(FOREIGN_IMAGE)), expected)


def test_the_clusters_default_priority_class_is_allowed(cluster, team):
    classes = client.SchedulingV1Api(cluster.api)
    with ExitStack() as cleanup:
        if not any(each.global_default for each in classes.list_priority_class().items):
            # Its value is 0, as with no default class, so it changes nothing for the pods of other tests.
            classes.create_priority_class(priority_class(team.release, globalDefault=True))
            cleanup.callback(classes.delete_priority_class, team.release)
        dry_run = partial(team.core.create_namespaced_pod, team.namespace, pod(), dry_run="All")
        wait_for("the default class", lambda: dry_run().spec.priority_class_name, 300)
        assert team.create() == "allowed"


def test_an_update_may_keep_what_a_pod_has_but_add_nothing_forbidden(team):
    # The gate keeps the pod from being scheduled. An administrator creates it, so the policies do not apply.
    own = tolerating(CONTROL_PLANE) | {"containers": [container(image=FOREIGN_IMAGE)]}
    body = pod("gated", schedulingGates=[{"name": "example.invalid/never"}], **own)
    team.core.create_namespaced_pod(team.namespace, body)

    def patch(body, call=team.core.patch_namespaced_pod):
        return team.answer(call, "gated", team.namespace, body)

    def adding(spec):
        return [{"op": "add", "path": "/spec/tolerations/-", "value": spec["tolerations"][0]}]

    assert patch({"metadata": {"labels": {"new": "label"}}}) == "allowed"
    assert patch(adding(tolerating("example.invalid/spot"))) == "allowed"
    assert "may not tolerate" in patch(adding(tolerating()))
    assert "allowedRegistries" in patch({"spec": {"containers": [{"name": "main", "image": f"{FOREIGN_IMAGE}:2"}]}})
    for image, expected in {IMAGE: "allowed", f"{FOREIGN_IMAGE}:2": "allowedRegistries"}.items():
        debugger = {"spec": {"ephemeralContainers": [container("debug", image)]}}
        assert_answer(patch(debugger, team.core.patch_namespaced_pod_ephemeralcontainers), expected)
