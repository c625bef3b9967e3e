import pytest
from kubernetes import client as k8s

from podyard.policies.overrides import OverrideRefused, check_executor_config
from podyard.policies.pods import shape
from podyard.settings import Settings

INSTALL = Settings.model_validate({"teams": [{"name": "sales"}], "images": {"pullSecrets": ["site"]}})


def pod_with(*, namespace=None, spec=None, **container):
    containers = [k8s.V1Container(name="base", **container)]
    return k8s.V1Pod(
        metadata=k8s.V1ObjectMeta(namespace=namespace), spec=k8s.V1PodSpec(containers=containers, **spec or {})
    )


def test_a_foreign_pod_lands_in_the_teams_namespace_hardened_and_without_an_api_token():
    pod = pod_with(namespace="default", image="some/tool", spec={"service_account_name": "admin"})
    shape(pod, "sales", INSTALL)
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
    shape(pod, "sales", INSTALL)
    once = pod.to_dict()
    shape(pod, "sales", INSTALL)
    assert pod.to_dict() == once
    assert pod.spec.containers[0].security_context.read_only_root_filesystem
    assert [mount.mount_path for mount in pod.spec.containers[0].volume_mounts] == ["/tmp"]


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"pod_override": pod_with(namespace="podyard")}, "metadata.namespace"),
        ({"pod_override": pod_with(spec={"service_account_name": "x"})}, "service_account_name"),
        ({"pod_override": pod_with(args=["sh"])}, "args"),
        ({"pod_override": pod_with(command=["sh"])}, "command"),
        ({"pod_template_file": "/etc/podyard/pods/other.yaml"}, "pod_template_file"),
    ],
)
def test_an_override_of_place_identity_or_command_is_refused(config, named):
    with pytest.raises(OverrideRefused, match=named):
        check_executor_config(config)
