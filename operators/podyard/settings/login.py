from typing import Annotated

from pydantic import Field

from podyard.settings.base import Section

ADMIN = "Admin"

# The client's secret travels to this address, so only loopback may do without TLS.
_ISSUER = r"^(https://\S+|http://(localhost|127\.0\.0\.1)(:[0-9]+)?(/\S*)?)?$"
_Role = Annotated[str, Field(pattern=rf"^({ADMIN}|[a-z][a-z0-9_]*:(viewer|editor|operator))$")]


class Oidc(Section):
    issuer: str = Field(default="", pattern=_ISSUER)
    """Turns on OIDC in place of the password form, with an issuer such as `https://id.example.com/realms/staff`."""
    client_id: str = ""
    """Sets the client id that the provider has registered for Airflow."""
    existing_secret: str = ""
    """Names a Secret in the release's namespace that has the key `client-secret`."""
    scopes: list[str] = Field(default_factory=lambda: ["profile", "email"])
    """Lists the scopes to request in addition to `openid`. Some providers send groups only with `groups`."""
    groups_claim: str = "groups"
    """Names the claim that lists a user's groups."""
    groups: dict[str, list[_Role]] = Field(default_factory=dict)
    """Maps each group to its roles: `Admin`, `<team>:viewer`, `<team>:editor` or `<team>:operator`."""
    team_groups: str = Field(default="", pattern=r"^$|\{team\}.*\{role\}|\{role\}.*\{team\}")
    """Sets a pattern that names the group for each role of each team, such as `airflow-{team}-{role}`."""


class Login(Section):
    oidc: Oidc = Field(default_factory=Oidc)
    """Configures single sign-on. Without it, users log in with a password."""
