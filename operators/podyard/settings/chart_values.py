"""All of the chart's values: those that running code reads, and those that only templates do."""

from typing import Any, Literal

from pydantic import Field

from podyard.settings import SharedValues
from podyard.settings.base import Section
from podyard.settings.tasks import Resources, asks

Component = Literal["api", "scheduler", "dag-processor", "triggerer", "runner", "hub", "postgres", "setup", "upkeep"]


class Volume(Section):
    size: str = "10Gi"
    storage_class: str = ""
    """Empty: the cluster's default."""


class Database(Section):
    existing_secret: str = ""
    """A Secret with your own PostgreSQL's URL, and as `direct-uri` one past any pooler. Empty: the chart runs one."""
    existing_secret_key: str = "uri"
    volume: Volume = Field(default_factory=Volume)
    """For the bundled PostgreSQL. It outlives the release."""


class Hub(Section):
    volume: Volume = Field(default_factory=Volume)
    """For task logs and DAG versions. It outlives the release."""
    service_account_annotations: dict[str, str] = Field(default_factory=dict)
    """The cloud identity with which it reaches `bucket`."""


class Ingress(Section):
    kind: Literal["", "Ingress", "HTTPRoute"] = ""
    """Its host and path are those of `airflow.config.api.base_url`. Empty: none."""
    annotations: dict[str, str] = Field(default_factory=dict)
    class_name: str = ""
    tls_secret: str = ""
    """Of an Ingress. A Gateway has its own certificate."""
    parent_refs: list[dict[str, str | int]] = Field(default_factory=list)
    """Of an HTTPRoute, such as `[{name: public, namespace: gateways}]`."""


class NetworkPolicy(Section):
    enabled: bool = True
    """Each pod takes connections only from those that need it."""
    closed_to_tasks: list[str] = Field(default_factory=list)
    """IPv4 or IPv6 ranges outside the cluster that no team's pod may reach, such as your own PostgreSQL's."""


class Airflow(Section):
    config: dict[str, dict[str, str | int | float | bool]] = Field(default_factory=dict)
    """Any Airflow option, as `{section: {key: value}}`. Task pods get these too, so put no secret here."""


class Values(SharedValues):
    database: Database = Field(default_factory=Database)
    keys_secret: str = ""
    """The Secret with the Fernet key, signing keys and passwords. Missing ones are made. Empty: `<release>-keys`."""
    hub: Hub = Field(default_factory=Hub)
    ingress: Ingress = Field(default_factory=Ingress)
    network_policy: NetworkPolicy = Field(default_factory=NetworkPolicy)
    private_ca: str = ""
    """Certificate authorities, as PEM text, that Podyard's images trust beside the public ones."""
    airflow: Airflow = Field(default_factory=Airflow)
    replicas: dict[Literal["api", "scheduler"], int] = {"api": 1, "scheduler": 1}
    """Two or more are spread over nodes and zones, and get a disruption budget."""
    resources: dict[Component, Resources] = {
        "api": asks("100m", "512Mi", "2Gi"),
        "scheduler": asks("100m", "512Mi", "2Gi"),
        "dag-processor": asks("100m", "512Mi", "2Gi"),
        "triggerer": asks("50m", "384Mi", "1Gi"),
        "runner": asks("100m", "512Mi", "4Gi"),
        "hub": asks("50m", "128Mi", "1Gi"),
        "postgres": asks("50m", "256Mi", "1Gi"),
        "setup": asks("50m", "256Mi", "2Gi"),
        "upkeep": asks("50m", "256Mi", "2Gi"),
    }
    """No CPU limits: throttling leaves cores idle, and only makes tasks late."""
    patches: dict[Literal["all", "task"] | Component, dict[str, Any]] = Field(default_factory=dict)
    """The one escape hatch: part of a pod template, merged into `all` pods, `task` pods (runners too) or a component's.

    Maps merge, list items with one name merge, and other items are added. The main container is `base`:
    `{scheduler: {spec: {nodeSelector: {pool: core}, containers: [{name: base, env: [{name: TZ, value: UTC}]}]}}}`
    """
