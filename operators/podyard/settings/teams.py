from pydantic import Field

from podyard.settings.base import Section
from podyard.settings.pipelines import TeamAlerts
from podyard.settings.secrets import TeamSecrets
from podyard.settings.tasks import Quantities

TASK_SERVICE_ACCOUNT = "podyard-task"


class Team(Section):
    name: str = Field(pattern=r"^[a-z][a-z0-9]*(_[a-z0-9]+)*$", min_length=3, max_length=30)
    """The team's folder in `dags/`, and so a Python package name."""
    namespace: str = ""
    """An existing namespace that this team has to itself. Empty: the chart makes `<release>-<name>`."""
    service_account_annotations: dict[str, str] = Field(default_factory=dict)
    """The cloud identity of the team's pods, such as `iam.gke.io/gcp-service-account`."""
    labels: dict[str, str] = Field(default_factory=dict)
    """For all of the team's pods, such as a cost centre."""
    quota: Quantities = Field(default_factory=dict)
    """Where the team's quota differs from `policies.quota`."""
    pools: dict[str, int] = Field(default_factory=dict)
    """The team's pools and their slots. A pool's name is unique across teams."""
    triggerer: bool = False
    """Run a triggerer for the team's deferrable operators. It runs in the control plane, beside the database."""
    secrets: TeamSecrets = Field(default_factory=TeamSecrets)
    alerts: TeamAlerts = Field(default_factory=TeamAlerts)
