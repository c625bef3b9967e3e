import pytest
from kubernetes import client as k8s

from podyard.policies.overrides import OverrideRefused, check_executor_config
from podyard.policies.pods import apply_defaults
from podyard.settings import Settings

INSTALL = Settings.model_validate({"teams": [{"name": "sales"}], "images": {"pullSecrets": ["site"]}})


def pod_with(*, namespace=None, spec=None, **container):
    containers = [k8s.V1Container(name="base", **container)]
    return k8s.V1Pod(
        metadata=k8s.V1ObjectMeta(namespace=namespace), spec=k8s.V1PodSpec(containers=containers, **spec or {})
    )


def test_a_foreign_pod_lands_in_the_teams_namespace_hardened_and_without_an_api_token():
    pod = pod_with(namespace="default", image="some/tool", spec={"service_account_name": "admin"})
    apply_defaults(pod, "sales", INSTALL)
    assert (pod.metadata.namespace, pod.spec.service_account_name) == ("podyard-sales", "podyard-task")
    assert pod.spec.automount_service_account_token is False
    assert pod.spec.security_context.run_as_non_root
    assert [secret.name for secret in pod.spec.image_pull_secrets] == ["site"]
    (container,) = pod.spec.containers
    assert container.security_context.capabilities.drop == ["ALL"]
    assert container.security_context.read_only_root_filesystem is None
    assert container.resources.limits == {"memory": "2Gi"}


def test_shaping_twice_changes_nothing_more():
    pod = pod_with(image=INSTALL.images.reference("loader"))
    apply_defaults(pod, "sales", INSTALL)
    once = pod.to_dict()
    apply_defaults(pod, "sales", INSTALL)
    assert pod.to_dict() == once
    assert pod.spec.containers[0].security_context.read_only_root_filesystem
    assert [mount.mount_path for mount in pod.spec.containers[0].volume_mounts] == ["/tmp"]


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"pod_override": pod_with(namespace="podyard")}, "metadata.namespace"),
        ({"pod_override": pod_with(spec={"service_account_name": "x"})}, "service_account_name"),
        ({"pod_override": k8s.V1Pod(metadata=k8s.V1ObjectMeta(name="same"))}, "metadata.name "),
        ({"pod_override": pod_with(args=["sh"])}, "args"),
        ({"pod_override": pod_with(command=["sh"])}, "command"),
        ({"pod_template_file": "/etc/podyard/pods/other.yaml"}, "pod_template_file"),
    ],
)
def test_an_override_of_place_identity_or_command_is_refused(config, named):
    with pytest.raises(OverrideRefused, match=named):
        check_executor_config(config)


def shaped(pod, **values):
    apply_defaults(
        pod, "sales", Settings.model_validate({"teams": [{"name": "sales", "labels": {"cost": "7"}}]} | values)
    )
    return pod


def test_a_size_brings_its_resources_nodes_and_tolerations_once():
    pod = pod_with(image="x")
    pod.metadata.labels = {"podyard/size": "gpu", "cost": "someone else's"}
    sizes = {"small": {}, "gpu": INSTALL.tasks.sizes["gpu"].model_dump() | {"node_selector": {"pool": "gpu"}}}
    shaped(shaped(pod, tasks={"sizes": sizes}), tasks={"sizes": sizes})
    assert pod.spec.containers[0].resources.limits == {"memory": "8Gi", "nvidia.com/gpu": "1"}
    assert pod.spec.node_selector == {"pool": "gpu"}
    assert [toleration.key for toleration in pod.spec.tolerations] == ["nvidia.com/gpu"]
    assert pod.metadata.labels["cost"] == "7"


def test_placement_reaches_a_launched_pod_and_yields_to_its_size_and_its_author():
    def preferring(weight):
        terms = [{"weight": weight, "preference": {"matchExpressions": [{"key": "fast", "operator": "Exists"}]}}]
        return {"preferredDuringSchedulingIgnoredDuringExecution": terms}

    apart = {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "rack"}]}
    values = {
        "placement": {
            "nodeSelector": {"os": "linux", "pool": "airflow", "zone": "a"},
            "tolerations": [{"key": "airflow", "operator": "Exists"}],
            "affinity": {"nodeAffinity": preferring(1), "podAntiAffinity": apart},
        },
        "tasks": {"sizes": {"small": {"nodeSelector": {"pool": "small", "zone": "b"}}}},
    }
    own = {"node_selector": {"zone": "c"}, "affinity": k8s.V1Affinity.from_dict({"nodeAffinity": preferring(2)})}
    spec = shaped(shaped(pod_with(image="x", spec=own), **values), **values).spec
    assert spec.node_selector == {"os": "linux", "pool": "small", "zone": "c"}
    assert [toleration.key for toleration in spec.tolerations] == ["airflow"]
    assert spec.affinity == k8s.V1Affinity.from_dict({"nodeAffinity": preferring(2), "podAntiAffinity": apart})
    assert shaped(pod_with(image="x"), **values).spec.affinity == k8s.V1Affinity.from_dict(
        values["placement"]["affinity"]
    )


@pytest.mark.parametrize(
    ("asked", "given"),
    [
        ({"requests": {"memory": "6Gi"}}, ("6Gi", "6Gi")),
        ({"requests": {"memory": "1Gi"}}, ("1Gi", "2Gi")),
        ({"limits": {"memory": "64Mi"}}, (None, "64Mi")),
    ],
)
def test_an_authors_own_memory_never_meets_a_default_that_contradicts_it(asked, given):
    resources = shaped(pod_with(image="x", resources=k8s.V1ResourceRequirements(**asked))).spec.containers[0].resources
    assert (resources.requests.get("memory"), resources.limits["memory"]) == given


def test_configured_containers_are_added_once_hardened_and_a_sidecar_is_of_the_kind_that_ends():
    tasks = {"initContainers": [{"name": "first", "image": "a"}], "sidecars": [{"name": "proxy", "image": "b"}]}
    added = shaped(shaped(pod_with(image="x"), tasks=tasks), tasks=tasks).spec.init_containers
    assert [(each.name, each.restart_policy) for each in added] == [("first", None), ("proxy", "Always")]
    assert all(each.security_context.allow_privilege_escalation is False for each in added)


@pytest.mark.parametrize("image", ["python:3", "registry.example/database/x", "registry.example.evil/data/x"])
def test_an_image_from_elsewhere_is_refused_with_the_allowed_places(image):
    policies = {"allowedRegistries": ["registry.example/data"]}
    shaped(pod_with(image="registry.example/data/tool:1"), policies=policies)
    with pytest.raises(ValueError, match=r"policies.allowedRegistries.*registry.example/data/"):
        shaped(pod_with(image=image), policies=policies)
