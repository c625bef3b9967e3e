from typing import Literal

from pydantic import Field

from podyard.settings.base import Section

# These end up inside Vault policies and IAM conditions, where `*`, `+` and quotes have meanings.
_VAULT_PATH = r"^[A-Za-z0-9_-][A-Za-z0-9_.-]*(/[A-Za-z0-9_-][A-Za-z0-9_.-]*)*$"
_GOOGLE_PREFIX = r"^[A-Za-z0-9_]+(-[A-Za-z0-9_]+)*$"
_GOOGLE_PROJECT = r"^([a-z0-9][a-z0-9.:-]*)?$"


class Vault(Section):
    url: str = Field(default="", pattern=r"^(https?://\S+)?$")
    """Turns Vault on, such as `https://vault.example.com:8200`."""
    ca_cert: str = ""
    """A private certificate authority, as PEM text."""
    namespace: str = ""
    auth: Literal["kubernetes", "approle", "token"] = "kubernetes"
    auth_mount: str = Field(default="", pattern=f"^$|{_VAULT_PATH}")
    """Empty: the name of the method."""
    mount: str = Field(default="secret", pattern=_VAULT_PATH)
    kv_version: Literal[1, 2] = 2
    connections_path: str = Field(default="connections", pattern=_VAULT_PATH)
    variables_path: str = Field(default="variables", pattern=_VAULT_PATH)


class Google(Section):
    project: str = Field(default="", pattern=_GOOGLE_PROJECT)
    """Turns Google Secret Manager on. Holds the shared secrets, and those of teams without a project."""
    endpoint: str = "secretmanager.googleapis.com"
    iam_endpoint: str = "iamcredentials.googleapis.com"
    connections_prefix: str = Field(default="airflow-connections", pattern=_GOOGLE_PREFIX)
    variables_prefix: str = Field(default="airflow-variables", pattern=_GOOGLE_PREFIX)


class Secrets(Section):
    vault: Vault = Field(default_factory=Vault)
    google: Google = Field(default_factory=Google)
    first: Literal["vault", "google"] = "vault"
    """The store asked first when both are on. Airflow's database is always last."""
    cache_seconds: float = Field(default=30, ge=0)
    """How long a task remembers a value, or that there was none."""
    retry_seconds: float = Field(default=60, ge=0)
    """How long a look-up waits for a store that is sealed, down or busy."""


class TeamSecrets(Section):
    credentials_secret: str = ""
    """A Secret in the team's namespace, with `role-id` and `secret-id`, `token`, or `google-key.json`."""
    google_project: str = Field(default="", pattern=_GOOGLE_PROJECT)
    """A Google project that holds this team's secrets alone."""
    google_impersonate: str = Field(default="", pattern=r"^([a-z0-9-]+@[a-z0-9.-]+)?$")
    """A Google service account to read secrets as."""
