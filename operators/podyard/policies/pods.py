"""Places and hardens every pod that a task runs in or launches.

These are defaults. For operator pods the hook runs in the author's own process, so Kubernetes admission enforces them.
"""

from typing import Any

from kubernetes import client as k8s

from podyard import settings
from podyard.settings import Settings
from podyard.settings.teams import TASK_SERVICE_ACCOUNT

TEAM_LABEL = "podyard/team"
USER_ID = 50000


def pod_mutation_hook(pod: k8s.V1Pod) -> None:
    install = settings.current()
    # In the scheduler the team's own executor has set the namespace, and has refused any override of it.
    team = settings.own_team() or install.team_in(pod.metadata.namespace)
    if team is None:
        raise ValueError(f"no team has the namespace {pod.metadata.namespace!r}")
    shape(pod, team, install)


def shape(pod: k8s.V1Pod, team: str, install: Settings) -> None:
    _place(pod, team, install)
    _harden_pod(pod.spec)
    own_images = {install.images.reference(name) for name in ("airflow", "loader")}
    for container in [*(pod.spec.init_containers or []), *pod.spec.containers]:
        _harden_container(container)
        if container.image in own_images:
            _fill(container, image_pull_policy=install.images.pull_policy)
            _make_root_read_only(pod.spec, container)
    defaults = {
        kind: {name: str(amount) for name, amount in amounts.items()}
        for kind, amounts in install.tasks.resources.model_dump().items()
    }
    _fill(pod.spec.containers[0], resources=k8s.V1ResourceRequirements(**defaults))


def _place(pod: k8s.V1Pod, team: str, install: Settings) -> None:
    pod.metadata.namespace = install.team_namespace(team)
    pod.metadata.labels = (pod.metadata.labels or {}) | {TEAM_LABEL: team}
    # The account may create pods, so only a pod that asks for its token gets it.
    _fill(pod.spec, automount_service_account_token=False, enable_service_links=False)
    pod.spec.service_account_name = TASK_SERVICE_ACCOUNT
    pull_secrets = [*(secret.name for secret in pod.spec.image_pull_secrets or []), *install.images.pull_secrets]
    pod.spec.image_pull_secrets = [k8s.V1LocalObjectReference(name=name) for name in dict.fromkeys(pull_secrets)]


def _harden_pod(spec: k8s.V1PodSpec) -> None:
    spec.security_context = spec.security_context or k8s.V1PodSecurityContext()
    _fill(
        spec.security_context,
        run_as_non_root=True,
        run_as_user=USER_ID,
        fs_group=USER_ID,
        seccomp_profile=k8s.V1SeccompProfile(type="RuntimeDefault"),
    )


def _harden_container(container: k8s.V1Container) -> None:
    container.security_context = context = container.security_context or k8s.V1SecurityContext()
    _fill(context, allow_privilege_escalation=False, capabilities=k8s.V1Capabilities())
    context.capabilities.drop = ["ALL"]


def _make_root_read_only(spec: k8s.V1PodSpec, container: k8s.V1Container) -> None:
    _fill(container.security_context, read_only_root_filesystem=True)
    mounts, volumes = container.volume_mounts or [], spec.volumes or []
    if all(mount.mount_path != "/tmp" for mount in mounts):
        container.volume_mounts = [*mounts, k8s.V1VolumeMount(name="podyard-tmp", mount_path="/tmp")]
        if all(volume.name != "podyard-tmp" for volume in volumes):
            spec.volumes = [*volumes, k8s.V1Volume(name="podyard-tmp", empty_dir=k8s.V1EmptyDirVolumeSource())]


def _fill(model: Any, **defaults: Any) -> None:
    for name, value in defaults.items():
        if getattr(model, name) is None:
            setattr(model, name, value)
