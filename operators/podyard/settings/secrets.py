from typing import Literal

from pydantic import Field

from podyard.settings.base import Section

# These end up inside Vault policies and IAM conditions, where `*`, `+` and quotes have meanings.
_VAULT_PATH = r"^[A-Za-z0-9_-][A-Za-z0-9_.-]*(/[A-Za-z0-9_-][A-Za-z0-9_.-]*)*$"
_GOOGLE_PREFIX = r"^[A-Za-z0-9_]+(-[A-Za-z0-9_]+)*$"
_GOOGLE_PROJECT = r"^([a-z0-9][a-z0-9.:-]*)?$"


class Vault(Section):
    url: str = Field(default="", pattern=r"^(https?://\S+)?$")
    """Turns on Vault, at an address such as `https://vault.example.com:8200`."""
    ca_cert: str = ""
    """Sets the private certificate authority of Vault's certificate, as PEM text."""
    namespace: str = ""
    """Names the Vault namespace, if your Vault has namespaces."""
    auth: Literal["kubernetes", "approle", "token"] = "kubernetes"
    """Selects how a team logs in to Vault: `kubernetes`, `approle` or `token`."""
    auth_mount: str = Field(default="", pattern=f"^$|{_VAULT_PATH}")
    """Sets the path at which that auth method is mounted. If empty, the path is the method's name."""
    mount: str = Field(default="secret", pattern=_VAULT_PATH)
    """Sets the path at which the KV secrets engine is mounted."""
    kv_version: Literal[1, 2] = 2
    """Sets the version of that engine, 1 or 2."""
    connections_path: str = Field(default="connections", pattern=_VAULT_PATH)
    """Names the engine's folder that holds Connections."""
    variables_path: str = Field(default="variables", pattern=_VAULT_PATH)
    """Names the engine's folder that holds Variables."""


class Google(Section):
    project: str = Field(default="", pattern=_GOOGLE_PROJECT)
    """Turns on Google Secret Manager. This project holds the shared secrets, and those of teams with no project."""
    endpoint: str = "secretmanager.googleapis.com"
    """Sets the address of the Secret Manager API."""
    iam_endpoint: str = "iamcredentials.googleapis.com"
    """Sets the address of the IAM Credentials API, which impersonation uses."""
    connections_prefix: str = Field(default="airflow-connections", pattern=_GOOGLE_PREFIX)
    """Sets the prefix of the names of secrets that hold Connections."""
    variables_prefix: str = Field(default="airflow-variables", pattern=_GOOGLE_PREFIX)
    """Sets the prefix of the names of secrets that hold Variables."""


class Secrets(Section):
    vault: Vault = Field(default_factory=Vault)
    google: Google = Field(default_factory=Google)
    first: Literal["vault", "google"] = "vault"
    """Selects the store that is asked first when both are on. Airflow's database is always asked last."""
    cache_seconds: float = Field(default=30, ge=0)
    """Sets how long a task caches a secret, or the fact that the secret does not exist."""
    retry_seconds: float = Field(default=60, ge=0)
    """Sets how long a lookup retries while a store is sealed, unavailable or rate-limited."""


class TeamSecrets(Section):
    credentials_secret: str = ""
    """Names a Secret in the team's namespace with `role-id` and `secret-id`, `token`, or `google-key.json`."""
    google_project: str = Field(default="", pattern=_GOOGLE_PROJECT)
    """Names a Google project that holds only this team's secrets."""
    google_impersonate: str = Field(default="", pattern=r"^([a-z0-9-]+@[a-z0-9.-]+)?$")
    """Names a Google service account that the team impersonates to read secrets."""
